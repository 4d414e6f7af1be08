"""The program's allocations: what kind each is, and where it was made and freed."""

import mmap
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from gputool.emulator.architectures import rounded_up
from gputool.emulator.engine.abi import Layout, Role
from gputool.emulator.memory import WINDOW_BITS, AddressSpace, Allocation, Bytes
from gputool.hosting.report import Severity
from gputool.hosting.server.failures import Declined, Misuse
from gputool.hosting.server.reporter import Account, Reporter, source_line
from gputool.hosting.server.shared_pages import GAP, PAGE, SharedPages
from gputool.hosting.server.timeline import Call

# From here on an address is not canonical, so the host faults on it.
FIRST_DEVICE_WINDOW = 128
FIRST_DEVICE_ADDRESS = FIRST_DEVICE_WINDOW << WINDOW_BITS
# That of an A100.
DEVICE_BYTES = 40 * 2**30
# So many bytes on each side of pinned or managed memory show whether the host wrote there.
MARGIN = 256
LEAKS_SHOWN = 3
LEAST_UNRESERVED, MAP_NORESERVE = 2**30, 0x4000
_UNWRITTEN = np.full(MARGIN // 4, Layout.UNWRITTEN_WORD, np.uint32).view(np.uint8)
_ASSIGNED = re.compile(r"(?:Alloc|[Mm]alloc)\w* *\( *(?:[^&,]*&) *\(?(\w+(?:(?:\.|->)\w+|\[\w+])*)")


class Memory(Enum):
    DEVICE = "device"
    MANAGED = "managed"
    PINNED = "pinned"
    REGISTERED = "registered"


@dataclass(eq=False, slots=True)
class Buffer:
    address: int
    nbytes: int
    memory: Memory
    # In the address space.
    index: int
    # None for a variable.
    made_by: Call | None
    # None once it is freed.
    allocation: Allocation | None
    freed_by: Call | None = None
    # For pinned and managed memory that was allocated: its bytes, with a gap on each side.
    with_gaps: Bytes | None = None
    # For a storage of PyTorch's: the tensors on it that the launch at hand was given.
    is_tensor: bool = False
    views: Sequence[object] = ()

    @property
    def is_hosts(self) -> bool:
        return self.memory is not Memory.DEVICE


class Heap:
    def __init__(self, space: AddressSpace, pages: SharedPages, reporter: Reporter) -> None:
        self.space, self._pages, self._reporter = space, pages, reporter
        self.by_index: dict[int, Buffer] = {}
        self.device_bytes = self._count = 0
        # Goes up whenever a launch could see something else than before.
        self.changes = 0
        self.last_fill: object = None

    def _add(
        self, address: int, allocation: Allocation, memory: Memory, call: Call | None
    ) -> Buffer:
        self.space.map(address, allocation)
        index = len(self.space) - 1
        buffer = self.by_index[index] = Buffer(
            address, allocation.data.size, memory, index, call, allocation
        )
        return buffer

    def _new_name(self) -> str:
        self._count += 1
        return f"allocation {self._count}"

    def allocate(self, nbytes: int, memory: Memory, call: Call) -> Buffer:
        if nbytes > DEVICE_BYTES - (0 if memory is Memory.PINNED else self.device_bytes):
            raise Declined("MemoryAllocation", f"{nbytes:,} bytes are more than a card has free")
        if memory is Memory.DEVICE:
            allocation = Allocation(
                self._new_name(), _zeros(nbytes), starts_unwritten=True, is_untyped=True
            )
            self.device_bytes += nbytes
            return self._add(self.space.reserve(), allocation, memory, call)
        address, with_gaps = self._pages.take(nbytes)
        with_gaps[GAP - MARGIN : GAP + rounded_up(nbytes, 4) + MARGIN].view(np.uint32).fill(
            Layout.UNWRITTEN_WORD
        )
        self.space.reserve_at(address, nbytes, GAP)
        allocation = _for_the_host(
            self._new_name(), with_gaps[GAP : GAP + nbytes], starts_unwritten=True
        )
        buffer = self._add(address, allocation, memory, call)
        buffer.with_gaps = with_gaps
        return buffer

    def add_tensor(self, data: Bytes, itemsize: int) -> Buffer:
        """PyTorch reads and writes it unseen, as the host does managed memory."""
        allocation = Allocation(
            "a tensor", data, itemsize, Role.OUTPUT, True, is_hosts=True, is_untyped=itemsize == 1
        )
        buffer = self._add(self.space.reserve(), allocation, Memory.MANAGED, None)
        buffer.is_tensor = True
        return buffer

    def drop(self, tensor: Buffer) -> None:
        self.space.unmap(tensor.address)
        self.by_index.pop(tensor.index).allocation = None

    def add_constant(self, content: bytes, name: str, call: Call) -> Buffer:
        allocation = Allocation(name, np.frombuffer(content, np.uint8).copy(), role=Role.READ_ONLY)
        return self._add(self.space.reserve(), allocation, Memory.DEVICE, call)

    def register(self, address: int, nbytes: int, call: Call | None, name: str = "") -> Buffer:
        """With no call, it is a managed variable."""
        if (data := self._pages.borrow(address, nbytes)) is None:
            raise Misuse(
                "out_of_bounds",
                f"the program has no {nbytes:,} bytes of its own to write at {address:#x}",
            )
        self.space.reserve_at(address, nbytes)
        allocation = _for_the_host(name or self._new_name(), data, starts_unwritten=False)
        return self._add(address, allocation, Memory.REGISTERED if call else Memory.MANAGED, call)

    def free(self, buffer: Buffer, call: Call) -> None:
        self.check_margins(buffer)
        self.space.unmap(buffer.address)
        buffer.allocation, buffer.freed_by = None, call
        self.changes += 1
        if buffer.memory is Memory.REGISTERED:
            self.space.give_back(buffer.address)
            self._pages.give_back(buffer.address, buffer.nbytes)
        elif buffer.is_hosts:
            buffer.with_gaps = None
            self._pages.release(buffer.address, buffer.nbytes)
        else:
            self.device_bytes -= buffer.nbytes

    def near(self, address: int) -> Buffer | None:
        """The one that an address is in or has strayed from, even if it was freed."""
        if not (place := self.space.locate(address)):
            return None
        index, offset = place
        if index not in self.by_index and (variable := self.space.holder_of(address)):
            self.by_index[index] = Buffer(
                address - offset, variable.data.size, Memory.DEVICE, index, None, variable
            )
        return self.by_index.get(index)

    def forget_variables(self) -> None:
        """Once they have been loaded again."""
        self.by_index = {
            i: buffer for i, buffer in self.by_index.items() if buffer.made_by or buffer.is_hosts
        }
        self.changes += 1

    def holding(self, address: int, nbytes: int) -> Buffer | None:
        """None for the host's pageable memory. Raises Misuse unless all the bytes are there."""
        if (buffer := self.near(address)) is None:
            if address >= FIRST_DEVICE_ADDRESS or address < PAGE:
                what = f"{address:#x} is in no allocation" if address else "a pointer is null"
                raise Misuse("out_of_bounds", what)
            return None
        if buffer.allocation is None:
            raise Misuse("use_after_free", f"{self.name_of(buffer)} was freed", address)
        if not 0 <= (offset := address - buffer.address) <= buffer.nbytes - nbytes:
            extent = f"{self.name_of(buffer)}, which has {buffer.nbytes:,}"
            raise Misuse(
                "out_of_bounds",
                f"bytes {offset:,} to {offset + nbytes:,} are not all in {extent}",
                address,
            )
        return buffer

    @property
    def live(self) -> list[Buffer]:
        return [buffer for buffer in self.by_index.values() if buffer.allocation and buffer.made_by]

    def name_of(self, buffer: Buffer) -> str:
        """The variable that took its address, if the line of the call shows that."""
        name = self.space.name_of(buffer.index)
        if (
            not buffer.made_by
            or len(lines := self._reporter.stacks.site(buffer.made_by.stack).lines) == 0
        ):
            return name
        assigned = _ASSIGNED.search(source_line(lines[0]).text)
        return assigned[1] if assigned else name

    def with_history(self, account: Account, buffer: Buffer | None, name: str = "") -> Account:
        """Adds where it was allocated and freed."""
        for view in buffer.views if buffer else ():
            account = account.saying(str(view))
        if not (buffer and buffer.made_by):
            return account
        site_of = self._reporter.stacks.site
        name, made = name or self.name_of(buffer), site_of(buffer.made_by.stack)
        account = account.saying(
            f"{name} is {buffer.nbytes:,} bytes from {buffer.made_by.name} at {made}", made
        )
        if buffer.freed_by:
            freed = site_of(buffer.freed_by.stack)
            account = account.saying(
                f"{name} was freed by {buffer.freed_by.name} at {freed}", freed
            )
        return account

    def check_margins(self, buffer: Buffer) -> None:
        if buffer.with_gaps is None or not buffer.made_by:
            return
        end = GAP + buffer.nbytes
        is_before = (buffer.with_gaps[GAP - MARGIN : GAP] != _UNWRITTEN).any()
        is_after = (buffer.with_gaps[end : end // 4 * 4 + MARGIN] != _UNWRITTEN[end % 4 :]).any()
        if (is_before or is_after) and self._reporter.is_new("margin", buffer.made_by):
            where = "past the end" if is_after else "before the start"
            message = f"out of bounds: the host has written {where} of {self.name_of(buffer)}"
            lines = self._reporter.stacks.site(buffer.made_by.stack).lines
            self._reporter.report(
                Severity.FAULT, self.with_history(Account("out_of_bounds", message, lines), buffer)
            )

    def report_leaks(self) -> None:
        leaked = [each for each in self.live if each.allocation and each.allocation.is_watched]
        if not leaked:
            return
        count = "1 allocation was" if len(leaked) == 1 else f"{len(leaked):,} allocations were"
        nbytes = sum(buffer.nbytes for buffer in leaked)
        account = Account("leak", f"{count} never freed, with {nbytes:,} bytes", ())
        for buffer in sorted(leaked, key=lambda buffer: -buffer.nbytes)[:LEAKS_SHOWN]:
            account = self.with_history(account, buffer)
        distinct = tuple(dict.fromkeys(account.details))
        self._reporter.report(Severity.NOTE, replace(account, details=distinct))


def _zeros(nbytes: int) -> Bytes:
    """A program may take more of a card than this machine has, and use little of it."""
    if nbytes < LEAST_UNRESERVED:
        return np.zeros(nbytes, np.uint8)
    return np.frombuffer(mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | MAP_NORESERVE), np.uint8)


def _for_the_host(name: str, data: Bytes, starts_unwritten: bool) -> Allocation:
    """It counts as an output, as the host may read it at any time."""
    return Allocation(name, data, 1, Role.OUTPUT, starts_unwritten, is_hosts=True, is_untyped=True)
