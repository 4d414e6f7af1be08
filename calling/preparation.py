"""Decides how each kind of call is computed: by which configuration, or by which library."""

import functools
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gputool.calling.arguments import Call, check_elements_are_apart
from gputool.calling.preconditions import arrays_to_check
from gputool.devices.capacity import check_plan
from gputool.devices.direct_calls import DirectCall
from gputool.devices.executable import Executable
from gputool.devices.protocol import Backend, host_device, open_backend
from gputool.devices.status import KernelFault, Status
from gputool.measuring.baselines import baselines_on
from gputool.messages.commands import command_line
from gputool.messages.errors import DeviceError, OutOfRange, UsageError
from gputool.profiles import lookup
from gputool.profiles.choice import Chooser
from gputool.profiles.profile import KERNEL_ROUTE, Entry
from gputool.spec.inference import check_complete, check_keywords, checked_shapes, infer_problem
from gputool.spec.plan import Plan, Program, Value
from gputool.spec.planning import baseline_plan, make_plan
from gputool.spec.problem import Problem

# Combinations of shapes whose plans are remembered.
PLANS_KEPT = 1024
# The route of a call with a size of 0, for which the kernel is not made.
EMPTY_ROUTE = "empty"


class ProfileWarning(UserWarning):
    """A profile could not be used as it stands."""


@dataclass(frozen=True)
class CallInfo:
    """How a call was computed."""

    # "kernel", "empty", or the name of the library that `route=True` chose.
    route: str
    device: str
    variant: str | None
    parameters: Mapping[str, Value]
    # The profile's entry. None where the default configuration or a library was used.
    entry: Entry | None


@dataclass(frozen=True)
class Prepared:
    problem: Problem
    shapes: Mapping[str, tuple[int, ...]]
    outputs: tuple[str, ...]
    index_arrays: list[str]
    backend: Backend
    info: CallInfo
    # None on the empty route.
    work: tuple[Executable, Plan] | None
    direct: DirectCall | None


class Preparer:
    def __init__(
        self,
        base: Problem,
        dtype: str | None,
        backend: Backend,
        chooser: Chooser,
        route: bool,
        variant: str | None,
        parameters: Mapping[str, Value],
    ) -> None:
        self._variant, self._parameters = variant, parameters
        self.base, self._spec, self._dtype = base, base.spec, dtype
        self._backend, self._chooser, self._route = backend, chooser, route
        self._libraries = baselines_on(base.spec, backend.info, or_cpu=True)
        self._prepared: dict[object, Prepared] = {}
        self._executables: dict[tuple[Backend, Program], Executable] = {}
        self._warned: set[str] = set()

    def prepare(self, call: Call) -> Prepared:
        return self._prepared.get(call.signature) or self._anew(call, self._route)

    def without_library(self, call: Call, route: str, fault: KernelFault) -> Prepared:
        """For a library that is not installed here, or cannot do this particular problem."""
        self._warn(f"{self._spec.name} is not routed to {route}: {fault}.")
        return self._anew(call, route=False)

    def _anew(self, call: Call, route: bool) -> Prepared:
        spec, backend, device = self._spec, call.backend or self._backend, self._backend.info
        check_keywords(spec, call.arrays | call.others)
        problem, found = infer_problem(
            spec, self.base.options, call.arrays, call.others, self._dtype, self._parameters
        )
        check_complete(problem, call.arrays)
        # A wrong shape is the likeliest reason why no configuration would fit.
        shapes, work = {} if spec.shaping else checked_shapes(problem, call.arrays, found), None
        if problem.is_empty:
            info = CallInfo(EMPTY_ROUTE, device.id, None, {}, None)
        elif name := route and self._library_for(problem, call.backend is not None):
            library = self._libraries[name]
            backend = backend if library.backend == device.backend else _host_backend()
            info = CallInfo(name, backend.info.id, None, {}, None)
            try:
                work = self._built(backend, baseline_plan(problem, library))
            except KernelFault as fault:
                if fault.status is not Status.NOT_APPLICABLE:
                    raise
                return self.without_library(call, name, fault)
        else:
            choice = self._chooser.choose(problem, device, self._variant, self._parameters)
            self._warn(choice.warning)
            chosen = choice.configuration
            info = CallInfo(
                KERNEL_ROUTE, device.id, chosen.variant, chosen.parameters, choice.entry
            )
            problem = problem.under(chosen.parameters)
            try:
                check_plan(plan := make_plan(problem, chosen, device.facts), device)
            except (OutOfRange, KernelFault) as error:
                raise UsageError(f"{chosen} cannot compute {problem}: {error}.") from None
            work = self._built(backend, plan)
        shapes = shapes or checked_shapes(problem, call.arrays, found)
        if len(self._prepared) >= PLANS_KEPT:
            self._prepared.clear()
        outputs = tuple(array.name for array in problem.outputs)
        for name in call.arrays.keys() & outputs:
            check_elements_are_apart(name, call.arrays[name])
        direct = work and DirectCall.if_possible(
            backend, *work, call.arrays, shapes, call.returns_host
        )
        checked = arrays_to_check(problem)
        prepared = Prepared(problem, shapes, outputs, checked, backend, info, work, direct)
        self._prepared[call.signature] = prepared
        return prepared

    def _built(self, backend: Backend, plan: Plan) -> tuple[Executable, Plan]:
        if (backend, plan.program) not in self._executables:
            try:
                self._executables[backend, plan.program] = Executable(backend, plan.program)
            except KernelFault as fault:
                if fault.status is Status.UNSUPPORTED:
                    raise DeviceError(f"{self._spec.name} cannot run: {fault}.") from None
                raise KernelFault(
                    fault.status, f"{self._spec.name} did not build: {fault}"
                ) from None
        return self._executables[backend, plan.program], plan

    def _library_for(self, problem: Problem, on_device: bool) -> str | None:
        routes = [
            route
            for crossover in self._chooser.profile.crossovers
            if crossover.kernel == self._spec.name
            and lookup.is_for(crossover, self._backend.info)
            and lookup.computes(crossover, problem)
            for route in crossover.routes
        ]
        if not routes:
            advice = f"Run `{command_line('bench', self._spec.target, crossovers=True)}`"
            self._warn(f"{self._chooser.path} has no {problem.dtype} routes. {advice}.")
            return None
        nearest = min(routes, key=lambda route: lookup.distance(route.sizes, problem))
        fastest = nearest.device_arrays if on_device else nearest.host_arrays
        return fastest if fastest in self._libraries else None

    def _warn(self, message: str | None) -> None:
        """Once, and on the caller's line."""
        if message and message not in self._warned:
            self._warned.add(message)
            depth, here = 1, Path(__file__).parent
            while Path(sys._getframe(depth).f_code.co_filename).parent == here:
                depth += 1
            warnings.warn(message, ProfileWarning, depth + 1)


@functools.cache
def _host_backend() -> Backend:
    return open_backend(host_device())
