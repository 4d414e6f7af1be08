"""What is known of each of NVIDIA's architectures, for the emulator and for `build`.

The figures are from the CUDA programming guide's table of compute capabilities.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

WARP_SIZE = 32
# The emulator reports this many multiprocessors, whatever the card has. Grids that are sized by
# the device then have several blocks, and are still quick to run.
EMULATED_UNITS = 8
# TMA came with clusters. Some cards allow larger clusters than this, but none promises to.
FIRST_WITH_CLUSTERS, PORTABLE_CLUSTER_BLOCKS = 90, 8


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def capability_of(target: str) -> int:
    """90 for sm_90 or sm_90a. 0 for one that is not NVIDIA's."""
    found = re.match(r"sm_(\d+)", target)
    return int(found[1]) if found else 0


def in_three(extents: Sequence[int]) -> tuple[int, ...]:
    return (*map(int, extents), 1, 1, 1)[:3]


@dataclass(frozen=True)
class Architecture:
    # 86 for sm_86.
    capability: int
    # What one multiprocessor holds.
    warps: int
    blocks: int
    shared_kib: int
    # Set where it is emulated: a typical card's multiprocessors, and the PTX that clang writes.
    multiprocessors: int = 0
    ptx_version: int = 0

    registers: int = 65536
    # Registers are split among a multiprocessor's schedulers, and dealt to warps in steps.
    schedulers: int = 4
    register_step: int = 256
    max_block_size: int = 1024
    max_block: tuple[int, int, int] = (1024, 1024, 64)
    max_grid: tuple[int, int, int] = (2**31 - 1, 65535, 65535)
    # For more than this, a kernel must use dynamic shared memory, and opt in.
    static_shared_bytes: int = 48 * 1024
    # For all of a file's variables, and for all of a kernel's parameters from CUDA 12.1 on.
    constant_bytes: int = 64 * 1024
    parameter_bytes: int = 32764

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    @property
    def target(self) -> str:
        """With the instructions that only this architecture has."""
        return self.name + "a" * (self.capability >= 90)

    @property
    def is_emulated(self) -> bool:
        return bool(self.ptx_version)

    @property
    def reserved_shared_bytes(self) -> int:
        """What the driver keeps for each block."""
        return 1024 if self.capability >= 80 else 0

    @property
    def block_shared_bytes(self) -> int:
        """The most that one block can have."""
        return 1024 * self.shared_kib - self.reserved_shared_bytes

    def blocks_per_multiprocessor(self, threads: int, shared_bytes: int, registers: int = 1) -> int:
        """As NVIDIA's occupancy calculator gives it. `registers` are those of one thread."""
        warps = math.ceil(threads / WARP_SIZE)
        registers_per_warp = rounded_up(max(registers, 1) * WARP_SIZE, self.register_step)
        warps_per_scheduler = self.registers // self.schedulers // registers_per_warp
        shared_step = 128 if self.capability >= 80 else 256
        shared_taken = rounded_up(shared_bytes + self.reserved_shared_bytes, shared_step)
        return min(
            self.blocks,
            self.warps // warps,
            warps_per_scheduler * self.schedulers // warps,
            1024 * self.shared_kib // max(shared_taken, 1),
        )

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        """How many blocks a whole card runs at once."""
        return self.multiprocessors * self.blocks_per_multiprocessor(threads, shared_bytes)


_TABLE = (
    *(Architecture(old, warps=64, blocks=32, shared_kib=64) for old in (50, 53, 60, 62)),
    *(Architecture(old, warps=64, blocks=32, shared_kib=96) for old in (52, 61, 70, 72)),
    Architecture(75, warps=32, blocks=16, shared_kib=64),
    # An A100, and an A40.
    Architecture(80, warps=64, blocks=32, shared_kib=164, multiprocessors=108, ptx_version=78),
    Architecture(86, warps=48, blocks=16, shared_kib=100, multiprocessors=84, ptx_version=78),
    Architecture(87, warps=48, blocks=16, shared_kib=164),
    # An L40, an H100 and a B200.
    Architecture(89, warps=48, blocks=24, shared_kib=100, multiprocessors=142, ptx_version=84),
    Architecture(90, warps=64, blocks=32, shared_kib=228, multiprocessors=132, ptx_version=86),
    Architecture(100, warps=64, blocks=32, shared_kib=228, multiprocessors=148, ptx_version=86),
    Architecture(103, warps=64, blocks=32, shared_kib=228),
    Architecture(110, warps=48, blocks=24, shared_kib=228),
    Architecture(120, warps=48, blocks=24, shared_kib=100),
    Architecture(121, warps=48, blocks=24, shared_kib=100),
)
ARCHITECTURES = {architecture.capability: architecture for architecture in _TABLE}
DEFAULT_ARCHITECTURE = ARCHITECTURES[80]
EMULATED = {capability: each for capability, each in ARCHITECTURES.items() if each.is_emulated}


def first_emulated(targets: Iterable[str]) -> Architecture:
    """The earliest of these that is emulated, or else the default."""
    capabilities = EMULATED.keys() & set(map(capability_of, targets))
    return EMULATED[min(capabilities)] if capabilities else DEFAULT_ARCHITECTURE
