"""A program's kernels, each with its two builds, and what a launch of one is given."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gputool.emulator.architectures import PORTABLE_CLUSTER_BLOCKS
from gputool.emulator.context import Context
from gputool.emulator.errors import BadLaunch, TooLarge
from gputool.emulator.launching import Launcher
from gputool.emulator.limits import check_cluster, check_launch
from gputool.hosting.report import KernelSummary
from gputool.hosting.server.failures import CallFailed, require
from gputool.hosting.server.modules import Modules, Symbol
from gputool.hosting.server.reporter import Account
from gputool.hosting.server.stacks import Stacks
from gputool.hosting.server.timeline import Call

Extents = tuple[int, ...]
# A pointer that has strayed further from an argument is not taken to be that argument.
FARTHEST_STRAY = 2**32
_SYSTEM_SCOPE = re.compile(r"membar\.sys|\.sys[. ]")


class ProgramKernel:
    """One with a single build, as Triton's have."""

    def __init__(self, name: str, first: Launcher) -> None:
        self.name, self.summary = name, KernelSummary(name)
        self.first, self.launchers, self.built = first, [first], first.kernel
        self.syncs_grid = self.signals_to_host = False
        self.is_the_users = True
        limit = self.built.globals.architecture.static_shared_bytes
        self.most_dynamic_bytes = max(limit - self.built.shared.static_bytes, 0)
        # For each launch that changed nothing, the heap's count of changes then.
        self.idle: dict[object, int] = {}
        self.accepted: object = None
        # As cudaFuncSetAttribute has set them.
        self.required_cluster: Extents = ()
        self.most_cluster_blocks = PORTABLE_CLUSTER_BLOCKS
        # For a language with other words than CUDA's: those, for its findings.
        self.wording: Mapping[str, str] = {}

    @functools.cached_property
    def optimised(self) -> Launcher:
        return self.first

    @functools.cached_property
    def struct_copies(self) -> set[str]:
        return set()

    @functools.cached_property
    def parameter_names(self) -> list[str]:
        return []

    def in_its_words(self, text: str) -> str:
        for cudas, own in self.wording.items():
            text = text.replace(cudas, own)
        return text

    @property
    def forgets_reads(self) -> bool:
        """With fences or the like, a write erases the engine's record of the reads before it."""
        return any(launcher.state.orders_partly for launcher in self.launchers)

    def check(
        self,
        grid: Extents,
        block: Extents,
        shared_bytes: int,
        is_cooperative: bool,
        cluster: Extents = (),
    ) -> None:
        """Raises CallFailed where a card would refuse the launch."""
        if self.accepted == (asked := (grid, block, shared_bytes, is_cooperative, cluster)):
            return
        architecture = self.built.globals.architecture
        try:
            check_launch(self.built, grid, block, 0)
        except BadLaunch as error:
            is_bound = self.built.max_block < math.prod(block) <= architecture.max_block_size
            cause = ", which its __launch_bounds__ set" if is_bound else ""
            raise CallFailed(
                "InvalidValue" if is_bound else "InvalidConfiguration", f"{error}{cause}"
            ) from None
        require(
            shared_bytes <= self.most_dynamic_bytes,
            f"it asks for {shared_bytes:,} bytes of dynamic shared memory, and may have "
            f"{self.most_dynamic_bytes:,}. For more, first call cudaFuncSetAttribute with "
            "cudaFuncAttributeMaxDynamicSharedMemorySize",
        )
        self._check_cluster(grid, cluster)
        if is_cooperative:
            room = architecture.resident_blocks(
                math.prod(block), self.built.shared.static_bytes + shared_bytes
            )
            reason = (
                f"a card holds {room:,} of its {math.prod(grid):,} blocks at once, and a "
                "cooperative launch needs all"
            )
            require(math.prod(grid) <= room, reason, "CooperativeLaunchTooLarge")
        self.accepted = asked

    def _check_cluster(self, grid: Extents, cluster: Extents) -> None:
        try:
            check_cluster(self.built, grid, cluster)
        except BadLaunch as error:
            raise CallFailed("InvalidClusterSize", str(error)) from None
        require(
            (blocks := math.prod(cluster or self.built.cluster)) <= self.most_cluster_blocks,
            f"its clusters have {blocks} blocks. For over {PORTABLE_CLUSTER_BLOCKS}, first call "
            "cudaFuncSetAttribute with cudaFuncAttributeNonPortableClusterSizeAllowed",
            "InvalidClusterSize",
        )


class CudaKernel(ProgramKernel):
    """It first runs unoptimised, as an optimiser can hide a race or a misaligned access."""

    def __init__(self, symbol: Symbol, modules: Modules, context: Context) -> None:
        self.symbol, self.code = symbol, modules.code_of(symbol)
        self._modules, self._context = modules, context
        try:
            built = modules.build(symbol, is_optimised=False)
        except TooLarge:
            built = modules.build(symbol, is_optimised=True)
        super().__init__(symbol.short_name, context.launcher(built))
        self.is_the_users = symbol.is_the_users
        # Numba's parameters are the words of its arrays, so it has a recorder of its own.
        self.is_described_by_its_types = True
        reached = self.code.reached_from(symbol.name)
        self.syncs_grid = "__grid_arrivals" in reached
        self.signals_to_host = bool(_SYSTEM_SCOPE.search(reached))

    @functools.cached_property
    def optimised(self) -> Launcher:
        if self.built.is_optimised:
            return self.first
        built = self._modules.build(self.symbol, is_optimised=True, sites=self.built.sites)
        self.launchers.append(self._context.launcher(built))
        return self.launchers[-1]

    @functools.cached_property
    def struct_copies(self) -> set[str]:
        return {line for image in self.symbol.unit.images for line in image.struct_copies}

    @functools.cached_property
    def parameter_names(self) -> list[str]:
        return self.code.parameter_names(self.symbol.name)


class Launch(NamedTuple):
    call: Call
    kernel: ProgramKernel
    grid: Extents
    block: Extents
    shared_bytes: int
    # As the kernel has `packed` them.
    arguments: bytes
    is_cooperative: bool = False
    # Empty for the kernel's own shape.
    cluster: Extents = ()
    # Whether it may start before the launch before it has ended.
    overlaps: bool = False

    def in_account(self, account: Account, stacks: Stacks) -> Account:
        site = stacks.site(self.call.stack)
        return account.saying(f"{self.kernel.name}{self.geometry} was launched at {site}", site)

    @property
    def geometry(self) -> str:
        extents = (without_ones(self.grid), without_ones(self.block))
        if self.kernel.first.state.runs_tiles:
            return f"[{extents[0]}]"
        parts = [str(each[0]) if len(each) == 1 else str(each) for each in extents]
        listed = ", ".join(parts + [str(self.shared_bytes)] * bool(self.shared_bytes))
        return self.kernel.in_its_words(f"<<<{listed}>>>")

    @property
    def values(self) -> list[bytes]:
        return [
            self.arguments[start : start + nbytes]
            for start, nbytes, _ in self.kernel.built.parameters
        ]

    def _pointers(self) -> Iterator[tuple[str, int]]:
        for name, value in zip(self.kernel.parameter_names, self.values, strict=False):
            if len(value) == 8 and name.isidentifier():
                yield name, int.from_bytes(value, "little")

    def parameter_at(self, address: int) -> str | None:
        return next((name for name, value in self._pointers() if value == address), None)

    def parameter_near(self, address: int) -> str | None:
        near = [
            (address - value, name)
            for name, value in self._pointers()
            if 0 <= address - value < FARTHEST_STRAY
        ]
        return min(near)[1] if near else None


def without_ones(extents: Extents) -> Extents:
    return without_ones(extents[:-1]) if len(extents) > 1 and extents[-1] == 1 else extents
