"""`cupy.cuda`, and the calls of CUDA's runtime and driver that programs make through it."""

import contextlib
from typing import Any

from gputool.hosting.python.arrays import card
from gputool.hosting.python.arrays.streams import synchronize_all
from gputool.hosting.python.cupy import errors, memory, streams

VERSION = 12040
MAX_DYNAMIC_SHARED = 8


def _nothing(*arguments: object, **keywords: object) -> None:
    """For settings that only bear on speed."""


def _properties(device: int) -> dict[str, Any]:
    streams.check_device(device)
    return dict(card.properties())


def _set_attribute(function: Any, attribute: int, value: int) -> None:
    if attribute == MAX_DYNAMIC_SHARED:
        function.allow_dynamic_shared(value)


def _by_name(*members: Any) -> dict[str, Any]:
    return {member.__name__: member for member in members}


RUNTIME = {
    **{"is_hip": False, "CUDARuntimeError": streams.CUDARuntimeError},
    **{"getDevice": lambda: 0, "getDeviceCount": lambda: 1, "setDevice": streams.check_device},
    **dict.fromkeys(("runtimeGetVersion", "driverGetVersion"), lambda: VERSION),
    **{"getDeviceProperties": _properties, "deviceSynchronize": synchronize_all},
    "streamSynchronize": lambda stream: synchronize_all(),
    "memGetInfo": lambda: streams.Device().mem_info,
    "deviceGetAttribute": lambda name, device: card.attribute(name),
    **dict.fromkeys(("profilerStart", "profilerStop"), _nothing),
}
DRIVER = {
    "CUDADriverError": errors.CUDADriverError,
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": MAX_DYNAMIC_SHARED,
    **{"get_build_version": lambda: VERSION, "funcSetAttribute": _set_attribute},
    "occupancyMaxActiveBlocksPerMultiprocessor": lambda function, threads, nbytes: (
        card.resident_blocks(function.kernel, threads, nbytes)
    ),
}
MEMORY = {
    **_by_name(memory.BaseMemory, memory.Memory, memory.UnownedMemory, memory.MemoryPointer),
    **_by_name(memory.MemoryPool, memory.PinnedMemoryPool, memory.OutOfMemoryError),
    **_by_name(memory.alloc, memory.alloc_pinned_memory, memory.PinnedMemoryPointer),
    **{"MemoryAsyncPool": memory.MemoryPool, "ManagedMemory": memory.Memory},
    **dict.fromkeys(("malloc_managed", "malloc_async"), memory.alloc),
    **dict.fromkeys(("set_allocator", "set_pinned_memory_allocator"), _nothing),
    "get_allocator": lambda: memory.alloc,
    "using_allocator": lambda allocator=None: contextlib.nullcontext(),
}
STREAMS = {
    **_by_name(streams.Stream, streams.Event, streams.get_current_stream, streams.get_elapsed_time),
    "ExternalStream": streams.Stream.from_external,
}
DEVICE = {
    **{"Device": streams.Device, "get_device_id": lambda: 0},
    "get_compute_capability": lambda: streams.Device().compute_capability,
}
NVTX = dict.fromkeys(("Mark", "MarkC", "RangePush", "RangePushC", "RangePop"), _nothing)
OWN = {
    **MEMORY,
    **STREAMS,
    **DEVICE,
    **{"is_available": lambda: True, "get_local_runtime_version": lambda: VERSION},
}


def runtime_constant(name: str) -> str:
    """An attribute of the device stands for itself."""
    if not name.startswith("cudaDevAttr"):
        raise AttributeError(name)
    return name
