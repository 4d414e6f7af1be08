"""Global memory: allocations, each with its shadow memory and an address that stays."""

import bisect
import ctypes
import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Action, Layout, Origin, Role
from gputool.emulator.errors import BadAddress

Bytes = NDArray[np.uint8]
Records = NDArray[np.uint64]
WINDOW_BITS = int(Layout.WINDOW_BITS)
WINDOWS, MIDDLE = 2 ** (64 - WINDOW_BITS), 2 ** (WINDOW_BITS - 1)


def _split(records: Records, planes: int, parts: int) -> Records:
    """Each record, for each part of its granule. An empty plane stays untouched."""
    split = np.zeros((planes, records.size // planes, parts), np.uint64)
    for target, plane in zip(split, records.reshape(planes, -1), strict=True):
        if plane.any():
            target[:] = plane[:, None]
    return split.reshape(-1)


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
    # Whether the host reads and writes its bytes unseen.
    is_hosts: bool = False
    # Set where nothing is known of its elements. Its granules then start as words.
    is_untyped: bool = False

    def __post_init__(self) -> None:
        self.is_watched &= self.role is not Role.READ_ONLY
        largest_dividing_power = 4 if self.is_untyped else self.itemsize & -self.itemsize
        self.granule_bits = min(largest_dividing_power, 4).bit_length() - 1
        self.forget_accesses()

    @functools.cached_property
    def origins(self) -> Bytes:
        """One for each granule."""
        origins = np.zeros((self.data.size >> self.granule_bits) + 1 if self.is_watched else 0, "B")
        if self.starts_unwritten:
            origins.fill(Origin.UNWRITTEN)
        return origins

    @property
    def has_records(self) -> bool:
        return bool(self._groups)

    def forget_accesses(self) -> None:
        # Pages that stay untouched take no memory, and most of the groups' do.
        self._groups: list[Records] = []
        # The last write to each granule, and then each one's displaced read.
        self._written = np.zeros(0, np.uint64)

    def fit_shadow(self, granule_bits: int, groups: int) -> None:
        """So that it has granules no larger than this, and so many groups of sharers."""
        if not self.is_watched:
            return
        if (parts := 1 << max(self.granule_bits - granule_bits, 0)) > 1:
            self.origins, self.granule_bits = np.repeat(self.origins, parts), granule_bits
            self._written = _split(self._written, 2, parts)
            self._groups = [_split(group, Layout.PLANES, parts) for group in self._groups]
        if groups and not self._groups:
            self._written = np.zeros(2 * self.origins.size, np.uint64)
        while len(self._groups) < groups:
            self._groups.append(np.zeros(Layout.PLANES * self.origins.size, np.uint64))

    def region(self) -> abi.Region:
        region = abi.Region(self.data.ctypes.data, self.data.size, role=self.role)
        region.start, region.alignment = self.shift, self.alignment
        region.is_watched, region.is_hosts = self.is_watched, self.is_hosts
        self.point_to_shadow(region)
        return region

    def point_to_shadow(self, region: abi.Region) -> None:
        if not self._groups:
            return
        region.granule_bits, region.granules = self.granule_bits, self.origins.size
        region.origins, region.written = self.origins.ctypes.data, self._written.ctypes.data
        region.displaced = region.written + self._written.nbytes // 2
        for i, group in enumerate(self._groups):
            region.groups[i] = group.ctypes.data

    def accessed_since(self, page: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """For each granule, whether it has been read from this page on, and whether written."""
        count, planes = self.origins.size, (self._written, *self._groups)
        read, written = np.zeros(count, bool), np.zeros(count, bool)
        for records in (plane[:count] for plane in planes if self._groups):
            is_recent = records.astype(np.uint32) >> int(Layout.PAGE_BITS) >= page
            actions = records >> int(Layout.RECORD_ACTION_BIT) & 3
            read |= is_recent & (actions != Action.WRITES)
            written |= is_recent & (actions != Action.READS)
        whole = -(-self.data.size >> self.granule_bits)
        return read[:whole], written[:whole]

    def first_access(self, page: int, among: NDArray[np.bool_]) -> tuple[int, Action, int] | None:
        """The granule, action and line of one to any of these granules, from this page on."""
        for records in (plane[: among.size] for plane in (self._written, *self._groups)):
            is_meant = among & (records.astype(np.uint32) >= page << int(Layout.PAGE_BITS))
            if is_meant.any():
                record = int(records[granule := int(is_meant.argmax())])
                line = record % 2**Layout.RECORD_ACTION_BIT >> Layout.RECORD_LINE_BIT
                return granule, Action(record >> Layout.RECORD_ACTION_BIT & 3), line
        return None

    def is_written(self, offset: int, nbytes: int) -> bool:
        bits = self.granule_bits
        return not self.origins[offset >> bits : ((offset + nbytes - 1) >> bits) + 1].any()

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
    """Each allocation has a window of its own. No address is ever given out twice.

    One that the host shares lies at the host's address for it, below the first window.
    """

    def __init__(self, first_window: int = Layout.FIRST_GLOBAL_WINDOW) -> None:
        self.first_window = int(first_window)
        self._allocations: dict[int, Allocation] = {}
        # For each window, the name of what it holds or last held.
        self._names: list[str] = []
        # The engine's view of the windows, and of the host's ranges. No launch copies them.
        self.regions = (abi.Region * 64)()
        self.host_ranges = np.zeros((64, len(abi.HostRange._fields_)), np.uint64)
        self._floors: list[int] = []
        self._host_sizes: dict[int, int] = {}
        # Goes up whenever one of those two moves or grows.
        self.version = 0

    def __len__(self) -> int:
        return len(self._names)

    @property
    def host_range_count(self) -> int:
        return len(self._floors)

    @property
    def mapped_count(self) -> int:
        return len(self._allocations)

    def reserve(self) -> int:
        """An address at which nothing lies yet."""
        if self.first_window + len(self) == WINDOWS:
            raise MemoryError(f"the emulator has addresses for {len(self):,} allocations")
        if len(self) == len(self.regions):
            larger = (abi.Region * (2 * len(self)))()
            ctypes.memmove(larger, self.regions, ctypes.sizeof(self.regions))
            self.regions = larger
        self._names.append("")
        self.version += 1
        return int((self.first_window + len(self) - 1 << WINDOW_BITS) + MIDDLE)

    def reserve_at(self, address: int, nbytes: int, gap: int = 0) -> None:
        """For a range of the host's. An address within `gap` of it counts as a stray from it."""
        self.reserve()
        self.add_host_range(address, nbytes, gap, len(self) - 1)

    def add_host_range(self, address: int, nbytes: int, gap: int, index: int) -> None:
        """The allocation keeps its window too."""
        self._host_sizes[index] = nbytes
        self.version += 1
        count, place = len(self._floors), bisect.bisect(self._floors, address - gap)
        if count == len(self.host_ranges):
            self.host_ranges = np.concatenate([self.host_ranges, self.host_ranges])
        self.host_ranges[place + 1 : count + 1] = self.host_ranges[place:count]
        self.host_ranges[place] = address - gap, address, index
        self._floors.insert(place, address - gap)

    def give_back(self, address: int) -> None:
        """For one that `reserve_at` took, and that the host may use for something else."""
        count, place = len(self._floors), bisect.bisect(self._floors, address) - 1
        self.host_ranges[place : count - 1] = self.host_ranges[place + 1 : count]
        del self._floors[place]
        self.version += 1

    def locate(self, address: int) -> tuple[int, int] | None:
        """The index of the allocation that it is in or has strayed from, and its offset there."""
        if (index := (address >> WINDOW_BITS) - self.first_window) >= 0:
            return (index, address % (2 * MIDDLE) - MIDDLE) if index < len(self._names) else None
        if not (place := bisect.bisect(self._floors, address)):
            return None
        floor, start, index = self.host_ranges[place - 1].tolist()
        is_near = address < start + self._host_sizes[index] + (start - floor)
        return (index, address - start) if is_near else None

    def _index_of_start(self, address: int) -> int | None:
        index, offset = self.locate(address) or (None, 0)
        return None if offset else index

    def map(self, address: int, allocation: Allocation) -> None:
        """Puts it at a reserved address, in place of whatever is there."""
        if (index := self._index_of_start(address)) is None:
            raise BadAddress(f"{address:#x} was not reserved")
        self._allocations[index], self._names[index] = allocation, allocation.name
        self.regions[index] = allocation.region()

    def unmap(self, address: int) -> None:
        index = self._index_of_start(address)
        if index is None or index not in self._allocations:
            raise BadAddress(f"{address:#x} is not the start of an allocation")
        self.regions[index] = abi.Region()
        del self._allocations[index]

    def holder_of(self, address: int) -> Allocation | None:
        """The allocation that an address lies in, or has strayed from."""
        place = self.locate(address)
        return self._allocations.get(place[0]) if place else None

    def name_at(self, address: int) -> str:
        """Also of an allocation that has been freed. Empty where there never was one."""
        place = self.locate(address)
        return self._names[place[0]] if place else ""

    def name_of(self, index: int) -> str:
        return self._names[index]

    def rename(self, index: int, name: str) -> None:
        self._names[index] = name

    def find(self, address: int, nbytes: int) -> tuple[Allocation, int]:
        """The allocation that holds all these bytes, and their offset in it."""
        index, offset = self.locate(address) or (-1, 0)
        if (allocation := self._allocations.get(index)) is None:
            name = self.name_at(address)
            raise BadAddress(f"{name} was freed" if name else f"{address:#x} is in no allocation")
        offset -= allocation.shift
        if not 0 <= offset <= allocation.data.size - nbytes:
            extent = f"{allocation.name}, which has {allocation.data.size:,}"
            raise BadAddress(f"bytes {offset:,} to {offset + nbytes:,} are not all in {extent}")
        return allocation, offset

    def reach_of(self, address: int) -> int:
        """The end of the farthest access to an allocation, by launches that measured it."""
        return int(self.regions[self._index_of_start(address) or 0].reach)

    def fit_shadow(self, index: int, granule_bits: int, groups: int) -> None:
        self._allocations[index].fit_shadow(granule_bits, groups)
        self._allocations[index].point_to_shadow(self.regions[index])

    def forget_accesses(self) -> None:
        for index, allocation in self._allocations.items():
            allocation.forget_accesses()
            self.regions[index] = allocation.region()
