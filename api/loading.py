"""`gputool.load`: a tuned kernel as a function, in the caller's own process."""

import copy
import dataclasses
import functools
import os
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gputool.devices.executable import Executable
from gputool.devices.machine import pocl_pinning
from gputool.devices.protocol import Backend, DeviceInfo, KernelFault, list_backend, open_backend
from gputool.devices.transfers import call_with_arrays, to_device
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.selection import Selector
from gputool.kernels import Target, find_kernel
from gputool.profiles import lookup
from gputool.profiles.choice import Chooser
from gputool.profiles.profile import KERNEL_ROUTE, Entry
from gputool.spec.errors import UsageError
from gputool.spec.inference import check_keywords, infer_problem
from gputool.spec.model import KernelSpec
from gputool.spec.plan import Plan, Program, Value
from gputool.spec.planning import baseline_plan, make_plan
from gputool.spec.problem import Problem
from gputool.tuning.baselines import baselines_on

# Combinations of shapes whose plans are remembered.
PLANS_KEPT = 1024
_BACKENDS: dict[str, Backend] = {}


class ProfileWarning(UserWarning):
    """A profile could not be used as it stands."""


@dataclass(frozen=True)
class CallInfo:
    """How a call was computed."""

    # "kernel", or the name of the library that `route=True` chose.
    route: str
    device: str
    variant: str | None
    parameters: Mapping[str, Value]
    # The profile's entry. None where the default configuration or a library was used.
    entry: Entry | None


@dataclass(frozen=True)
class _Prepared:
    problem: Problem
    backend: Backend
    executable: Executable
    plan: Plan
    shapes: Mapping[str, tuple[int, ...]]
    info: CallInfo


@dataclass(slots=True)
class _Arguments:
    """A call's keywords, sorted out."""

    arrays: dict[str, Any]
    scalars: dict[str, Any]
    # Where the device arrays are. None if there are none.
    backend: Backend | None
    returns_host: bool
    # Equal for calls that one plan can serve.
    signature: tuple[object, ...]


class Kernel:
    """Call it with the kernel's arguments as keywords.

    It returns the output array, or a dict of them by name if the kernel has several. They are
    device arrays if all the arrays in the call are, and NumPy arrays otherwise. An output that is
    passed in is written in place.
    """

    def __init__(
        self,
        spec: KernelSpec,
        device: DeviceInfo,
        chooser: Chooser,
        problem: Problem,
        dtype: str | None,
        route: bool,
    ) -> None:
        self.device = device
        self.last_call: CallInfo | None = None
        self._spec, self._chooser, self._route = spec, chooser, route
        self._options, self._dtype = problem.options, dtype
        self._arrays = {array.name for array in spec.arrays}
        self._scalars = {scalar.name: scalar for scalar in spec.scalars}
        self._kept: dict[str, Any] = {}
        self._warned: set[str] = set()
        self._prepared: dict[object, _Prepared] = {}
        self._libraries = baselines_on(spec, device, or_cpu=True)
        # For each signature, the library that serves it.
        self._routes: dict[object, str | None] = {}
        self._executables: dict[tuple[Backend, Program], Executable] = {}
        # An OpenCL kernel holds its arguments, so two threads cannot launch it at once.
        self._lock = threading.Lock()
        # So that a driver that crashes on loading is left out here too.
        os.environ.update(device.environment)
        if device.driver.startswith("PoCL"):
            os.environ.update(pocl_pinning())
        self._backend = _open(device)

    def __repr__(self) -> str:
        return f"<gputool kernel {self._spec.name} on {self.device}>"

    @property
    def last_route(self) -> str | None:
        return self.last_call.route if self.last_call else None

    def to_device(self, array: Any) -> Any:
        """A CuPy or pyopencl copy of a NumPy array, on this kernel's device."""
        return array if self._backend.beside(array) else to_device(self._backend, np.asarray(array))

    def keep(self, **arrays: Any) -> "Kernel":
        """A kernel that holds these inputs on the device, and no longer needs them passed."""
        inputs = [array.name for array in self._spec.arrays if array.role == "in"]
        if not set(arrays) <= set(inputs):
            raise UsageError(f"{self._spec.name}: only inputs can be kept: {', '.join(inputs)}.")
        bound = copy.copy(self)
        bound._kept = {**self._kept, **{name: self.to_device(x) for name, x in arrays.items()}}
        return bound

    def __call__(self, /, *positional: Any, **given: Any) -> Any:
        if positional:
            names = ", ".join(f"{array.name}=..." for array in self._spec.arrays)
            raise UsageError(f"{self._spec.name}: pass the arguments by keyword: {names}.")
        call = self._sort(given)
        with self._lock:
            try:
                return self._run(call, given)
            except KernelFault as fault:
                if fault.status != "invalid" or not (route := self._routes.get(call.signature)):
                    raise
                # The library is not installed here, or cannot do this particular problem.
                self._warn(f"{self._spec.name} is not routed to {route}: {fault}.", 3)
                self._routes[call.signature] = None
                self._prepared.pop(call.signature, None)
                return self._run(call, given)

    def _run(self, call: _Arguments, given: Mapping[str, Any]) -> Any:
        if (prepared := self._prepared.get(call.signature)) is None:
            if len(self._prepared) >= PLANS_KEPT:
                self._prepared.clear()
                self._routes.clear()
            prepared = self._prepared[call.signature] = self._prepare(call, given)
        plan = self._with_scalars(prepared, call.scalars) if call.scalars else prepared.plan
        self.last_call = prepared.info
        backend, executable, shapes = prepared.backend, prepared.executable, prepared.shapes
        outputs = call_with_arrays(
            backend, executable, plan, call.arrays, shapes, call.returns_host
        )
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def _sort(self, given: Mapping[str, Any]) -> _Arguments:
        backend, arrays, scalars, passed_resident, passed_host = None, {}, {}, False, False
        key: list[object] = []
        for name, value in {**self._kept, **given}.items():
            if value is None:
                continue
            if name in self._arrays:
                if (owner := self._backend.beside(value)) is None:
                    value, passed_host = np.asarray(value), True
                else:
                    backend = _same_place(backend or owner, owner)
                    passed_resident |= name in given
                arrays[name] = value
                key += (name, value.shape, value.strides, value.dtype)
            elif name in self._scalars and name not in self._spec.sizes:
                scalars[name] = value
            else:
                key += (name, value)
        # A kept array alone does not show that the caller wants device arrays back.
        returns_host = passed_host or not passed_resident
        return _Arguments(arrays, scalars, backend, returns_host, (*key, backend))

    def _with_scalars(self, prepared: _Prepared, scalars: Mapping[str, Any]) -> Plan:
        convert, plan = prepared.problem.convert, prepared.plan
        values = {name: convert(self._scalars[name], x, name) for name, x in scalars.items()}
        return dataclasses.replace(plan, scalars={**plan.scalars, **values})

    def _prepare(self, call: _Arguments, given: Mapping[str, Any]) -> _Prepared:
        spec, arrays, backend = self._spec, call.arrays, call.backend or self._backend
        check_keywords(spec, {**{k: v for k, v in given.items() if v is not None}, **arrays})
        sizes = {n: v for n, v in given.items() if n in spec.sizes and n not in self._arrays}
        problem, shapes = infer_problem(spec, self._options, arrays, sizes, self._dtype)
        if call.signature not in self._routes:
            self._routes[call.signature] = self._library_for(problem, call.backend is not None)
        if route := self._routes[call.signature]:
            library = self._libraries[route]
            backend = backend if library.backend == self.device.backend else _host_backend()
            plan = baseline_plan(problem, library)
            info = CallInfo(route, backend.info.id, None, {}, None)
        else:
            choice = self._chooser.choose(problem, self.device)
            self._warn(choice.warning, 5)
            configuration = choice.configuration
            plan = make_plan(problem, configuration, self.device.facts)
            variant, parameters = configuration.variant.name, configuration.parameters
            info = CallInfo(KERNEL_ROUTE, self.device.id, variant, parameters, choice.entry)
        if (backend, plan.program) not in self._executables:
            try:
                self._executables[backend, plan.program] = Executable(backend, plan.program)
            except KernelFault as fault:
                raise KernelFault(fault.status, f"{spec.name} did not build: {fault}") from None
        return _Prepared(
            problem, backend, self._executables[backend, plan.program], plan, shapes, info
        )

    def _library_for(self, problem: Problem, on_device: bool) -> str | None:
        if not self._route:
            return None
        routes = [
            route
            for crossover in self._chooser.profile.crossovers
            if crossover.kernel == self._spec.name
            and lookup.is_for(crossover, self.device)
            and lookup.computes(crossover, problem)
            for route in crossover.routes
        ]
        if not routes:
            advice = f"Run `gputool bench {self._spec.target} --crossovers`"
            self._warn(f"{self._chooser.path} has no {problem.dtype} routes. {advice}.", 6)
            return None
        nearest = min(routes, key=lambda route: lookup.distance(route.sizes, problem))
        fastest = nearest.device_arrays if on_device else nearest.host_arrays
        return fastest if fastest in self._libraries else None

    def _warn(self, message: str | None, depth: int) -> None:
        if message and message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, ProfileWarning, depth)


def _same_place(first: Backend, other: Backend) -> Backend:
    if first is not other and getattr(first, "context", None) != getattr(other, "context", None):
        raise UsageError("The arrays belong to different OpenCL contexts. Put them in one.")
    return first


def _open(device: DeviceInfo) -> Backend:
    """One for each device, so that one kernel's device arrays can be passed to another."""
    known = _BACKENDS.get(device.id)
    if known is None or known.info != device:
        known = _BACKENDS[device.id] = open_backend(device)
    return known


@functools.cache
def _host_backend() -> Backend:
    return open_backend(list_backend("cpu")[0])


@functools.cache
def _selector(device: str | None, blas: tuple[str, ...]) -> Selector:
    """Probing takes a second, and one program often loads many kernels."""
    return Selector(device, blas)


def load(
    kernel: Target,
    profile: str | os.PathLike[str] | None = None,
    device: str | None = None,
    *,
    dtype: str | None = None,
    route: bool = False,
    blas: ExtraPaths = (),
    **options: Value,
) -> Kernel:
    """Returns a function that runs `kernel` with the tuned configuration nearest to each call.

    An entry that is stale or from another device is not used: there is a ProfileWarning, and the
    default runs. With `route`, a call goes to a library where `gputool bench --crossovers` found
    that faster. Other keywords choose among the kernel's options.
    """
    spec = find_kernel(kernel)
    problem = Problem.create(spec, dtype, options)
    chooser = Chooser(spec, None if profile is None else Path(profile))
    languages = {variant.language for variant in spec.variants.values()}
    devices = _selector(device, tuple(map(str, blas))).choose(languages)
    if len(devices) > 1:
        raise UsageError(f"gputool.load runs on one device, not on '{device}'.")
    if not any(map(devices[0].runs, languages)):
        raise UsageError(f"{devices[0]} cannot run {spec.name}, which is {' or '.join(languages)}.")
    return Kernel(spec, devices[0], chooser, problem, dtype, route)
