"""Keeps the host from pinned and managed memory that it has not waited for, and judges faults."""

import mmap
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from gputool.emulator.engine.abi import Action, Transfer
from gputool.emulator.findings import VERBS
from gputool.hosting.report import Severity
from gputool.hosting.server.connection import Connection, Request
from gputool.hosting.server.heap import FIRST_DEVICE_ADDRESS, Buffer, Heap, Memory
from gputool.hosting.server.reporter import Account, Reporter
from gputool.hosting.server.rivals import Rivals
from gputool.hosting.server.shared_pages import GAP, PAGE, pages_around
from gputool.hosting.server.timeline import Clock, Operation, Timeline, join

NO_ACCESS, READ_ONLY, READ_WRITE = 0, mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE
# A fault that is no race frees the pages after it, up to this many bytes.
LOOK_AHEAD = 2**20
# The host faults on the latest so many freed allocations. Each takes one of its mappings.
FREED_GUARDED = 4096


class Remedy(IntEnum):
    CRASH, RETRY, STEP = range(3)


@dataclass
class _Guarded:
    # The work that uses it, and whether any of that writes.
    clock: Clock = field(default_factory=dict)
    protection: int = READ_ONLY
    # What was last asked of the program, unless a fault has undone it.
    last_request: tuple[int, int, int] | None = None


class Guard:
    def __init__(
        self,
        connection: Connection,
        heap: Heap,
        timeline: Timeline,
        rivals: Rivals,
        reporter: Reporter,
    ) -> None:
        self._connection, self._heap, self._timeline = connection, heap, timeline
        self._rivals, self._reporter = rivals, reporter
        self._guarded: dict[Buffer, _Guarded] = {}
        self._freed: deque[tuple[int, int]] = deque()
        timeline.after_wait = self._release_waited

    def _set(self, buffer: Buffer, start: int, end: int, protection: int) -> None:
        """For the pages of these offsets. One that also holds other data of the host's is left."""
        start, end = pages_around(buffer.address + start, buffer.address + end)
        if buffer.memory is Memory.REGISTERED:
            start += PAGE * (start < buffer.address)
            end -= PAGE * (end > buffer.address + buffer.nbytes)
        if start < end:
            self._connection.tell(Request.PROTECT, start, end - start, protection)

    def protect(
        self, operation: Operation, buffer: Buffer, start: int, end: int, writes: bool
    ) -> None:
        """Once the operation has ended."""
        if buffer.is_tensor:
            return
        guarded = self._guarded.setdefault(buffer, _Guarded())
        join(guarded.clock, {operation.stream.number: operation.end_page})
        if writes:
            guarded.protection = NO_ACCESS
        if guarded.last_request != (request := (start, end, guarded.protection)):
            guarded.last_request = request
            self._set(buffer, *request)

    def release(self, buffer: Buffer) -> None:
        if self._guarded.pop(buffer, None):
            self._set(buffer, 0, buffer.nbytes, READ_WRITE)

    def _release_waited(self) -> None:
        for buffer, guarded in list(self._guarded.items()):
            if self._timeline.has_waited_for(guarded.clock):
                self.release(buffer)

    def seal(self, buffer: Buffer) -> None:
        """For one that has been freed."""
        self._guarded.pop(buffer, None)
        start, end = pages_around(buffer.address - GAP, buffer.address + buffer.nbytes + GAP)
        self._freed.append((start, end - start))
        self._connection.tell(Request.PROTECT, *self._freed[-1], NO_ACCESS)
        if len(self._freed) > FREED_GUARDED:
            self._connection.tell(Request.PROTECT, *self._freed.popleft(), READ_WRITE)

    def _race_in(self, buffer: Buffer, start: int, end: int, action: Action) -> Transfer | None:
        start, end = max(start, 0), min(end, buffer.nbytes)
        return self._rivals.watch(buffer, start, max(end - start, 0), action)

    def _settle(
        self, buffer: Buffer, race: Transfer, action: Action, stack: int, is_a_fault: bool
    ) -> None:
        earlier = self._timeline.operation_at(race.other_page)
        is_a_flag = race.other_was_strong and race.other_action != Action.UPDATES
        if race.other_was_strong and (is_a_flag or earlier.signals_to_host):
            # The host and the kernel signal to each other, and the kernel has run to its end.
            self._timeline.wait_for(earlier.stream.clock.copy())
            return
        if self._reporter.is_new("early", stack):
            site = self._reporter.stacks.site(stack, is_a_fault)
            place = f"byte {race.other_offset} of {self._heap.name_of(buffer)}"
            opening = Account("", f"the host {VERBS[action]} {place} at {site}", site.lines)
            account = self._rivals.account(
                "early_access", opening, None, race.other_page, race.other_line, race.other_action
            )
            self._reporter.report(Severity.FAULT, self._heap.with_history(account, buffer))
        self.release(buffer)

    def on_system_access(self, stack: int, address: int, nbytes: int, writes: bool) -> None:
        """Before a read or a write of a file."""
        buffer = self._heap.near(address)
        if buffer and (guarded := self._guarded.get(buffer)):
            start, action = address - buffer.address, Action.WRITES if writes else Action.READS
            self._timeline.look_from({})
            if race := self._race_in(buffer, start, start + nbytes, action):
                self._settle(buffer, race, action, stack, is_a_fault=False)
            guarded.last_request = None
            self._set(buffer, start, min(start + nbytes, buffer.nbytes), READ_WRITE)

    def on_fault(self, stack: int, address: int, writes: bool, registers: Sequence[int]) -> Remedy:
        buffer = self._heap.near(address)
        if buffer is None and address:
            # The last page of a managed variable has nothing else on it.
            buffer = self._heap.near(address // PAGE * PAGE)
        if buffer is None or not buffer.is_hosts or buffer.allocation is None:
            self._report_crash(stack, address, writes, registers)
            return Remedy.CRASH
        offset, action = address - buffer.address, Action.WRITES if writes else Action.READS
        page = address // PAGE * PAGE - buffer.address
        self._timeline.look_from({})
        if race := self._race_in(buffer, offset, offset + 1, action):
            self._settle(buffer, race, action, stack, is_a_fault=True)
            return Remedy.RETRY
        if (guarded := self._guarded.get(buffer)) is None:
            self._connection.tell(Request.PROTECT, buffer.address + page, PAGE, READ_WRITE)
            return Remedy.RETRY
        # Pages that the host may write are opened for that too.
        for tried, protection in ((Action.WRITES, READ_WRITE), (Action.READS, READ_ONLY))[
            : 2 - writes
        ]:
            race = self._race_in(buffer, page, page + LOOK_AHEAD, tried)
            free_bytes = (race.other_offset - page) // PAGE * PAGE if race else LOOK_AHEAD
            if free_bytes:
                guarded.last_request = None
                self._set(
                    buffer, page, min(page + free_bytes, max(buffer.nbytes, page + 1)), protection
                )
                return Remedy.RETRY
        self._connection.tell(Request.STEP_THROUGH, buffer.address + page, guarded.protection)
        return Remedy.STEP

    def _report_crash(
        self, stack: int, address: int, writes: bool, registers: Sequence[int]
    ) -> None:
        site, heap = self._reporter.stacks.site(stack, True), self._heap
        # The processor does not say which address it was, if that is not canonical.
        suspects = (
            [address] if address else [word for word in registers if word >= FIRST_DEVICE_ADDRESS]
        )
        buffers = list(dict.fromkeys(filter(None, map(heap.near, suspects))))
        if not buffers:
            message = f"the program crashes at {site}" + (
                f", on the address {address:#x}" if address > 1 else ""
            )
            self._reporter.report(Severity.NOTE, Account("crash", message, site.lines))
            return
        names = " or ".join(map(heap.name_of, buffers))
        if buffers[0].is_hosts:
            access = (
                f"{'writes' if writes else 'reads'} byte {address - buffers[0].address} of {names}"
            )
            account = Account(
                "use_after_free", f"the host {access} at {site}, and that was freed", site.lines
            )
        else:
            message = (
                f"the host reads or writes through a pointer to {names} at {site}, and that is the "
                "device's memory. Copy it with cudaMemcpy, or use cudaMallocManaged"
            )
            account = Account("wrong_pointer", message, site.lines)
        for buffer in buffers:
            account = heap.with_history(account, buffer)
        self._reporter.report(Severity.FAULT, account)
