"""Refuses what a card's assembler or its driver would."""

import math
from collections.abc import Sequence

from gputool.emulator.architectures import FIRST_WITH_CLUSTERS, Architecture, in_three
from gputool.emulator.engine.abi import Layout
from gputool.emulator.errors import BadLaunch, BadSource, Unsupported
from gputool.emulator.kernel import Kernel
from gputool.emulator.ptx.syntax import Variable


def _in_kib(nbytes: int) -> str:
    return f"{nbytes / 1024:.4g} KiB"


def check_module(
    capability: int, variables: Sequence[Variable], architecture: Architecture
) -> None:
    if capability > architecture.capability:
        raise BadSource(f"error: PTX for sm_{capability} does not run on {architecture.name}")
    constants = (variable for variable in variables if variable.space == "const")
    if (nbytes := sum(variable.nbytes for variable in constants)) > architecture.constant_bytes:
        raise BadSource(
            f"error: the file has {_in_kib(nbytes)} of __constant__ variables, and a card allows "
            f"{_in_kib(architecture.constant_bytes)}. Move some to global memory."
        )


def check_kernel(kernel: Kernel) -> None:
    limit = kernel.globals.architecture.parameter_bytes
    if kernel.parameter_bytes > limit:
        raise BadSource(
            f"error: the kernel's parameters take {kernel.parameter_bytes:,} bytes, and a card "
            f"allows {limit:,}. Pass a pointer in place of the largest."
        )


def check_cluster(kernel: Kernel, grid: Sequence[int], cluster: Sequence[int]) -> None:
    """`cluster` is what the launch asks for, if anything."""
    architecture = kernel.globals.architecture
    asked, declared = in_three(cluster), in_three(kernel.cluster)
    if cluster and kernel.cluster and asked != declared:
        raise BadLaunch(f"the kernel is built for clusters of {declared}, and not of {asked}")
    shape = asked if cluster else declared
    if math.prod(shape) > 1 and architecture.capability < FIRST_WITH_CLUSTERS:
        raise BadLaunch(f"{architecture.name} has no clusters. They need sm_90")
    if not 1 <= math.prod(shape) <= Layout.LARGEST_CLUSTER:
        raise BadLaunch(f"cluster {shape} must have from 1 to {Layout.LARGEST_CLUSTER} blocks")
    if any(blocks % each for blocks, each in zip(in_three(grid), shape, strict=True)):
        raise BadLaunch(f"grid {tuple(grid)} is not a whole number of clusters of {shape}")


def check_launch(
    kernel: Kernel, grid: Sequence[int], block: Sequence[int], dynamic_shared_bytes: int
) -> None:
    architecture = kernel.globals.architecture
    if (threads := math.prod(block)) > kernel.max_block:
        raise BadLaunch(f"a block of {threads} is past the limit of {kernel.max_block}")
    for what, extents, limits in (
        ("block", block, architecture.max_block),
        ("grid", grid, architecture.max_grid),
    ):
        if min(extents) < 1:
            raise BadLaunch(f"{what} {tuple(extents)} is empty")
        if any(extent > limit for extent, limit in zip(extents, limits, strict=False)):
            raise BadLaunch(f"{what} {tuple(extents)} is past the limit of {limits}")
    static = kernel.shared.static_bytes
    for needed, limit in (
        (static, architecture.static_shared_bytes),
        (static + dynamic_shared_bytes, architecture.block_shared_bytes),
    ):
        if needed > limit:
            raise BadLaunch(
                f"{_in_kib(needed)} of shared memory is past the limit of {_in_kib(limit)}"
            )
    shared = kernel.shared
    if shared.is_flat and shared.dynamic_address + dynamic_shared_bytes > shared.tiles_start:
        raise Unsupported("so many static tiles beside so much dynamic shared memory")


def check_arguments(kernel: Kernel, arguments: Sequence[int | bytes]) -> None:
    if len(arguments) != len(kernel.parameters):
        raise BadLaunch(f"it takes {len(kernel.parameters)} arguments, and got {len(arguments)}")
