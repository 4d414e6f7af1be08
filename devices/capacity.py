"""Checks a plan against a device before anything is allocated or launched."""

import math
from collections.abc import Iterable, Sequence

from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.emulator.architectures import PORTABLE_CLUSTER_BLOCKS
from gputool.spec.dtypes import Element, rows_of
from gputool.spec.plan import Array, Launch, Plan

# Left for guards, the runtime and other programs.
USABLE_SHARE_OF_MEMORY, ALLOCATION_MARGIN = 0.9, 2**20


def format_bytes(count: float) -> str:
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = min(int(math.log2(max(count, 1)) // 10), len(units) - 1)
    return f"{count / 1024**power:.4g} {units[power]}"


def check_types(dtypes: Iterable[Element], device: DeviceInfo) -> None:
    for row in (row for dtype in dtypes for row in rows_of(dtype)):
        if row.needs and not getattr(device, row.needs):
            raise device.lacks(row.name)


def idle_pool_bytes(device: DeviceInfo) -> int:
    """How much a pool may hold unused when it has to grow. A CPU's is the caller's own memory."""
    return max(2**27, device.memory_bytes // 16 if device.kind == "gpu" else 0)


def storage_obstacle(arrays: Sequence[Array], device: DeviceInfo) -> str | None:
    """Why the device cannot hold these arrays, if it cannot."""
    for array in arrays:
        if array.nbytes > device.max_allocation_bytes - ALLOCATION_MARGIN:
            return (
                f"the array {array.name} needs {format_bytes(array.nbytes)} of memory, and "
                f"{device.id} allows {format_bytes(device.max_allocation_bytes)} for one"
            )
    total = sum(array.nbytes for array in arrays)
    if total > USABLE_SHARE_OF_MEMORY * device.memory_bytes:
        return (
            f"the arrays need {format_bytes(total)} of memory, and {device.id} has "
            f"{format_bytes(device.memory_bytes)}"
        )
    return None


def check_plan(plan: Plan, device: DeviceInfo) -> None:
    check_types((formal.dtype for _, formals in plan.program.entries for formal in formals), device)
    _check_clusters(plan)
    if obstacle := storage_obstacle(plan.arrays, device):
        raise KernelFault(Status.PAST_CAPACITY, obstacle)
    for launch in plan.launches:
        check_block(launch, device)
        check_grid(launch, device)
        items = max(groups * size for groups, size in zip(launch.grid, launch.block, strict=True))
        if items > (device.max_grid_items or items):
            problem = f"{items:,} work-items along an axis are past the limit of "
            raise KernelFault(Status.PAST_CAPACITY, f"{problem}{device.max_grid_items:,}")


def _check_clusters(plan: Plan) -> None:
    blocks = max((math.prod(launch.cluster) for launch in plan.launches), default=1)
    if blocks > PORTABLE_CLUSTER_BLOCKS:
        problem = f"a cluster of {blocks} blocks is past the limit of {PORTABLE_CLUSTER_BLOCKS}"
        raise KernelFault(Status.PAST_CAPACITY, problem)


def check_block(launch: Launch, device: DeviceInfo) -> None:
    check_resources(launch, 0, device.shared_bytes, device.max_block_size)
    _check_extents("block", launch.block, device.max_block)


def check_grid(launch: Launch, device: DeviceInfo) -> None:
    _check_extents("grid", launch.grid, device.max_grid)


def _check_extents(what: str, extents: Sequence[int], limits: Sequence[int]) -> None:
    if any(extent > limit for extent, limit in zip(extents, limits, strict=False)):
        raise KernelFault(Status.PAST_CAPACITY, f"{what} {extents} is past the limit of {limits}")


def check_resources(launch: Launch, static_shared: int, max_shared: int, max_block: int) -> None:
    if (items := math.prod(launch.block)) > max_block:
        raise KernelFault(
            Status.PAST_CAPACITY, f"a block of {items} is past the limit of {max_block}"
        )
    local = sum(nbytes for _, nbytes in launch.local_arrays)
    if (shared := static_shared + launch.shared_memory + local) > max_shared:
        needed, limit = format_bytes(shared), format_bytes(max_shared)
        raise KernelFault(
            Status.PAST_CAPACITY, f"{needed} of shared memory is past the limit of {limit}"
        )
