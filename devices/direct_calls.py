"""The usual call, with all that does not change from one to the next worked out beforehand.

It does what `transfers.call_with_arrays` does where no array has to be copied.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gputool.devices.executable import Executable
from gputool.devices.lending import Loans
from gputool.devices.protocol import Backend, Buffer
from gputool.devices.transfers import is_laid_out, overlap
from gputool.spec.plan import Array, Plan


class DirectCall:
    """For calls whose arrays have the shapes, strides, types and places of those first `given`."""

    @classmethod
    def if_possible(
        cls,
        backend: Backend,
        executable: Executable,
        plan: Plan,
        given: Mapping[str, Any],
        shapes: Mapping[str, tuple[int, ...]],
        returns_host: bool,
    ) -> "DirectCall | None":
        passed = [array for array in plan.arrays if array.name in given]
        on_host = [isinstance(given[array.name], np.ndarray) for array in passed]
        can_run_there = all(on_host) and Loans(backend, plan) if returns_host else not any(on_host)
        is_plain = all(array.size and is_laid_out(given[array.name], array) for array in passed)
        has_every_input = all(array in passed for array in plan.arrays if array.role == "in")
        launch = executable.plain_launches(plan)
        if not (can_run_there and is_plain and has_every_input and launch):
            return None
        return cls(backend, executable, plan, launch, passed, shapes, returns_host)

    def __init__(
        self,
        backend: Backend,
        executable: Executable,
        plan: Plan,
        launch: Callable[[Mapping[str, Any]], None],
        passed: list[Array],
        shapes: Mapping[str, tuple[int, ...]],
        is_on_host: bool,
    ) -> None:
        self._backend, self._executable, self._plan = backend, executable, plan
        self._launch, self._passed, self._is_on_host = launch, passed, is_on_host
        self._alignment = executable.alignment_bytes
        outputs = [array for array in plan.arrays if array.role in ("out", "inout")]
        self._output_names = [array.name for array in outputs]
        # Each in the shape in which it is returned.
        self._new_outputs = [
            Array(array.name, array.dtype, shapes[array.name], array.role)
            for array in outputs
            if array not in passed
        ]
        self._scratch = [array for array in plan.arrays if array.role == "scratch"]
        self._may_overlap = [
            (output, other)
            for output in outputs
            for other in passed
            if output in passed and other is not output
        ]

    def __call__(self, given: Mapping[str, Any], scalars: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the outputs by name. None, with nothing done, if an array needs a copy."""
        backend = self._backend
        for output, other in self._may_overlap:
            if overlap(backend, given, output, other):
                return None
        if self._is_on_host:
            return self._on_host_arrays(given, scalars)
        values, arrays = scalars, dict(given)
        for array in self._passed:
            value = given[array.name]
            if self._alignment > 1 and backend.address(value)[1] % self._alignment:
                return None
            values[array.name] = backend.as_buffer(value)
        try:
            for output in self._new_outputs:
                values[output.name] = self._new_buffer(output)
                arrays[output.name] = backend.as_array(values[output.name], output)
            self._run(values)
            return {name: arrays[name] for name in self._output_names}
        finally:
            # A traceback keeps this frame alive, and must not keep the buffers out of the pool.
            values.clear()
            arrays.clear()

    def _on_host_arrays(
        self, given: Mapping[str, Any], values: dict[str, Any]
    ) -> dict[str, Any] | None:
        loans = Loans(self._backend, self._plan)
        for array in self._passed:
            value = given[array.name]
            if not (loans.takes(value) and (array.role == "in" or value.flags.writeable)):
                return None
        try:
            for array in self._passed:
                values[array.name] = loans.lend(array, given[array.name])
            for output in self._new_outputs:
                values[output.name] = loans.lend(output, loans.new_output(output))
            self._run(values)
            loans.collect()
            return {name: loans.arrays[name] for name in self._output_names}
        finally:
            loans.end()
            values.clear()

    def _run(self, values: dict[str, Any]) -> None:
        for array in self._scratch:
            if array.initial is None:
                values[array.name] = self._new_buffer(array)
            else:
                values[array.name] = self._executable.lasting_scratch(array)
        self._launch(values)

    def _new_buffer(self, array: Array) -> Buffer:
        buffer = self._backend.allocate(array.nbytes, True)
        if array.nbytes and (array.role == "inout" or not self._plan.fills_outputs):
            # It may hold an earlier call's data.
            self._backend.fill(buffer, 0, array.nbytes)
        return buffer
