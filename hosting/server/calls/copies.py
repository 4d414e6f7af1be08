"""Copies and memsets, of every shape."""

from typing import Any

import numpy as np

from gputool.hosting.report import Severity
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.calls.textures import Array
from gputool.hosting.server.failures import Misuse, require
from gputool.hosting.server.graphs import Work
from gputool.hosting.server.heap import Buffer
from gputool.hosting.server.process import Process
from gputool.hosting.server.reporter import Account
from gputool.hosting.server.timeline import Stream
from gputool.hosting.server.transfers import Content, Rows

# For each `cudaMemcpyKind`, whether it says that the source is on the device, and the target.
_DIRECTIONS = {0: (False, False), 1: (False, True), 2: (True, False), 3: (True, True)}
DEVICE_TO_DEVICE, INFERRED = 3, 4


def _with_async(name: str) -> tuple[str, str]:
    return name, f"{name}Async"


def _not_on_device(process: Process, side: str, address: int, says: str) -> Misuse:
    reason = f"its {side} is in the host's pageable memory, and {says}"
    if address in process.modules.variables:
        reason += (
            ". For a __device__ or __constant__ variable, use cudaMemcpyToSymbol or "
            "cudaMemcpyFromSymbol"
        )
    return Misuse("wrong_pointer", reason)


def _check_direction(
    process: Process, kind: int, sides: dict[str, tuple[Rows, Buffer | None]]
) -> None:
    require(
        kind in (*_DIRECTIONS, INFERRED), f"{kind} is no cudaMemcpyKind", "InvalidMemcpyDirection"
    )
    name = process.interface.name_of("cudaMemcpyKind", kind)
    claims = list(zip(sides.items(), _DIRECTIONS.get(kind, ()), strict=False))
    for (side, (rows, buffer)), is_on_device in claims:
        if is_on_device and buffer is None:
            raise _not_on_device(
                process, side, rows.address, f"{name} says that it is on the device"
            )
    for (side, (_, buffer)), is_on_device in claims:
        if (
            not is_on_device
            and buffer
            and not buffer.is_hosts
            and process.reporter.is_new("direction", process.call)
        ):
            site = process.reporter.stacks.site(process.call.stack)
            message = (
                f"{process.call.name} at {site}: its {side} is on the device, and {name} says "
                "that it is on the host. CUDA leaves that undefined"
            )
            account = process.heap.with_history(
                Account("wrong_pointer", message, site.lines), buffer
            )
            process.reporter.report(Severity.WARNING, account)


def _check_rows(rows: Rows) -> None:
    reason = f"a row of {rows.width:,} bytes is wider than its pitch of {rows.pitch:,}"
    require(rows.height == 1 or rows.width <= rows.pitch, reason, "InvalidPitchValue")


def copying(
    process: Process, target: Rows, source: Rows, kind: int, is_synchronous: bool = False
) -> Work:
    call = process.call
    if not target.nbytes:
        return Work("Memcpy", lambda stream: None)
    _check_rows(target)
    _check_rows(source)
    origin, destination = (
        process.heap.holding(rows.address, rows.span) for rows in (source, target)
    )
    _check_direction(process, kind, {"source": (source, origin), "target": (target, destination)})
    leaves_device = destination is None or destination.is_hosts
    stays_on_device = not leaves_device and origin is not None and not origin.is_hosts
    # These are the cases in which a card returns only once the copy is done.
    is_waited_for = (is_synchronous and not stays_on_device) or (
        destination is None and call.name.endswith("Async")
    )

    def run(stream: Stream) -> None:
        is_in_a_graph = process.call is not call
        with process.transfers.operation(
            call, stream, is_waited_for and not is_in_a_graph
        ) as transfer:
            content = transfer.read(source)
            if leaves_device:
                transfer.use(source, content, is_computed_with=False)
            transfer.write(target, content)

    return Work("Memcpy", run)


def _submit(process: Process, work: Work, stream: tuple[int, ...]) -> None:
    """A synchronous call has no stream among its arguments."""
    chosen = process.stream(stream[0] if stream else 0)
    if not stream:
        process.check_no_capture(chosen)
    process.submit(chosen, work)


def _copy(process: Process, target: Rows, source: Rows, kind: int, stream: tuple[int, ...]) -> None:
    _submit(process, copying(process, target, source, kind, is_synchronous=not stream), stream)


@handles(*_with_async("cudaMemcpy"))
def linear(
    process: Process, target: int, source: int, nbytes: int, kind: int, *stream: int
) -> None:
    _copy(process, Rows(target, nbytes), Rows(source, nbytes), kind, stream)


@handles(*_with_async("cudaMemcpyPeer"))
def between_peers(
    process: Process, target: int, to: int, source: int, origin: int, nbytes: int, *stream: int
) -> None:
    require(not (to or origin), "the emulator has only device 0", "InvalidDevice")
    linear(process, target, source, nbytes, DEVICE_TO_DEVICE, *stream)


@handles(*_with_async("cudaMemcpy2D"))
def pitched(
    process: Process,
    target: int,
    target_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    kind: int,
    *stream: int,
) -> None:
    _copy(
        process,
        Rows(target, width, height, target_pitch),
        Rows(source, width, height, source_pitch),
        kind,
        stream,
    )


def _side_of_box(
    process: Process, array: Any, pointer: Any, position: Any, extent: Any, texel_bytes: int
) -> Rows:
    width = extent.width * texel_bytes
    if array:
        held = process.held(process.host.number(array), Array, "array")
        return held.rows(
            position.x * texel_bytes, position.y, position.z, width, extent.height, extent.depth
        )
    slice_pitch = pointer.pitch * pointer.ysize
    address = (
        process.host.number(pointer.ptr)
        + position.z * slice_pitch
        + position.y * pointer.pitch
        + position.x
    )
    return Rows(address, width, extent.height, pointer.pitch, extent.depth, slice_pitch)


def copying_box(process: Process, parameters: int, is_synchronous: bool = False) -> Work:
    owner = process.host.get(parameters, "struct cudaMemcpy3DParms")
    box = owner[0]
    # Where an array takes part, the extent counts its texels.
    handle = process.host.number(box.srcArray or box.dstArray)
    texel_bytes = process.held(handle, Array, "array").texel_bytes if handle else 1
    target = _side_of_box(process, box.dstArray, box.dstPtr, box.dstPos, box.extent, texel_bytes)
    source = _side_of_box(process, box.srcArray, box.srcPtr, box.srcPos, box.extent, texel_bytes)
    return copying(process, target, source, box.kind, is_synchronous)


@handles(*_with_async("cudaMemcpy3D"))
def box(process: Process, parameters: int, *stream: int) -> None:
    _submit(process, copying_box(process, parameters, is_synchronous=not stream), stream)


def _run_of_array(process: Process, array: int, x: int, y: int, nbytes: int) -> Rows:
    held = process.held(array, Array, "array")
    return Rows(held.buffer.address + y * held.pitch + x, nbytes)


@handles(*_with_async("cudaMemcpyToArray"))
def to_array(
    process: Process, array: int, x: int, y: int, source: int, nbytes: int, kind: int, *stream: int
) -> None:
    _copy(process, _run_of_array(process, array, x, y, nbytes), Rows(source, nbytes), kind, stream)


@handles(*_with_async("cudaMemcpyFromArray"))
def from_array(
    process: Process, target: int, array: int, x: int, y: int, nbytes: int, kind: int, *stream: int
) -> None:
    _copy(process, Rows(target, nbytes), _run_of_array(process, array, x, y, nbytes), kind, stream)


@handles(*_with_async("cudaMemcpy2DToArray"))
def rows_to_array(
    process: Process,
    array: int,
    x: int,
    y: int,
    source: int,
    pitch: int,
    width: int,
    height: int,
    kind: int,
    *stream: int,
) -> None:
    target = process.held(array, Array, "array").rows(x, y, 0, width, height, 1)
    _copy(process, target, Rows(source, width, height, pitch), kind, stream)


@handles(*_with_async("cudaMemcpy2DFromArray"))
def rows_from_array(
    process: Process,
    target: int,
    pitch: int,
    array: int,
    x: int,
    y: int,
    width: int,
    height: int,
    kind: int,
    *stream: int,
) -> None:
    source = process.held(array, Array, "array").rows(x, y, 0, width, height, 1)
    _copy(process, Rows(target, width, height, pitch), source, kind, stream)


@handles(*_with_async("cudaMemcpyToSymbol"))
def to_symbol(
    process: Process, symbol: int, source: int, nbytes: int, offset: int, kind: int, *stream: int
) -> None:
    linear(
        process, process.modules.variable_at(symbol).address + offset, source, nbytes, kind, *stream
    )


@handles(*_with_async("cudaMemcpyFromSymbol"))
def from_symbol(
    process: Process, target: int, symbol: int, nbytes: int, offset: int, kind: int, *stream: int
) -> None:
    linear(
        process, target, process.modules.variable_at(symbol).address + offset, nbytes, kind, *stream
    )


def filling(process: Process, rows: Rows, element: bytes, is_synchronous: bool = False) -> Work:
    call, heap = process.call, process.heap
    if not rows.nbytes:
        return Work("Memset", lambda stream: None)
    _check_rows(rows)
    if (buffer := heap.holding(rows.address, rows.span)) is None:
        raise _not_on_device(
            process, "target", rows.address, "it can only set memory that CUDA allocated"
        )
    is_waited_for = is_synchronous and buffer.is_hosts

    def run(stream: Stream) -> None:
        with process.transfers.operation(call, stream, is_waited_for) as transfer:
            # A timing loop clears the card's cache with the same large memset again and again.
            is_repeated = heap.last_fill == (rows, element, heap.changes)
            if not is_repeated or buffer.is_hosts or process.timeline.has_several_streams:
                data = np.frombuffer(element * (rows.nbytes // len(element)), np.uint8)
                transfer.write(rows, Content(data))
                heap.last_fill = rows, element, heap.changes

    return Work("Memset", run)


def _fill(process: Process, rows: Rows, value: int, stream: tuple[int, ...]) -> None:
    _submit(
        process, filling(process, rows, bytes([value % 256]), is_synchronous=not stream), stream
    )


@handles(*_with_async("cudaMemset"))
def fill(process: Process, target: int, value: int, nbytes: int, *stream: int) -> None:
    _fill(process, Rows(target, nbytes), value, stream)


@handles(*_with_async("cudaMemset2D"))
def fill_rows(
    process: Process, target: int, pitch: int, value: int, width: int, height: int, *stream: int
) -> None:
    _fill(process, Rows(target, width, height, pitch), value, stream)


@handles(*_with_async("cudaMemset3D"))
def fill_box(
    process: Process, target: tuple[int, ...], value: int, extent: tuple[int, ...], *stream: int
) -> None:
    (address, pitch, _, rows), (width, height, depth) = target, extent
    _fill(process, Rows(address, width, height, pitch, depth, pitch * rows), value, stream)
