"""One whole call on a caller's arrays: allocate, upload, launch, download."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.executable import Executable
from gputool.devices.lending import Loans
from gputool.devices.protocol import Backend, Buffer
from gputool.messages.errors import UsageError
from gputool.spec.plan import Array, Bytes, Plan, span_bytes


def is_laid_out(value: Any, array: Array) -> bool:
    if value.dtype != array.dtype:
        return False
    if array.byte_strides is None:
        return bool(value.flags.c_contiguous)
    steps = zip(array.shape, value.strides, array.byte_strides, strict=True)
    return all(extent == 1 or actual == wanted for extent, actual, wanted in steps)


def _laid_out(value: NDArray[Any], array: Array) -> Bytes:
    if is_laid_out(value, array):
        return span_bytes(value)
    memory = np.zeros(array.nbytes, np.uint8)
    array.view(memory)[...] = value.reshape(array.shape)
    return memory


def to_host(backend: Backend, array: Any) -> NDArray[Any]:
    if isinstance(array, np.ndarray):
        return array
    if not array.flags.c_contiguous:
        raise UsageError("A device array of indices must be contiguous. Pass a copy.")
    host = np.empty(array.shape, array.dtype)
    if host.size:
        backend.download(backend.as_buffer(array), span_bytes(host))
    return host


def to_device(backend: Backend, host: NDArray[Any]) -> Any:
    if host.dtype.kind not in "biufcV" or host.dtype.hasobject:
        raise UsageError(f"A device cannot hold an array of {host.dtype}. Convert it with astype.")
    dtype = host.dtype if host.dtype.isnative else host.dtype.newbyteorder("=")
    buffer = backend.allocate(host.nbytes, pooled=True)
    backend.upload(buffer, span_bytes(np.ascontiguousarray(host, dtype)))
    return backend.as_array(buffer, Array("", dtype, host.shape, "in"))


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
    """Returns the outputs by name. Arrays that the device can reach are used where they are."""
    buffers: dict[str, Buffer] = {}
    loans = Loans(backend, plan)
    try:
        _lend(loans, plan, given, buffers, returns_host)
        uploads = _place(backend, executable, plan, given, buffers, pooled)
        _separate(backend, plan, given, buffers, pooled, loans)
        misaligned = _realign(backend, executable, plan, given, buffers, pooled)
        phase_ended("allocate")
        for array in uploads:
            backend.upload(buffers[array.name], _laid_out(given[array.name], array))
        phase_ended("upload")
        executable.run(plan, buffers)
        for array in misaligned:
            backend.copy(backend.as_buffer(given[array.name]), buffers[array.name], array.nbytes)
        phase_ended("kernel")
        loans.collect()
        outputs = {
            array.name: given.get(array.name, loans.arrays[array.name].reshape(shapes[array.name]))
            if array.name in loans.arrays
            else _collect(backend, array, buffers, given, shapes[array.name], returns_host)
            for array in plan.arrays
            if array.role in ("out", "inout")
        }
        phase_ended("download")
        return outputs
    finally:
        loans.end()
        # A traceback keeps this frame alive, and must not keep the buffers out of the pool.
        buffers.clear()


def _lend(
    loans: Loans,
    plan: Plan,
    given: Mapping[str, Any],
    buffers: dict[str, Buffer],
    returns_host: bool,
) -> None:
    for array in plan.arrays:
        value = given.get(array.name)
        if value is None and loans and returns_host and array.role in ("out", "inout"):
            value = loans.new_output(array)
        if isinstance(value, np.ndarray):
            if array.role != "in" and not value.flags.writeable:
                raise UsageError(
                    f"The array {array.name} is an output, but is read-only. Pass a copy."
                )
            if loans.takes(value) and is_laid_out(value, array):
                buffers[array.name] = loans.lend(array, value)


def _in_place(backend: Backend, value: Any, array: Array) -> bool:
    """Whether the kernel can be given the caller's own memory."""
    if backend.owner_of(value) is None:
        return False
    if isinstance(value, np.ndarray):
        return bool(value.flags.aligned) and is_laid_out(value, array)
    if not is_laid_out(value, array):
        raise UsageError(
            f"The device array {array.name} has strides, padding or a byte order that the kernel "
            "cannot take. Pass a copy."
        )
    return True


def _place(
    backend: Backend,
    executable: Executable,
    plan: Plan,
    given: Mapping[str, Any],
    buffers: dict[str, Buffer],
    pooled: bool,
) -> list[Array]:
    """Finds a buffer for each array. Returns those still to be uploaded."""
    uploads = []
    for array in [array for array in plan.arrays if array.name not in buffers]:
        if array.initial is not None:
            buffers[array.name] = executable.lasting_scratch(array)
            continue
        value = given.get(array.name)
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


def _separate(
    backend: Backend,
    plan: Plan,
    given: Mapping[str, Any],
    buffers: dict[str, Buffer],
    pooled: bool,
    loans: Loans,
) -> None:
    """Copies each input that an output lies over, as in `gemm(a=d, b=e, c=d)`."""
    passed = [array for array in plan.arrays if array.name in given]
    for output in (array for array in passed if array.role != "in"):
        for other in passed:
            if other is output or not overlap(backend, given, output, other):
                continue
            if other.role != "in":
                raise UsageError(
                    f"The outputs {output.name} and {other.name} share memory. Pass a copy of one."
                )
            if other.name in loans.arrays:
                buffers[other.name] = backend.allocate(other.nbytes, pooled)
                backend.upload(buffers[other.name], span_bytes(given[other.name]))
            elif _in_place(backend, given[other.name], other):
                source = buffers[other.name]
                buffers[other.name] = backend.allocate(other.nbytes, pooled)
                backend.copy(buffers[other.name], source, other.nbytes)


def _realign(
    backend: Backend,
    executable: Executable,
    plan: Plan,
    given: Mapping[str, Any],
    buffers: dict[str, Buffer],
    pooled: bool,
) -> list[Array]:
    """Copies each device array, such as `t[1:]`, that a vector load would fault on.

    Such a fault ends the context, and PyTorch's with it. Returns the outputs among them.
    """
    if (alignment := executable.alignment_bytes) == 1:
        return []
    outputs = []
    for array in plan.arrays:
        if array.name in given and backend.address(buffers[array.name])[1] % alignment:
            source = buffers[array.name]
            buffers[array.name] = backend.allocate(array.nbytes, pooled)
            backend.copy(buffers[array.name], source, array.nbytes)
            if array.role != "in":
                outputs.append(array)
    return outputs


def overlap(backend: Backend, given: Mapping[str, Any], first: Array, second: Array) -> bool:
    first_array, other = given[first.name], given[second.name]
    if isinstance(first_array, np.ndarray) or isinstance(other, np.ndarray):
        # The columns of one matrix are apart, and fine as outputs. An input is only copied.
        shares = np.may_share_memory if second.role == "in" else np.shares_memory
        return type(first_array) is type(other) and bool(shares(first_array, other))
    if not second.nbytes:
        return False
    (block, start), (other_block, other_start) = (
        backend.address(first_array),
        backend.address(other),
    )
    return block == other_block and -first.nbytes < start - other_start < second.nbytes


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
    if target is None and (not returns_host or backend.info.is_host):
        return backend.as_array(buffers[array.name], Array(array.name, array.dtype, shape, "out"))
    direct = target is not None and is_laid_out(target, array)
    host: Any = target if direct else np.empty(shape, array.dtype)
    backend.download(buffers[array.name], span_bytes(host))
    if target is None or direct:
        return host
    target[...] = np.reshape(host, target.shape)
    return target
