"""What a built kernel takes of a GPU, and how much of it then fits on one multiprocessor."""

import dataclasses
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gputool.emulator.architectures import ARCHITECTURES, WARP_SIZE
from gputool.spec.plan import Launch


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
        static = self.resources.get(self.names[launch.entry])
        return static and launched(static, launch, capability)


def from_ptxas(log: str) -> dict[str, Resources]:
    found = {}
    for name, text in re.findall(r"(?s)Compiling entry function '(.+?)'(.*?Used [^\n]*)", log):
        registers, spills, shared = (
            max(map(int, re.findall(rf"(\d+) {what}", text)), default=0)
            for what in ("registers", "bytes spill stores", "bytes smem")
        )
        found[name] = Resources(registers, spills, shared)
    return found


def launched(static: Resources, launch: Launch, capability: int) -> Resources:
    """With its dynamic shared memory and, on NVIDIA's cards, its occupancy."""
    taken = dataclasses.replace(static, shared_bytes=static.shared_bytes + launch.shared_memory)
    if (architecture := ARCHITECTURES.get(capability)) is None:
        return taken
    threads = math.prod(launch.block)
    blocks = architecture.blocks_per_multiprocessor(threads, taken.shared_bytes, taken.registers)
    occupancy = round(blocks * math.ceil(threads / WARP_SIZE) / architecture.warps, 3)
    return dataclasses.replace(taken, occupancy=occupancy, blocks_per_sm=blocks)


def most_of(launches: Iterable[Resources | None]) -> Resources | None:
    """The most that any takes, with the occupancy of the one that has the most registers."""
    if not (known := list(filter(None, launches))):
        return None
    return dataclasses.replace(
        max(known, key=lambda taken: taken.registers),
        spill_bytes=max(taken.spill_bytes for taken in known),
        shared_bytes=max(taken.shared_bytes for taken in known),
    )
