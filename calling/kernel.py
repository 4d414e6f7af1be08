"""A tuned kernel as a function."""

import copy
import dataclasses
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.calling import tensors
from gputool.calling.arguments import Call, Sorter, check_outputs_are_arrays
from gputool.calling.backends import check_not_forked, is_forked
from gputool.calling.preconditions import check_preconditions
from gputool.calling.preparation import CallInfo, Prepared, Preparer
from gputool.devices.protocol import Backend
from gputool.devices.status import KernelFault, Status
from gputool.devices.transfers import call_with_arrays, to_device, to_host
from gputool.messages.errors import UsageError
from gputool.probes.reference.child import Invocation, outputs_of
from gputool.probes.reference.outputs import assembled
from gputool.profiles.profile import KERNEL_ROUTE
from gputool.spec.model import KernelSpec
from gputool.spec.tensors import host_array


class Kernel:
    """Call it with the kernel's arguments as keywords.

    It returns the output array, or a dict of them by name if the kernel has several. They are
    device arrays if all the arrays in the call are, and NumPy arrays otherwise. A call with PyTorch
    tensors returns tensors. An output that is passed in is written in place.
    """

    def __init__(self, spec: KernelSpec, backend: Backend, preparer: Preparer) -> None:
        self.device = backend.info
        self.last_call: CallInfo | None = None
        # The NumPy type of each of the kernel's structs, by its name.
        self.structs = spec.structs
        self._spec, self._backend, self._preparer = spec, backend, preparer
        self._sorter = Sorter(spec, backend)
        self._kept: dict[str, Any] = {}
        # Signatures for which the kept index arrays have been checked.
        self._checked: set[object] = set()
        # An OpenCL kernel holds its arguments, so two threads cannot launch it at once.
        self._lock = threading.Lock()
        # The copies that `keep` makes share the preparer, so this follows the last of them.
        weakref.finalize(preparer, _release, backend).atexit = False

    def __repr__(self) -> str:
        return f"<gputool kernel {self._spec.name} on {self.device}>"

    @property
    def last_route(self) -> str | None:
        return self.last_call.route if self.last_call else None

    def to_device(self, array: Any) -> Any:
        """A CuPy or pyopencl copy of a NumPy array, on this kernel's device."""
        check_not_forked(self.device)
        if tensors.foreign_among({"": array}, self._backend):
            array = tensors.borrowed("the array", array, self._backend)
        return (
            array if self._backend.owner_of(array) else to_device(self._backend, host_array(array))
        )

    def keep(self, **arrays: Any) -> "Kernel":
        """A kernel that holds these inputs on the device, and no longer needs them passed."""
        inputs = [array.name for array in self._preparer.base.arrays if array.role == "in"]
        if not set(arrays) <= set(inputs):
            raise UsageError(f"{self._spec.name}: only inputs can be kept: {', '.join(inputs)}.")
        bound = copy.copy(self)
        bound._kept = {**self._kept, **{name: self.to_device(x) for name, x in arrays.items()}}
        bound._checked = set()
        return bound

    def __call__(self, /, *positional: Any, **given: Any) -> Any:
        if positional:
            names = ", ".join(f"{array.name}=..." for array in self._spec.arrays)
            raise UsageError(f"{self._spec.name}: pass the arguments by keyword: {names}.")
        check_not_forked(self.device)
        if foreign := tensors.foreign_among(given, self._backend):
            with tensors.on_callers_stream(foreign, self._backend):
                borrowed = {k: tensors.borrowed(k, x, self._backend) for k, x in foreign.items()}
                outputs = tensors.answered(self._call(given | borrowed), given, foreign)
        else:
            outputs = self._call(given)
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def _call(self, given: Mapping[str, Any]) -> dict[str, Any]:
        call = self._sorter.sort(self._kept, given)
        with self._lock:
            prepared = self._preparer.prepare(call)
            check_outputs_are_arrays(prepared.outputs, call, given)
            if prepared.index_arrays or self._spec.precondition:
                self._check_indices(prepared, call, given)
            try:
                outputs = self._run(prepared, call)
            except KernelFault as fault:
                if fault.status is not Status.NOT_APPLICABLE or prepared.info.route == KERNEL_ROUTE:
                    raise
                prepared = self._preparer.without_library(call, prepared.info.route, fault)
                outputs = self._run(prepared, call)
        return outputs

    def _check_indices(self, prepared: Prepared, call: Call, given: Mapping[str, Any]) -> None:
        names = [name for name in prepared.index_arrays if name in call.arrays]
        all_kept = given.keys().isdisjoint(names)
        if not (all_kept and call.signature in self._checked):
            check_preconditions(prepared.problem, {n: self._on_host(call.arrays[n]) for n in names})
            self._checked.update([call.signature] if all_kept else [])

    def _on_host(self, array: Any) -> NDArray[Any]:
        return to_host(self._backend.owner_of(array) or self._backend, array)

    def _run(self, prepared: Prepared, call: Call) -> dict[str, Any]:
        self.last_call = prepared.info
        scalars = prepared.problem.chosen_scalars(call.scalars) if call.scalars else {}
        if prepared.work is None:
            return self._without_launch(prepared, call)
        if prepared.direct and (outputs := prepared.direct(call.arrays, dict(scalars))):
            return outputs
        executable, plan = prepared.work
        if scalars:
            plan = dataclasses.replace(plan, scalars={**plan.scalars, **scalars})
        return call_with_arrays(
            prepared.backend, executable, plan, call.arrays, prepared.shapes, call.returns_host
        )

    def _without_launch(self, prepared: Prepared, call: Call) -> dict[str, Any]:
        """An output that is not empty, such as a sum of nothing, comes from the reference."""
        problem, backend = prepared.problem, prepared.backend
        arrays = {array.name: np.zeros(array.shape, array.dtype) for array in problem.arrays}
        outputs, reference = problem.outputs, problem.spec.reference
        if any(array.size for array in outputs):
            inputs = {
                a.name: self._on_host(call.arrays.get(a.name, arrays[a.name])).reshape(a.shape)
                for a in problem.arrays
                if a.role != "out"
            }
            invocation = Invocation.of(problem, call.scalars, inputs)
            no_result = UsageError(f"{problem} has no result, as a size is 0.")
            if reference is None:
                raise no_result
            with np.errstate(all="ignore"):
                try:
                    flat = outputs_of(reference, invocation)
                except UsageError as error:
                    raise no_result from error
            arrays = {array.name: assembled(array, flat) for array in outputs}
        results = {}
        for array in outputs:
            value = arrays[array.name].astype(array.dtype).reshape(prepared.shapes[array.name])
            if (target := call.arrays.get(array.name)) is None:
                target = value if call.returns_host else to_device(backend, value)
            elif isinstance(target, np.ndarray):
                target[...] = value.reshape(target.shape)
            elif value.size:
                with backend.current():
                    target.set(value.reshape(target.shape))
            results[array.name] = target
        return results


def _release(backend: Backend) -> None:
    if not is_forked(backend.info):
        backend.release_idle()
