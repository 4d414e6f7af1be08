"""The one device that a program sees, and its properties."""

import functools
from typing import Any

from gputool.emulator.architectures import EMULATED_UNITS, WARP_SIZE, Architecture
from gputool.hosting.server.calls.allocations import release
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import CallFailed, Declined
from gputool.hosting.server.heap import DEVICE_BYTES
from gputool.hosting.server.process import Process

CUDA_VERSION = 12040
LEAST_PRIORITY, GREATEST_PRIORITY = 0, -5
# By the names of `cudaLimit`.
_LIMITS = {"StackSize": 1024, "PrintfFifoSize": 2**20, "MallocHeapSize": 2**23}
_ABILITIES = """deviceOverlap concurrentKernels streamPrioritiesSupported canMapHostMemory
    managedMemory unifiedAddressing concurrentManagedAccess hostRegisterSupported
    canUseHostPointerForRegisteredMem
    memoryPoolsSupported globalL1CacheSupported localL1CacheSupported computePreemptionSupported
    cooperativeLaunch"""
# Where an attribute's name is not its property's, apart from case. A number is an index.
_PROPERTIES: dict[str, tuple[str, int] | str] = {
    **{f"MaxBlockDim{axis}": ("maxThreadsDim", i) for i, axis in enumerate("XYZ")},
    **{f"MaxGridDim{axis}": ("maxGridSize", i) for i, axis in enumerate("XYZ")},
    **{
        f"MaxTexture{axes}D{side}": (f"maxTexture{axes}D", i)
        for axes in (2, 3)
        for i, side in enumerate(("Width", "Height", "Depth")[:axes])
    },
    "MaxTexture1DWidth": "maxTexture1D",
    "MaxTexture1DLinearWidth": "maxTexture1DLinear",
    "MaxSharedMemoryPerBlock": "sharedMemPerBlock",
    "MaxSharedMemoryPerBlockOptin": "sharedMemPerBlockOptin",
    "MaxSharedMemoryPerMultiprocessor": "sharedMemPerMultiprocessor",
    "ReservedSharedMemoryPerBlock": "reservedSharedMemPerBlock",
    "MaxRegistersPerBlock": "regsPerBlock",
    "MaxRegistersPerMultiprocessor": "regsPerMultiprocessor",
    "TotalConstantMemory": "totalConstMem",
    "MaxPitch": "memPitch",
    "GpuOverlap": "deviceOverlap",
    "GlobalMemoryBusWidth": "memoryBusWidth",
    "ComputeCapabilityMajor": "major",
    "ComputeCapabilityMinor": "minor",
    "MaxPersistingL2CacheSize": "persistingL2CacheMaxSize",
    "MaxAccessPolicyWindowSize": "accessPolicyMaxWindowSize",
}


@functools.cache
def properties_of(architecture: Architecture) -> dict[str, Any]:
    """Those that are left out are zero. The clocks and the caches are only plausible."""
    return {
        "name": f"gputool's emulator ({architecture.name})".encode(),
        "major": architecture.capability // 10,
        "minor": architecture.capability % 10,
        "clusterLaunch": int(architecture.capability >= 90),
        "multiProcessorCount": EMULATED_UNITS,
        "warpSize": WARP_SIZE,
        "totalGlobalMem": DEVICE_BYTES,
        "totalConstMem": architecture.constant_bytes,
        "sharedMemPerBlock": architecture.static_shared_bytes,
        "sharedMemPerBlockOptin": architecture.block_shared_bytes,
        "sharedMemPerMultiprocessor": 1024 * architecture.shared_kib,
        "reservedSharedMemPerBlock": architecture.reserved_shared_bytes,
        "regsPerBlock": architecture.registers,
        "regsPerMultiprocessor": architecture.registers,
        "maxThreadsPerBlock": architecture.max_block_size,
        "maxThreadsPerMultiProcessor": architecture.warps * WARP_SIZE,
        "maxBlocksPerMultiProcessor": architecture.blocks,
        "maxThreadsDim": architecture.max_block,
        "maxGridSize": architecture.max_grid,
        "memPitch": 2**31 - 1,
        "textureAlignment": 512,
        "texturePitchAlignment": 32,
        "surfaceAlignment": 512,
        "maxTexture1D": 2**17,
        "maxTexture1DLinear": 2**28,
        "maxTexture2D": (2**17, 2**16),
        "maxTexture2DLinear": (2**17, 65000, 2097120),
        "maxTexture3D": (2**14, 2**14, 2**14),
        "maxTextureCubemap": 2**15,
        "maxTexture1DLayered": (2**15, 2048),
        "maxTexture2DLayered": (2**15, 2**15, 2048),
        "maxSurface1D": 2**15,
        "maxSurface2D": (2**17, 2**16),
        "maxSurface3D": (2**14, 2**14, 2**14),
        "clockRate": 100_000,
        "memoryClockRate": 1_000_000,
        "memoryBusWidth": 256,
        "l2CacheSize": 2**20,
        "persistingL2CacheMaxSize": 2**19,
        "accessPolicyMaxWindowSize": 2**27,
        "asyncEngineCount": 2,
        "singleToDoublePrecisionPerfRatio": 2,
        **dict.fromkeys(_ABILITIES.split(), 1),
    }


def field_of(attribute: str) -> tuple[str, int | None]:
    """The property that has an attribute's value, in any case, and its index there."""
    name = attribute.removeprefix("cudaDevAttr")
    where = _PROPERTIES.get(name, name)
    return (where, None) if isinstance(where, str) else where


def check_device(device: int) -> None:
    if device:
        raise Declined("InvalidDevice", f"there is no device {device}, as the emulator has one")


@handles("cudaGetDeviceCount")
def count(process: Process, result: int) -> None:
    process.host.put(result, "int", 1)


@handles("cudaGetDevice", "cudaChooseDevice")
def current(process: Process, result: int, *wanted: int) -> None:
    process.host.put(result, "int", 0)


@handles("cudaSetDevice")
def choose(process: Process, device: int) -> None:
    check_device(device)


@handles("gputoolGetDeviceProperties")
def properties(process: Process, result: int, device: int) -> None:
    check_device(device)
    process.host.put(result, "struct cudaDeviceProp", properties_of(process.context.architecture))


@handles("cudaDeviceGetAttribute")
def attribute(process: Process, result: int, number: int, device: int) -> None:
    check_device(device)
    if (name := process.interface.name_of("cudaDeviceAttr", number)) is None:
        raise CallFailed("InvalidValue", f"there is no attribute {number}")
    field, index = field_of(name)
    values = {
        key.lower(): value for key, value in properties_of(process.context.architecture).items()
    }
    value = values.get(field.lower(), 0)
    process.host.put(result, "int", value if index is None else value[index])


@handles("cudaDeviceGetPCIBusId")
def bus(process: Process, result: int, room: int, device: int) -> None:
    check_device(device)
    process.host.write(result, b"0000:00:00.0"[: max(room - 1, 0)] + b"\0")


@handles("cudaDriverGetVersion", "cudaRuntimeGetVersion")
def version(process: Process, result: int) -> None:
    process.host.put(result, "int", CUDA_VERSION)


@handles("cudaSetDeviceFlags")
def set_flags(process: Process, flags: int) -> None:
    process.kept["device flags"] = flags


@handles("cudaGetDeviceFlags")
def get_flags(process: Process, result: int) -> None:
    process.host.put(result, "unsigned", process.kept.get("device flags", 0))


@handles("cudaDeviceSetLimit")
def set_limit(process: Process, limit: int, value: int) -> None:
    process.kept["limit", limit] = value


@handles("cudaDeviceGetLimit")
def get_limit(process: Process, result: int, limit: int) -> None:
    name = (process.interface.name_of("cudaLimit", limit) or "").removeprefix("cudaLimit")
    process.host.put_word(result, process.kept.get(("limit", limit), _LIMITS.get(name, 0)))


@handles("cudaDeviceSetCacheConfig")
def set_cache_preference(process: Process, preference: int) -> None:
    process.kept["cache"] = preference


@handles("cudaDeviceGetCacheConfig")
def cache_preference(process: Process, result: int) -> None:
    process.host.put(result, "int", process.kept.get("cache", 0))


@handles("cudaDeviceGetSharedMemConfig")
def bank_size(process: Process, result: int) -> None:
    process.host.put(result, "int", process.interface.number("cudaSharedMemBankSizeFourByte"))


@handles("cudaDeviceSetSharedMemConfig", "cudaCtxResetPersistingL2Cache")
@handles("cudaProfilerStart", "cudaProfilerStop")
def hint(process: Process, *values: int) -> None:
    """They change a card's speed, or what a profiler records, and no result."""


@handles("cudaDeviceGetStreamPriorityRange")
def priorities(process: Process, least: int, greatest: int) -> None:
    for result, value in ((least, LEAST_PRIORITY), (greatest, GREATEST_PRIORITY)):
        if result:
            process.host.put(result, "int", value)


@handles("cudaDeviceCanAccessPeer")
def can_access_peer(process: Process, result: int, device: int, peer: int) -> None:
    check_device(device or peer)
    process.host.put(result, "int", 0)


@handles("cudaDeviceEnablePeerAccess", "cudaDeviceDisablePeerAccess", "cudaDeviceGetP2PAttribute")
def use_peer(process: Process, *arguments: int) -> None:
    raise Declined("InvalidDevice", "the emulator has one device, and so no peer")


@handles("cudaDeviceSynchronize", "cudaThreadSynchronize")
def synchronize(process: Process) -> None:
    process.check_no_capture()
    process.timeline.wait_for_all()


@handles("cudaDeviceReset", "cudaThreadExit")
def reset(process: Process) -> None:
    process.timeline.wait_for_all()
    for buffer in process.heap.live:
        release(process, buffer)
    process.destroy_all()
    process.modules.reset_variables()
    process.launches.failure = None
    process.errors.last.clear()
