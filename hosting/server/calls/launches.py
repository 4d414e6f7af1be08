"""Launches, and what can be asked of a kernel."""

import functools
import math
import struct
from typing import Any

import numpy as np

from gputool.emulator.architectures import EMULATED_UNITS, PORTABLE_CLUSTER_BLOCKS
from gputool.emulator.engine.abi import Layout
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.connection import Request
from gputool.hosting.server.failures import require
from gputool.hosting.server.graphs import Work
from gputool.hosting.server.kernels import Extents, Launch, ProgramKernel
from gputool.hosting.server.process import Process

# The kernel, grid, block, shared memory and stream, and the arguments unless they follow.
_LAUNCH = struct.Struct("<Q6I3Q")
# The emulator does not know how many a card's compiler would use.
REGISTERS = 32
_CLUSTER_WIDTH = "cudaFuncAttributeRequiredClusterWidth"


def _gathered(process: Process, kernel: ProgramKernel, pointers: int) -> bytes:
    parameters = kernel.built.parameters
    addresses = process.host.words(pointers, len(parameters))
    pairs = zip(addresses, parameters, strict=True)
    return kernel.built.packed([process.host.read(at, each.nbytes).tobytes() for at, each in pairs])


def _launching(process: Process, launch: Launch) -> Work:
    process.kernel = launch.kernel.name
    if translate := process.launches.translate:
        launch = launch._replace(arguments=translate(launch.arguments))
    if launch.kernel.required_cluster and not launch.cluster:
        launch = launch._replace(cluster=launch.kernel.required_cluster)
    launch.kernel.check(*launch[2:5], launch.is_cooperative, launch.cluster)
    return Work("Kernel", functools.partial(process.launches.run, launch))


def launching(
    process: Process,
    address: int,
    grid: Extents,
    block: Extents,
    shared: int,
    pointers: int,
    **attributes: Any,
) -> Work:
    kernel = process.launches.kernel_at(address)
    arguments = _gathered(process, kernel, pointers)
    return _launching(
        process, Launch(process.call, kernel, grid, block, shared, arguments, **attributes)
    )


def launch(process: Process, content: bytes) -> None:
    """For <<<...>>> and cudaLaunchKernel."""
    fields = _LAUNCH.unpack_from(content)
    address, (shared, stream, pointers) = fields[0], fields[7:]
    kernel, arguments = process.launches.kernel_at(address), content[_LAUNCH.size :]
    if pointers:
        arguments = _gathered(process, kernel, pointers)
        layout = np.array([parameter[:2] for parameter in kernel.built.parameters], np.uint32)
        process.connection.tell_with(Request.LAYOUT, address, layout.tobytes())
    require(len(arguments) == kernel.built.argument_bytes, "the pointer to its arguments is null")
    work = _launching(
        process, Launch(process.call, kernel, fields[1:4], fields[4:7], shared, arguments)
    )
    process.submit(process.stream(stream), work)


@handles("cudaLaunchCooperativeKernel")
def launch_cooperatively(
    process: Process,
    address: int,
    grid: Extents,
    block: Extents,
    pointers: int,
    shared: int,
    stream: int,
) -> None:
    process.submit(
        process.stream(stream),
        launching(process, address, grid, block, shared, pointers, is_cooperative=True),
    )


def extents_of(dim3: Any) -> Extents:
    return dim3.x, dim3.y, dim3.z


def _attributes_of(process: Process, how: Any) -> dict[str, Any]:
    """Those that matter here, by their names in `Launch`."""
    host, found = process.host, dict[str, Any]()
    for attribute in host.get(host.number(how.attrs), "cudaLaunchAttribute", how.numAttrs):
        match process.interface.name_of("cudaLaunchAttributeID", attribute.id):
            case "cudaLaunchAttributeClusterDimension":
                found["cluster"] = extents_of(attribute.val.clusterDim)
            case "cudaLaunchAttributeCooperative":
                found["is_cooperative"] = bool(attribute.val.cooperative)
            case "cudaLaunchAttributeProgrammaticStreamSerialization":
                is_able = process.context.architecture.capability >= 90
                is_allowed = attribute.val.programmaticStreamSerializationAllowed
                found["overlaps"] = is_able and bool(is_allowed)
    return found


@handles("cudaLaunchKernelExC")
def launch_with_attributes(
    process: Process, configuration: int, address: int, pointers: int
) -> None:
    owner = process.host.get(configuration, "cudaLaunchConfig_t")
    how = owner[0]
    geometry = (extents_of(how.gridDim), extents_of(how.blockDim), how.dynamicSmemBytes)
    work = launching(process, address, *geometry, pointers, **_attributes_of(process, how))
    process.submit(process.stream(process.host.number(how.stream)), work)


@handles("cudaFuncGetAttributes")
def attributes(process: Process, result: int, address: int) -> None:
    kernel = process.launches.kernel_at(address)
    assert kernel.symbol.image
    fields = {
        "sharedSizeBytes": kernel.built.shared.static_bytes,
        "maxThreadsPerBlock": kernel.built.max_block,
        "maxDynamicSharedSizeBytes": kernel.most_dynamic_bytes,
        "numRegs": REGISTERS,
        "ptxVersion": kernel.symbol.image.compiled_for,
        "binaryVersion": process.context.architecture.capability,
        "preferredShmemCarveout": -1,
        "nonPortableClusterSizeAllowed": int(kernel.most_cluster_blocks > PORTABLE_CLUSTER_BLOCKS),
    }
    cluster = kernel.required_cluster or kernel.built.cluster
    for axis, blocks in zip(("Width", "Height", "Depth"), cluster, strict=False):
        fields[f"requiredCluster{axis}"] = blocks
    process.host.put(result, "struct cudaFuncAttributes", fields)


@handles("cudaFuncSetAttribute")
def set_attribute(process: Process, address: int, attribute: int, value: int) -> None:
    process.modules.kernel_at(address)
    if attribute == process.interface.number("cudaFuncAttributeMaxDynamicSharedMemorySize"):
        kernel, architecture = process.launches.kernel_at(address), process.context.architecture
        most = architecture.block_shared_bytes - kernel.built.shared.static_bytes
        require(
            0 <= value <= most,
            f"{kernel.name} can have {most:,} bytes of dynamic shared memory on "
            f"{architecture.name}, not {value:,}",
        )
        kernel.most_dynamic_bytes, kernel.accepted = value, None
    elif attribute == process.interface.number("cudaFuncAttributeNonPortableClusterSizeAllowed"):
        kernel = process.launches.kernel_at(address)
        kernel.most_cluster_blocks = Layout.LARGEST_CLUSTER if value else PORTABLE_CLUSTER_BLOCKS
        kernel.accepted = None
    elif 0 <= (axis := attribute - process.interface.number(_CLUSTER_WIDTH)) < 3:
        kernel = process.launches.kernel_at(address)
        cluster = kernel.required_cluster or (1, 1, 1)
        kernel.required_cluster = (*cluster[:axis], value, *cluster[axis + 1 :])


@handles("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig")
def set_preference(process: Process, address: int, preference: int) -> None:
    process.modules.kernel_at(address)


def _resident(process: Process, kernel: ProgramKernel, threads: int, shared: int) -> int:
    require(threads > 0, "the block is empty")
    if threads > kernel.built.max_block or shared > kernel.most_dynamic_bytes:
        return 0
    nbytes = kernel.built.shared.static_bytes + shared
    return process.context.architecture.blocks_per_multiprocessor(threads, nbytes, REGISTERS)


@handles("cudaOccupancyMaxActiveBlocksPerMultiprocessor")
def occupancy(process: Process, result: int, address: int, threads: int, shared: int) -> None:
    process.host.put(
        result, "int", _resident(process, process.launches.kernel_at(address), threads, shared)
    )


@handles("cudaOccupancyAvailableDynamicSMemPerBlock")
def available_shared(
    process: Process, result: int, address: int, blocks: int, threads: int
) -> None:
    kernel = process.launches.kernel_at(address)
    sizes = range(kernel.most_dynamic_bytes // 128 * 128, 0, -128)
    process.host.put_word(
        result, next((n for n in sizes if _resident(process, kernel, threads, n) >= blocks), 0)
    )


@handles("cudaOccupancyMaxActiveClusters")
def active_clusters(process: Process, result: int, address: int, configuration: int) -> None:
    kernel = process.launches.kernel_at(address)
    owner = process.host.get(configuration, "cudaLaunchConfig_t")
    how = owner[0]
    cluster = _attributes_of(process, how).get("cluster") or kernel.built.cluster
    blocks = _resident(process, kernel, math.prod(extents_of(how.blockDim)), how.dynamicSmemBytes)
    process.host.put(result, "int", blocks * EMULATED_UNITS // max(math.prod(cluster), 1))


@handles("cudaOccupancyMaxPotentialClusterSize")
def largest_cluster(process: Process, result: int, address: int, configuration: int) -> None:
    process.host.put(result, "int", process.launches.kernel_at(address).most_cluster_blocks)
