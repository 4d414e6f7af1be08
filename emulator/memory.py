"""Global memory: allocations, each with its shadow memory and an address that stays."""

import ctypes
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Layout, Origin, Role
from gputool.emulator.errors import BadAddress
from gputool.emulator.ptx.addresses import global_address, split

Bytes = NDArray[np.uint8]
MAX_ALLOCATIONS = 2 ** (64 - Layout.WINDOW_BITS) - Layout.FIRST_GLOBAL_WINDOW


@dataclass(eq=False)
class Allocation:
    name: str
    data: Bytes
    # For messages, and for how finely it is watched.
    itemsize: int = 1
    role: Role = Role.SCRATCH
    starts_unwritten: bool = False
    # The alignment that it is promised on a card, or 0 if that is enough for any access.
    alignment: int = 0
    # Its start lies so many bytes past its address, as that of a view may.
    shift: int = 0
    # Otherwise only its bounds are checked, and it takes no shadow memory.
    is_watched: bool = True

    def __post_init__(self) -> None:
        self.is_watched &= self.role is not Role.READ_ONLY
        largest_dividing_power = self.itemsize & -self.itemsize
        self.granule_bits = min(largest_dividing_power, 4).bit_length() - 1
        granules = (self.data.size >> self.granule_bits) + 1 if self.is_watched else 0
        self.origins = np.zeros(granules, np.uint8)
        if self.starts_unwritten:
            self.origins.fill(Origin.UNWRITTEN)
        self.forget_accesses()

    def forget_accesses(self) -> None:
        # Pages that stay untouched take no memory, and most of the groups' do.
        self._written = np.zeros(self.origins.size, np.uint64)
        self._groups: list[NDArray[np.uint64]] = []

    def prepare(self, granule_bits: int, groups: int) -> bool:
        """Makes the shadow memory fit for a launch. False if it was already."""
        if not self.is_watched or (
            granule_bits >= self.granule_bits and groups <= len(self._groups)
        ):
            return False
        if granule_bits < self.granule_bits:
            self.origins = np.repeat(self.origins, 1 << self.granule_bits - granule_bits)
            self.granule_bits = granule_bits
            self.forget_accesses()
        while len(self._groups) < groups:
            self._groups.append(np.zeros(Layout.PLANES * self.origins.size, np.uint64))
        return True

    def region(self) -> abi.Region:
        region = abi.Region(self.data.ctypes.data, self.data.size, role=self.role)
        region.start, region.alignment = self.shift, self.alignment
        if self.is_watched:
            region.granule_bits, region.granules = self.granule_bits, self.origins.size
            region.origins, region.written = self.origins.ctypes.data, self._written.ctypes.data
            for i, group in enumerate(self._groups):
                region.groups[i] = group.ctypes.data
        return region

    def origins_of(self, offset: int, nbytes: int) -> Bytes:
        """One for each byte."""
        if not self.origins.size:
            return np.zeros(nbytes, np.uint8)
        granule = 1 << self.granule_bits
        whole = self.origins[offset // granule : (offset + nbytes) // granule + 1]
        return np.repeat(whole, granule)[offset % granule :][:nbytes]

    def write(self, offset: int, data: Bytes, origins: Bytes | None = None) -> None:
        """With no `origins`, the bytes count as written. A granule is unwritten only as a whole."""
        self.data[offset : offset + data.size] = data
        if not (self.origins.size and data.size):
            return
        granule = 1 << self.granule_bits
        first, last = offset // granule, (offset + data.size - 1) // granule
        if origins is None:
            self.origins[first : last + 1] = Origin.CLEAN
            return
        by_byte = np.repeat(self.origins[first : last + 1], granule)
        by_byte[offset % granule :][: data.size] = origins
        self.origins[first : last + 1] = by_byte.reshape(-1, granule).min(axis=1)


class AddressSpace:
    """Each allocation has a window of its own. No address is ever given out twice."""

    def __init__(self) -> None:
        self._allocations: dict[int, Allocation] = {}
        # For each window, the name of what it holds or last held.
        self._names: list[str] = []
        # The engine's view of the windows. A launch takes it as it is.
        self.regions = (abi.Region * 64)()

    def __len__(self) -> int:
        return len(self._names)

    def reserve(self) -> int:
        """An address at which nothing lies yet."""
        if len(self) == MAX_ALLOCATIONS:
            raise MemoryError(f"the emulator has addresses for {MAX_ALLOCATIONS:,} allocations")
        if len(self) == len(self.regions):
            larger = (abi.Region * (2 * len(self)))()
            ctypes.memmove(larger, self.regions, ctypes.sizeof(self.regions))
            self.regions = larger
        self._names.append("")
        return global_address(len(self) - 1)

    def _index_of(self, address: int) -> int | None:
        window, index, _ = split(address)
        return index if window == Layout.FIRST_GLOBAL_WINDOW and index < len(self) else None

    def map(self, address: int, allocation: Allocation) -> None:
        """Puts it at a reserved address, in place of whatever is there."""
        index = self._index_of(address)
        if index is None or address != global_address(index):
            raise BadAddress(f"{address:#x} was not reserved")
        self._allocations[index], self._names[index] = allocation, allocation.name
        self.regions[index] = allocation.region()

    def unmap(self, address: int) -> None:
        index = self._index_of(address)
        if index is None or index not in self._allocations or address != global_address(index):
            raise BadAddress(f"{address:#x} is not the start of an allocation")
        self.regions[index] = abi.Region()
        del self._allocations[index]

    def holder_of(self, address: int) -> Allocation | None:
        """The allocation that an address lies in, or has strayed from."""
        index = self._index_of(address)
        return None if index is None else self._allocations.get(index)

    def name_at(self, address: int) -> str:
        """Also of an allocation that has been freed. Empty where there never was one."""
        index = self._index_of(address)
        return "" if index is None else self._names[index]

    def find(self, address: int, nbytes: int) -> tuple[Allocation, int]:
        """The allocation that holds all these bytes, and their offset in it."""
        allocation, offset = self.holder_of(address), split(address)[2]
        if allocation is None:
            name = self.name_at(address)
            raise BadAddress(f"{name} was freed" if name else f"{address:#x} is in no allocation")
        offset -= allocation.shift
        if not 0 <= offset <= allocation.data.size - nbytes:
            extent = f"{allocation.name}, which has {allocation.data.size:,}"
            raise BadAddress(f"bytes {offset:,} to {offset + nbytes:,} are not all in {extent}")
        return allocation, offset

    def reach_of(self, address: int) -> int:
        """The end of the farthest access to an allocation, by launches that measured it."""
        return int(self.regions[self._index_of(address) or 0].reach)

    def prepare(self, granule_bits: int, groups: int) -> None:
        for index, allocation in self._allocations.items():
            if allocation.prepare(granule_bits, groups):
                self.regions[index] = allocation.region()

    def forget_accesses(self) -> None:
        for index, allocation in self._allocations.items():
            allocation.forget_accesses()
            self.regions[index] = allocation.region()
