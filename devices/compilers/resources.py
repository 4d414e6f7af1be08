"""What a built kernel takes of a GPU, and how much of it then fits on one multiprocessor."""

import dataclasses
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gputool.spec.plan import Launch

WARP, SM_REGISTERS, SM_PARTITIONS = 32, 65536, 4
# A warp's registers and a block's shared memory are dealt in these steps.
REGISTER_STEP, SHARED_STEP = 256, 128


@dataclass(frozen=True)
class Multiprocessor:
    warps: int
    blocks: int
    shared_kib: int
    # What the driver keeps of that for each block.
    reserved: int = 1024

    @property
    def block_shared_bytes(self) -> int:
        return 1024 * self.shared_kib - self.reserved


# By compute capability, from NVIDIA's programming guide.
MULTIPROCESSORS = {
    **dict.fromkeys((50, 53, 60, 62), Multiprocessor(64, 32, 64, 0)),
    **dict.fromkeys((52, 61, 70, 72), Multiprocessor(64, 32, 96, 0)),
    75: Multiprocessor(32, 16, 64, 0),
    80: Multiprocessor(64, 32, 164),
    86: Multiprocessor(48, 16, 100),
    87: Multiprocessor(48, 16, 164),
    **dict.fromkeys((89, 120, 121), Multiprocessor(48, 24, 100)),
    **dict.fromkeys((90, 100, 103), Multiprocessor(64, 32, 228)),
    110: Multiprocessor(48, 24, 228),
}


@dataclass(frozen=True)
class Resources:
    # Of one thread.
    registers: int
    spill_bytes: int
    # Of one block.
    shared_bytes: int
    # The share of a multiprocessor's warps that can be resident.
    occupancy: float | None = None
    blocks_per_sm: int | None = None

    def __str__(self) -> str:
        occupancy = [] if self.occupancy is None else [f"{self.occupancy:.0%} occupancy"]
        sizes = f"{self.spill_bytes:,} B spilled, {self.shared_bytes:,} B shared"
        return ", ".join([f"{self.registers} registers", sizes, *occupancy])


@dataclass(frozen=True)
class Binary:
    code: bytes
    # The linker's name for each entry, and for the address of each variable.
    names: Mapping[str, str]
    # By the linker's name, without dynamic shared memory.
    resources: Mapping[str, Resources]
    # What the user should know of how it was built.
    remarks: Sequence[str] = field(default=())
    # The linker's names of the kernels that sync their grid.
    syncing: Collection[str] = field(default=())

    def at(self, launch: Launch, capability: int) -> Resources | None:
        own = self.resources.get(self.names[launch.entry])
        return own and launched(own, launch, capability)


def from_ptxas(log: str) -> dict[str, Resources]:
    found = {}
    for name, text in re.findall(r"(?s)Compiling entry function '(.+?)'(.*?Used [^\n]*)", log):
        registers, spills, shared = (
            max(map(int, re.findall(rf"(\d+) {what}", text)), default=0)
            for what in ("registers", "bytes spill stores", "bytes smem")
        )
        found[name] = Resources(registers, spills, shared)
    return found


def _rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def launched(own: Resources, launch: Launch, capability: int) -> Resources:
    """With its dynamic shared memory and, on NVIDIA's cards, its occupancy."""
    own = dataclasses.replace(own, shared_bytes=own.shared_bytes + launch.shared_memory)
    if (sm := MULTIPROCESSORS.get(capability)) is None:
        return own
    warps = math.ceil(math.prod(launch.block) / WARP)
    per_warp = _rounded_up(max(own.registers, 1) * WARP, REGISTER_STEP)
    step = SHARED_STEP if sm.reserved else 2 * SHARED_STEP
    blocks = min(
        sm.blocks,
        sm.warps // warps,
        SM_REGISTERS // SM_PARTITIONS // per_warp * SM_PARTITIONS // warps,
        1024 * sm.shared_kib // max(_rounded_up(own.shared_bytes + sm.reserved, step), 1),
    )
    occupancy = round(blocks * warps / sm.warps, 3)
    return dataclasses.replace(own, occupancy=occupancy, blocks_per_sm=blocks)


def most_of(launches: Iterable[Resources | None]) -> Resources | None:
    """The most that any takes, with the occupancy of the one that has the most registers."""
    if not (known := list(filter(None, launches))):
        return None
    return dataclasses.replace(
        max(known, key=lambda one: one.registers),
        spill_bytes=max(one.spill_bytes for one in known),
        shared_bytes=max(one.shared_bytes for one in known),
    )
