"""A program built for an open device."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gputool.devices.abilities import Observer
from gputool.devices.protocol import Backend, Buffer, Built, LocalBytes
from gputool.devices.resources import Resources, most_of
from gputool.devices.status import KernelFault, Status
from gputool.spec.languages.python.functions import PythonFunction
from gputool.spec.plan import Array, Launch, Memory, Plan, Program, span_bytes
from gputool.spec.pointers import with_addresses
from gputool.spec.scalars import unpacked
from gputool.spec.tensors import (
    call_with_what_it_takes,
    imported,
    is_on_host,
    is_tensor,
    library_of,
    to_numpy,
)

# Queues one launch. A Python function may return its outputs instead of writing them.
Step = Callable[[], Any]


def _not_installed(error: ImportError) -> KernelFault:
    return KernelFault(
        Status.NOT_APPLICABLE, f"{error.name} is not installed" if error.name else str(error)
    )


def _call_python(
    backend: Backend, function: Callable[..., Any], keywords: Mapping[str, Any]
) -> Any:
    try:
        with backend.current():
            return call_with_what_it_takes(function, keywords)
    except ImportError as error:
        raise _not_installed(error) from error
    except NotImplementedError as error:
        raise KernelFault(Status.NOT_APPLICABLE, str(error)) from error
    except Exception as error:
        raise KernelFault(Status.LAUNCH_FAILED, f"{type(error).__name__}: {error}") from error


def run_steps(steps: list[Step]) -> Any:
    returned = None
    for step in steps:
        returned = step()
    return returned


def _run_holding(step: Step, buffers: list[Buffer]) -> Any:
    """A struct or a tensor map has only addresses, which would not keep its buffers alive."""
    return step()


class Binding(NamedTuple):
    steps: list[Step]
    # Each copies an output back from an image or a symbol.
    drains: list[Step]


class Executable:
    def __init__(self, backend: Backend, program: Program) -> None:
        self._backend, self._program = backend, program
        self._builds: list[Built] = []
        self._observer = backend if isinstance(backend, Observer) else None
        self._functions: dict[str, Any] = {}
        self._lasting: dict[str, tuple[Array, Buffer]] = {}
        self._images = {
            (index, formal)
            for index, build in enumerate(program.builds)
            for _, formals in build.entries
            for formal in formals
            if formal.memory.is_image
        }
        if not program.is_function:
            self._builds = [backend.build(build) for build in program.builds]
            return
        try:
            for name, _ in program.entries:
                function = PythonFunction(
                    program.path, program.text, name, "", program.pickled, program.imports
                )
                # Its module may make arrays as it loads.
                with backend.current():
                    self._functions[name] = function.resolve()
        except ImportError as error:
            raise _not_installed(error) from error
        except Exception as error:
            raise KernelFault(Status.BUILD_FAILED, f"{type(error).__name__}: {error}") from error

    @functools.cached_property
    def alignment_bytes(self) -> int:
        return max((build.alignment_bytes for build in self._builds), default=1)

    def lasting_scratch(self, array: Array) -> Buffer:
        """It is given its initial values once, and again when its size changes."""
        if array.name not in self._lasting or self._lasting[array.name][0] != array:
            self._lasting[array.name] = array, self._backend.allocate(array.nbytes)
            self._backend.upload(self._lasting[array.name][1], array.initial_bytes)
        return self._lasting[array.name][1]

    def bind(self, plan: Plan, buffers: Mapping[str, Buffer]) -> Binding:
        """The plan's launches with their arguments made ready, which a timing must not count."""
        if self._builds:
            if self._observer:
                buffers = self._observer.watch(plan, buffers)
            return self._bind_launches(plan, _with_aliases(plan, {**plan.scalars, **buffers}))
        scalars = {name: unpacked(value) for name, value in plan.scalars.items()}
        arrays = {a.name: self._backend.as_array(buffers[a.name], a) for a in plan.arrays}
        values = _with_aliases(plan, scalars | arrays)
        common = {"device": self._backend.info, **plan.keywords}
        steps: list[Step] = [
            functools.partial(
                _call_python,
                self._backend,
                self._functions[launch.entry],
                common | {name: values[name] for name in launch.arguments},
            )
            for launch in plan.launches
        ]
        return Binding(steps, [])

    def plain_launches(self, plan: Plan) -> Callable[[Mapping[str, Any]], None] | None:
        """A function that queues them on the buffers and scalars that it is given by name.

        None where they need more than that: see `bind`.
        """
        needs_more = self._observer or self._images or self._program.symbols or plan.pointers
        if needs_more or not self._builds or self._builds[0].prepare:
            return None
        launches = [
            (
                self._builds[launch.build].launchers[launch.entry],
                launch,
                [plan.aliases.get(name, name) for name in launch.arguments],
                {**_fixed_arguments(launch), **plan.scalars},
            )
            for launch in plan.launches
        ]

        def run(values: Mapping[str, Any]) -> None:
            for launcher, launch, names, fixed in launches:
                launcher(launch, list(map({**fixed, **values}.__getitem__, names)))

        return run

    def _bind_launches(self, plan: Plan, values: dict[str, Any]) -> Binding:
        targets = self._set_pointers(plan, values) if plan.pointers else []
        targets += self._encode_tensor_maps(plan, values) if plan.tensor_maps else []
        drains = self._house(plan, values) if self._images or self._program.symbols else []
        steps = [self._step(launch, values) for launch in plan.launches]
        if targets:
            steps = [functools.partial(_run_holding, step, targets) for step in steps]
        return Binding(steps, drains)

    def _set_pointers(self, plan: Plan, values: dict[str, Any]) -> list[Buffer]:
        """Puts addresses into the structs among `values`. Returns the buffers that they name."""
        if (address_of := self._builds[0].address_of) is None:
            problem = f"{self._backend.info} cannot pass a struct that holds a pointer"
            raise KernelFault(Status.UNSUPPORTED, problem)
        for name, pointers in plan.pointers.items():
            values[name] = with_addresses(
                values[name], pointers, lambda array: address_of(values[array])
            )
        return [values[pointer.array] for listed in plan.pointers.values() for pointer in listed]

    def _encode_tensor_maps(self, plan: Plan, values: dict[str, Any]) -> list[Buffer]:
        """Adds them to `values`. Returns the buffers that they name."""
        encode, buffers = self._builds[0].encode, []
        assert encode, "check_plan refuses this"
        for tensor_map in plan.tensor_maps:
            buffers.append(buffer := values[tensor_map.array.name])
            values[tensor_map.name] = encode(tensor_map, buffer)
        return buffers

    def _step(self, launch: Launch, values: Mapping[str, Any]) -> Step:
        fixed = _fixed_arguments(launch)
        arguments = [fixed[name] if name in fixed else values[name] for name in launch.arguments]
        build = self._builds[launch.build]
        if build.prepare:
            return build.prepare(launch, arguments)
        return functools.partial(build.launchers[launch.entry], launch, arguments)

    def _house(self, plan: Plan, values: dict[str, Any]) -> list[Step]:
        """Puts images in place of their buffers among `values`, and fills the symbols."""
        arrays, drains = {array.name: array for array in plan.arrays}, {}
        wanted = [(i, symbol) for i in range(len(self._builds)) for symbol in self._program.symbols]
        # Launches share an image, whatever their macros.
        wanted += {formal.name: (index, formal) for index, formal in self._images}.values()
        for index, formal in wanted:
            array = arrays.get(formal.name) or Array(formal.name, formal.dtype, (), "in")
            buffer = values[formal.name]
            if not formal.is_array:
                host, buffer = span_bytes(np.array(buffer)), self._backend.allocate(array.nbytes)
                self._backend.upload(buffer, host)
            residence = self._builds[index].house(formal, array, buffer)
            if formal.memory is not Memory.SYMBOL:
                values[formal.name] = residence.argument
            if array.role != "in":
                drains[formal.name] = residence.drain
        return list(drains.values())

    def resources(self, plan: Plan) -> Resources | None:
        launches = plan.launches if self._builds else ()
        return most_of(self._builds[launch.build].resources(launch) for launch in launches)

    def run(self, plan: Plan, buffers: Mapping[str, Buffer]) -> None:
        steps, drains = self.bind(plan, buffers)
        self.deliver(plan, buffers, run_steps(steps), drains)
        if self._observer:
            # Its arrays are the caller's own, which no download comes between.
            try:
                self._backend.finish()
            finally:
                self._observer.unwatch()

    def deliver(
        self, plan: Plan, buffers: Mapping[str, Buffer], returned: Any, drains: list[Step]
    ) -> None:
        """Copies into the outputs what lies elsewhere. Nothing is timed on it."""
        run_steps(drains)
        if returned is None:
            return
        with self._backend.current():
            outputs = [array for array in plan.arrays if array.role in ("out", "inout")]
            for array in outputs:
                target = self._backend.as_array(buffers[array.name], array)
                library = library_of(target)
                try:
                    result = returned[array.name] if isinstance(returned, dict) else returned
                    if is_tensor(result) and not is_on_host(result) and library is not np:
                        result = imported(result, library.from_dlpack)
                    else:
                        result = library.asarray(to_numpy(result))
                    target[...] = result.reshape(array.shape)
                except Exception as error:
                    problem = f"what it returned is not the output {array.name}: {error}"
                    raise KernelFault(Status.LAUNCH_FAILED, problem) from error


def _fixed_arguments(launch: Launch) -> dict[str, Any]:
    """The numbers in its list, and its local arrays."""
    numbers = {text: json.loads(text) for text in launch.arguments if not text.isidentifier()}
    return numbers | {name: LocalBytes(size) for name, size in launch.local_arrays}


def _with_aliases(plan: Plan, values: dict[str, Any]) -> dict[str, Any]:
    for output, stored in plan.aliases.items():
        values[output] = values[stored]
    return values
