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
# The last write, the last read, and the read before that.
RECORDS_PER_GRANULE = 3


@dataclass(eq=False)
class Allocation:
    name: str
    data: Bytes
    # For messages, and for how finely it is watched.
    itemsize: int = 1
    role: Role = Role.SCRATCH
    starts_unwritten: bool = False

    def __post_init__(self) -> None:
        largest_dividing_power = self.itemsize & -self.itemsize
        self.granule_bits = min(largest_dividing_power, 4).bit_length() - 1
        granules = 0 if self.role is Role.READ_ONLY else (self.data.size >> self.granule_bits) + 1
        self.origins = np.zeros(granules, np.uint8)
        if self.starts_unwritten:
            self.origins.fill(Origin.UNWRITTEN)
        self.forget_accesses()

    def forget_accesses(self) -> None:
        # Pages that stay untouched take no memory, and most readers' records do.
        self.records = [np.zeros(self.origins.size, np.uint64) for _ in range(RECORDS_PER_GRANULE)]

    def region(self) -> abi.Region:
        region = abi.Region(self.data.ctypes.data, self.data.size, role=self.role)
        if self.role is not Role.READ_ONLY:
            region.granule_bits, region.origins = self.granule_bits, self.origins.ctypes.data
            written, read, read_before = (records.ctypes.data for records in self.records)
            region.written, region.read, region.read_before = written, read, read_before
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
        if not 0 <= offset <= allocation.data.size - nbytes:
            extent = f"{allocation.name}, which has {allocation.data.size:,}"
            raise BadAddress(f"bytes {offset:,} to {offset + nbytes:,} are not all in {extent}")
        return allocation, offset

    def forget_accesses(self) -> None:
        for index, allocation in self._allocations.items():
            allocation.forget_accesses()
            self.regions[index] = allocation.region()
