"""Moves bytes for a copy, a memset or a library, under the same checks as a kernel's accesses."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputool.emulator.engine.abi import Action, Layout, Origin
from gputool.emulator.findings import VERBS
from gputool.emulator.memory import Allocation, Bytes
from gputool.hosting.report import Severity
from gputool.hosting.server.connection import Connection, Request
from gputool.hosting.server.guard import Guard
from gputool.hosting.server.heap import Buffer, Heap
from gputool.hosting.server.host import unmapped
from gputool.hosting.server.reporter import Account, Reporter
from gputool.hosting.server.rivals import Rivals
from gputool.hosting.server.timeline import Call, Operation, Stream, Timeline
from gputool.hosting.server.traces import FIRST_TRACE, Traces


class Rows(NamedTuple):
    """A box of bytes in memory."""

    address: int
    width: int
    height: int = 1
    pitch: int = 0
    depth: int = 1
    slice_pitch: int = 0

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.depth

    @property
    def span(self) -> int:
        """From its first byte to its last."""
        return (
            self.nbytes
            and (self.depth - 1) * self.slice_pitch + (self.height - 1) * self.pitch + self.width
        )

    def runs(self) -> Iterator[tuple[int, int]]:
        """The start of each stretch with no gap, from the box's own, and its length."""
        is_dense = self.height == 1 or self.pitch == self.width
        width, height = (self.width * self.height, 1) if is_dense else (self.width, self.height)
        if is_dense and self.slice_pitch == width:
            yield 0, self.nbytes
            return
        for z in range(self.depth):
            yield from ((z * self.slice_pitch + y * self.pitch, width) for y in range(height))


class Content(NamedTuple):
    data: Bytes
    # One for each byte. None if all have values.
    origins: Bytes | None = None


@dataclass
class Transfer:
    """One operation's reads and writes."""

    owner: "Transfers"
    operation: Operation
    # Whether the host waits for it at once, so that nothing later can race with it.
    is_waited_for: bool
    # The ranges of the host's memory that it has used, and whether it wrote them.
    used: list[tuple[Buffer, int, int, bool]] = field(default_factory=list)

    def read(self, rows: Rows) -> Content:
        buffer = self.owner.heap.holding(rows.address, rows.span)
        if buffer is None:
            if (whole := self.owner.connection.read(rows.address, rows.span)) is None:
                raise unmapped(rows.address, rows.span)
            return Content(_joined([whole[start : start + width] for start, width in rows.runs()]))
        allocation, first = _allocation_of(buffer), rows.address - buffer.address
        runs = [(first + start, width) for start, width in rows.runs()]
        for start, width in runs:
            self._watch(buffer, start, width, None)
        self.used.append((buffer, first, first + rows.span, False))
        data = _joined([allocation.data[start : start + width] for start, width in runs])
        if buffer.is_hosts:
            return Content(data, as_allocated(data) if allocation.starts_unwritten else None)
        if allocation.is_written(first, rows.span):
            return Content(data)
        origins = _joined([allocation.origins_of(*run) for run in runs])
        return Content(data, origins if origins.any() else None)

    def write(self, rows: Rows, content: Content) -> None:
        buffer, done = self.owner.heap.holding(rows.address, rows.span), 0
        if buffer is None and not self.owner.connection.ask(Request.PROBE, rows.address, rows.span):
            raise unmapped(rows.address, rows.span)
        for start, width in rows.runs():
            data = content.data[done : done + width]
            if buffer is None:
                self.owner.connection.tell_with(Request.WRITE, rows.address + start, data.data)
            else:
                has_origins = content.origins is not None and not buffer.is_hosts
                origins = (
                    content.origins[done : done + width]
                    if content.origins is not None and has_origins
                    else None
                )
                self._write_run(buffer, rows.address - buffer.address + start, data, origins)
            done += width
        if buffer:
            first = rows.address - buffer.address
            self.used.append((buffer, first, first + rows.span, True))

    def _write_run(self, buffer: Buffer, start: int, data: Bytes, origins: Bytes | None) -> None:
        allocation, end = _allocation_of(buffer), start + data.size
        self._watch(buffer, start, data.size, data)
        is_same = origins is None and allocation.is_written(start, data.size)
        if is_same and np.array_equal(allocation.data[start:end], data):
            return
        self.owner.heap.changes += 1
        if not is_same:
            self._split_for(buffer, start, end)
        allocation.write(start, data, origins)
        if end % 4 and allocation.granule_bits == 0 and not buffer.is_hosts:
            rest = allocation.origins[end : min(end + -end % 4, buffer.nbytes)]
            rest[rest == Origin.UNWRITTEN] = Layout.CUT_SHORT

    def _split_for(self, buffer: Buffer, start: int, end: int) -> None:
        """So that no granule lies across either end."""
        edges = start | (0 if end == buffer.nbytes else end) | 4
        self.owner.heap.space.fit_shadow(buffer.index, (edges & -edges).bit_length() - 1, 0)

    def _watch(self, buffer: Buffer, start: int, nbytes: int, new: Bytes | None) -> None:
        if not self.is_waited_for or self.owner.timeline.has_rivals:
            self._split_for(buffer, start, start + nbytes)
            action = Action.READS if new is None else Action.WRITES
            self.check(buffer, start, nbytes, action, new, not self.is_waited_for)

    def check(
        self,
        buffer: Buffer,
        start: int,
        nbytes: int,
        action: Action,
        new: Bytes | None = None,
        records: bool = False,
    ) -> None:
        owner, call = self.owner, self.operation.call
        race = owner.rivals.watch(buffer, start, nbytes, action, new, records)
        if race and owner.reporter.is_new("stream_race", call):
            site = owner.reporter.stacks.site(call.stack)
            place = f"byte {race.other_offset} of {owner.heap.name_of(buffer)}"
            opening = Account("", f"{call.name} {VERBS[action]} {place} at {site}", site.lines)
            other = (race.other_page, race.other_line, race.other_action)
            account = owner.rivals.account("stream_race", opening, self.operation.stream, *other)
            owner.reporter.report(Severity.FAULT, owner.heap.with_history(account, buffer))

    def use(self, rows: Rows, content: Content, is_computed_with: bool) -> None:
        """The bytes that were read from these rows go to the host, or into a library's sums."""
        if content.origins is None:
            return
        is_traced = (content.origins >= FIRST_TRACE) & (content.origins != Layout.CUT_SHORT)
        traces, reporter, call = self.owner.traces, self.owner.reporter, self.operation.call
        for number in filter(traces.is_untold, np.unique(content.origins[is_traced]).tolist()):
            if reporter.is_new("use", call, number):
                doing = "reads" if is_computed_with else "gives the host"
                traces.report_use(number, self._account(rows, content.origins == number, doing, ""))
        is_unwritten = (content.origins != Origin.CLEAN) & ~is_traced
        if is_unwritten.any() and reporter.is_new("unwritten", call):
            count = (
                f", which nothing wrote. That is so for {is_unwritten.sum():,} of its "
                f"{rows.nbytes:,} bytes"
            )
            account = self._account(
                rows, is_unwritten, "reads" if is_computed_with else "copies", count
            )
            reporter.report(Severity.FAULT if is_computed_with else Severity.NOTE, account)

    def _account(
        self, rows: Rows, is_meant: np.typing.NDArray[np.bool_], doing: str, ending: str
    ) -> Account:
        heap, call = self.owner.heap, self.operation.call
        buffer, site = heap.near(rows.address), self.owner.reporter.stacks.site(call.stack)
        assert buffer
        row, column = divmod(int(is_meant.argmax()), rows.width)
        offset = row // rows.height * rows.slice_pitch + row % rows.height * rows.pitch + column
        place = f"byte {rows.address - buffer.address + offset} of {heap.name_of(buffer)}"
        account = Account(
            "uninitialised", f"{call.name} at {site} {doing} {place}{ending}", site.lines
        )
        return heap.with_history(account, buffer)


@dataclass(frozen=True)
class Transfers:
    connection: Connection
    heap: Heap
    timeline: Timeline
    rivals: Rivals
    guard: Guard
    traces: Traces
    reporter: Reporter

    @contextlib.contextmanager
    def operation(
        self, call: Call, stream: Stream, is_waited_for: bool = False
    ) -> Iterator[Transfer]:
        transfer = Transfer(self, self.timeline.begin(call, stream), is_waited_for)
        try:
            yield transfer
        finally:
            self.timeline.end(transfer.operation)
        if is_waited_for:
            self.timeline.wait_for_stream(stream)
            return
        for buffer, start, end, writes in transfer.used:
            if buffer.is_hosts:
                self.guard.protect(transfer.operation, buffer, start, end, writes)


def _allocation_of(buffer: Buffer) -> Allocation:
    assert buffer.allocation
    return buffer.allocation


def as_allocated(data: Bytes) -> Bytes | None:
    """Origins for the host's bytes, which it writes unseen. One of many could match by chance."""
    matches = data[: data.size // 4 * 4].view(np.uint32) == Layout.UNWRITTEN_WORD
    if not matches.any():
        return None
    pairs = matches[1:] & matches[:-1]
    is_unwritten = np.append(pairs, False) | np.append(False, pairs) | matches.all()
    return np.pad(np.repeat(is_unwritten * np.uint8(Origin.UNWRITTEN), 4), (0, data.size % 4))


def _joined(parts: list[Bytes]) -> Bytes:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
