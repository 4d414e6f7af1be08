"""One whole call on a caller's arrays: allocate, upload, launch, download."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.executable import Executable
from gputool.devices.protocol import Backend, Buffer, Bytes
from gputool.spec.errors import UsageError
from gputool.spec.plan import Array, Plan, span_bytes


def _is_laid_out(value: Any, array: Array) -> bool:
    if array.byte_strides is None:
        return bool(value.flags.c_contiguous)
    steps = zip(array.shape, value.strides, array.byte_strides, strict=True)
    return all(extent == 1 or actual == wanted for extent, actual, wanted in steps)


def _laid_out(value: NDArray[Any], array: Array) -> Bytes:
    if _is_laid_out(value, array):
        return span_bytes(value)
    memory = np.zeros(array.nbytes, np.uint8)
    array.view(memory)[...] = value.reshape(array.shape)
    return memory


def to_device(backend: Backend, host: NDArray[Any]) -> Any:
    buffer = backend.allocate(host.nbytes, pooled=True)
    backend.upload(buffer, span_bytes(np.ascontiguousarray(host)))
    return backend.as_array(buffer, Array("", host.dtype.name, host.shape, "in"))


def call_with_arrays(
    backend: Backend,
    executable: Executable,
    plan: Plan,
    given: Mapping[str, Any],
    shapes: Mapping[str, tuple[int, ...]],
    returns_host: bool,
    pooled: bool = True,
    phase_ended: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Returns the outputs by name. Device arrays in `given` are used where they are."""
    buffers: dict[str, Buffer] = {}
    try:
        uploads = _place(backend, plan, given, buffers, pooled)
        phase_ended("allocate")
        for array in uploads:
            backend.upload(buffers[array.name], _laid_out(given[array.name], array))
        phase_ended("upload")
        executable.run(plan, buffers)
        phase_ended("kernel")
        outputs = {
            array.name: _collect(backend, array, buffers, given, shapes[array.name], returns_host)
            for array in plan.arrays
            if array.role in ("out", "inout")
        }
        phase_ended("download")
        return outputs
    finally:
        # A traceback keeps this frame alive, and must not keep the buffers out of the pool.
        buffers.clear()


def _in_place(backend: Backend, value: Any, array: Array) -> bool:
    """Whether the kernel can be given the caller's own memory."""
    if backend.beside(value) is None:
        return False
    if isinstance(value, np.ndarray):
        return bool(value.flags.aligned) and _is_laid_out(value, array)
    if not _is_laid_out(value, array):
        raise UsageError(
            f"The device array {array.name} has strides that the kernel cannot take. Pass a copy."
        )
    return True


def _place(
    backend: Backend, plan: Plan, given: Mapping[str, Any], buffers: dict[str, Buffer], pooled: bool
) -> list[Array]:
    """Finds a buffer for each array. Returns those still to be uploaded."""
    uploads = []
    for array in plan.arrays:
        value = given.get(array.name)
        if isinstance(value, np.ndarray) and array.role != "in" and not value.flags.writeable:
            raise UsageError(f"The array {array.name} is an output, but is read-only.")
        if value is not None and _in_place(backend, value, array):
            buffers[array.name] = backend.as_buffer(value)
            continue
        buffers[array.name] = backend.allocate(nbytes := array.nbytes, pooled)
        if value is not None and array.role != "out":
            uploads.append(array)
        elif nbytes and (array.role == "inout" or not plan.fills_outputs):
            # It may hold an earlier call's data.
            backend.fill(buffers[array.name], 0, nbytes)
    return uploads


def _collect(
    backend: Backend,
    array: Array,
    buffers: Mapping[str, Buffer],
    given: Mapping[str, Any],
    shape: tuple[int, ...],
    returns_host: bool,
) -> Any:
    target = given.get(array.name)
    if target is not None and _in_place(backend, target, array):
        return target
    if target is None and (not returns_host or backend.info.backend == "cpu"):
        return backend.as_array(buffers[array.name], Array(array.name, array.dtype, shape, "out"))
    direct = target is not None and target.flags.c_contiguous
    host = target if direct else np.empty(shape, array.dtype)
    backend.download(buffers[array.name], span_bytes(host))  # type: ignore[arg-type]
    if target is None or direct:
        return host
    target[...] = host
    return target
