"""Every way to allocate and free, and what can be asked of a pointer."""

from gputool.emulator.architectures import rounded_up
from gputool.emulator.engine.abi import Action
from gputool.emulator.errors import Unsupported
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import CallFailed, Declined, Misuse, require
from gputool.hosting.server.heap import DEVICE_BYTES, Buffer, Memory
from gputool.hosting.server.process import Process

PITCH_ALIGNMENT = 512
_FREED_BY = {
    Memory.DEVICE: "cudaFree",
    Memory.MANAGED: "cudaFree",
    Memory.PINNED: "cudaFreeHost",
    Memory.REGISTERED: "cudaHostUnregister",
}
_TYPES = {
    Memory.DEVICE: "Device",
    Memory.MANAGED: "Managed",
    Memory.PINNED: "Host",
    Memory.REGISTERED: "Host",
}


class Pool:
    """The emulator never uses memory twice, so a pool has nothing to keep."""


def _allocate(process: Process, result: int, nbytes: int, memory: Memory) -> None:
    require(result, "the place for its result is null")
    process.host.put_word(
        result, process.heap.allocate(nbytes, memory, process.call).address if nbytes else 0
    )


@handles("cudaMalloc")
def on_device(process: Process, result: int, nbytes: int) -> None:
    process.check_no_capture()
    _allocate(process, result, nbytes, Memory.DEVICE)


@handles("cudaMallocPitch")
def pitched(process: Process, result: int, pitch_result: int, width: int, height: int) -> None:
    on_device(process, result, (pitch := rounded_up(width, PITCH_ALIGNMENT)) * height)
    process.host.put_word(pitch_result, pitch)


@handles("cudaMalloc3D")
def box(process: Process, result: int, extent: tuple[int, int, int]) -> None:
    width, height, depth = extent
    pitched(process, result, result + 8, width, height * depth)
    process.host.put_word(result + 16, width)
    process.host.put_word(result + 24, height)


@handles("cudaMallocManaged")
def managed(process: Process, result: int, nbytes: int, flags: int) -> None:
    process.check_no_capture()
    _allocate(process, result, nbytes, Memory.MANAGED)


@handles("cudaMallocHost", "cudaHostAlloc")
def pinned(process: Process, result: int, nbytes: int, *flags: int) -> None:
    process.check_no_capture()
    _allocate(process, result, nbytes, Memory.PINNED)


def _check_not_captured(process: Process, stream: int) -> None:
    if process.stream(stream) in process.captures:
        raise Unsupported("allocations in a graph")


@handles("cudaMallocAsync")
def in_stream(process: Process, result: int, nbytes: int, stream: int) -> None:
    _check_not_captured(process, stream)
    _allocate(process, result, nbytes, Memory.DEVICE)


@handles("cudaMallocFromPoolAsync")
def from_pool(process: Process, result: int, nbytes: int, pool: int, stream: int) -> None:
    process.held(pool, Pool, "pool")
    in_stream(process, result, nbytes, stream)


@handles("cudaHostRegister")
def register(process: Process, address: int, nbytes: int, flags: int) -> None:
    require(address and nbytes, "the range is empty")
    if any(process.heap.near(end) for end in (address, address + nbytes - 1)):
        raise Declined("HostMemoryAlreadyRegistered", "CUDA already knows some of that memory")
    process.heap.register(address, nbytes, process.call)


def _to_free(process: Process, address: int, call: str) -> Buffer:
    heap = process.heap
    if (buffer := heap.near(address)) is None or not buffer.made_by:
        raise Misuse("bad_free", f"{address:#x} is not memory that CUDA allocated")
    if buffer.allocation is None:
        raise Misuse("use_after_free", f"{heap.name_of(buffer)} was freed before", address)
    if address != buffer.address:
        offset = address - buffer.address
        raise Misuse(
            "bad_free",
            f"the pointer is to byte {offset:,} of {heap.name_of(buffer)}, not its start",
            address,
        )
    if _FREED_BY[buffer.memory] != call:
        raise Misuse(
            "bad_free", f"{heap.name_of(buffer)} is for {_FREED_BY[buffer.memory]} to free", address
        )
    return buffer


def release(process: Process, buffer: Buffer) -> None:
    process.guard.release(buffer)
    process.heap.free(buffer, process.call)
    if buffer.memory in (Memory.MANAGED, Memory.PINNED):
        process.guard.seal(buffer)


@handles("cudaFree", "cudaFreeHost", "cudaHostUnregister")
def free(process: Process, address: int) -> None:
    """Each of them first waits for the device."""
    if process.call.name == "cudaHostUnregister" and not process.heap.near(address):
        raise CallFailed("HostMemoryNotRegistered", f"{address:#x} is not registered")
    if address:
        process.check_no_capture()
        buffer = _to_free(process, address, process.call.name)
        process.timeline.wait_for_all()
        release(process, buffer)


@handles("cudaFreeAsync")
def free_in_stream(process: Process, address: int, stream: int) -> None:
    _check_not_captured(process, stream)
    if address:
        buffer = _to_free(process, address, "cudaFree")
        with process.transfers.operation(process.call, process.stream(stream)) as transfer:
            transfer.check(buffer, 0, buffer.nbytes, Action.WRITES)
        release(process, buffer)


@handles("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool", "cudaMemPoolCreate")
def new_pool(process: Process, result: int, *properties: int) -> None:
    process.host.put_word(result, process.handle_for(Pool()))


@handles("cudaMemPoolSetAttribute", "cudaMemPoolTrimTo")
def adjust_pool(process: Process, pool: int, *values: int) -> None:
    process.held(pool, Pool, "pool")


@handles("cudaMemPoolDestroy")
def destroy_pool(process: Process, pool: int) -> None:
    process.destroy(pool, Pool, "pool")


@handles("cudaMemGetInfo")
def amounts(process: Process, available: int, total: int) -> None:
    for result, nbytes in (
        (available, DEVICE_BYTES - process.heap.device_bytes),
        (total, DEVICE_BYTES),
    ):
        if result:
            process.host.put_word(result, nbytes)


def _live_at(process: Process, address: int) -> Buffer | None:
    buffer = process.heap.near(address)
    return (
        buffer
        if buffer and buffer.allocation and 0 <= address - buffer.address < buffer.nbytes
        else None
    )


@handles("cudaHostGetDevicePointer")
def device_pointer(process: Process, result: int, address: int, flags: int) -> None:
    if not ((buffer := _live_at(process, address)) and buffer.is_hosts):
        raise Declined("InvalidValue", f"{address:#x} is not pinned memory")
    process.host.put_word(result, address)


@handles("cudaPointerGetAttributes")
def pointer_attributes(process: Process, result: int, address: int) -> None:
    buffer, pointer = _live_at(process, address), process.host.pointer
    fields = {
        "type": process.interface.number(
            f"cudaMemoryType{_TYPES[buffer.memory] if buffer else 'Unregistered'}"
        ),
        "device": 0 if buffer else -2,
        "devicePointer": pointer(address if buffer else 0),
        "hostPointer": pointer(0 if buffer and not buffer.is_hosts else address),
    }
    process.host.put(result, "struct cudaPointerAttributes", fields)


def _check_managed(process: Process, address: int, nbytes: int) -> None:
    buffer = process.heap.holding(address, nbytes)
    require(buffer and buffer.memory is Memory.MANAGED, "the memory is not managed")


@handles("cudaMemPrefetchAsync", "cudaMemAdvise")
def advise(process: Process, address: int, nbytes: int, *advice: int) -> None:
    _check_managed(process, address, nbytes)


@handles("cudaStreamAttachMemAsync")
def attach(process: Process, stream: int, address: int, nbytes: int, flags: int) -> None:
    process.stream(stream)
    _check_managed(process, address, nbytes)


@handles("cudaGetSymbolAddress", "cudaGetSymbolSize")
def of_symbol(process: Process, result: int, symbol: int) -> None:
    variable = process.modules.variable_at(symbol)
    process.host.put_word(
        result, variable.nbytes if process.call.name.endswith("Size") else variable.address
    )
