"""Which launches and copies come before which, and which of them the host has waited for.

Work runs when it is asked for, so its order on a card is only bookkeeping. Each piece takes pages
of stamps, and a clock says up to which page each stream's work is known to be done.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputool.emulator.engine import abi
from gputool.emulator.ptx.lowering import Site
from gputool.emulator.stamps import MAX_PAGES, Stamps

# For a stream's number, the first of its pages that is not known to be done.
Clock = dict[int, int]


class Call(NamedTuple):
    name: str
    stack: int


@dataclass(eq=False)
class Stream:
    number: int
    name: str
    # Whether it and the legacy default stream wait for each other.
    is_blocking: bool
    priority: int = 0
    # What its next piece of work comes after, beyond all that the host has waited for.
    clock: Clock = field(default_factory=dict)
    pending: deque["Operation"] = field(default_factory=deque)
    # The end of its work when it was last queried.
    queried_at: int = -1


@dataclass(eq=False, slots=True)
class Operation:
    """A launch or a copy."""

    call: Call
    stream: Stream
    first_page: int
    end_page: int = 0
    # For a launch: its kernel's name and sites, and whether it can signal to the host.
    kernel: str = ""
    sites: Sequence[Site] = ()
    signals_to_host: bool = False
    # The first page of the earlier launches that it lets the next one overlap, if any.
    overlapped_page: int = 0


def join(clock: Clock, other: Clock) -> None:
    for number, page in other.items():
        if page > clock.get(number, 0):
            clock[number] = page


class Timeline:
    def __init__(self, stamps: Stamps) -> None:
        self._stamps, self._streams = stamps, list[Stream]()
        self._waited = np.zeros(64, np.int64)
        # Those with a clock, which the host has not caught up with.
        self._busy: dict[int, Stream] = {}
        self._stream_of_page, self._earlier_pages = np.zeros(MAX_PAGES, np.uint32), 0
        self._known = np.zeros(0, np.uint32)
        # The engine's view, for the operation at hand.
        self.order = abi.Streams(self._stream_of_page.ctypes.data)
        self.has_rivals = False
        self.after_wait: Callable[[], None] = lambda: None
        self.legacy = self.new_stream("the default stream", is_blocking=False)

    def new_stream(self, name: str, is_blocking: bool) -> Stream:
        self._streams.append(stream := Stream(len(self._streams), name, is_blocking))
        if len(self._streams) > self._waited.size:
            self._waited = np.concatenate([self._waited, np.zeros_like(self._waited)])
        return stream

    @property
    def has_several_streams(self) -> bool:
        return len(self._streams) > 1

    def follow(self, stream: Stream, clock: Clock) -> None:
        """Its later work comes after this."""
        if clock:
            join(stream.clock, clock)
            self._busy[stream.number] = stream

    def clock_of(self, stream: Stream) -> Clock:
        """All that work given to it now would come after. It changes with the stream."""
        if stream is self.legacy:
            for other in list(self._busy.values()):
                if other.is_blocking:
                    self.follow(stream, other.clock)
        elif stream.is_blocking:
            self.follow(stream, self.legacy.clock)
        return stream.clock

    def begin(self, call: Call, stream: Stream, pages: int = 1) -> Operation:
        """For work that may take so many pages. It sets `order`."""
        first_page = self._stamps.first_page_for(pages)
        if self._earlier_pages != self._stamps.earlier_pages:
            self._earlier_pages = self._stamps.earlier_pages
            self._stream_of_page.fill(0)
        if len(self._busy) > (stream.number in self._busy):
            self.look_from(self.clock_of(stream))
        elif self.has_rivals:
            self.order.known, self.has_rivals = None, False
        self.order.first_page = first_page
        return Operation(call, stream, self._earlier_pages + first_page)

    def look_from(self, clock: Clock) -> None:
        """Sets `order`, for work that comes after this clock, or with an empty one for the host."""
        self.has_rivals = any(
            stream.pending and stream.pending[-1].end_page > clock.get(number, 0)
            for number, stream in self._busy.items()
        )
        self.order.known, self.order.first_page = None, self._stamps.next_page
        if self.has_rivals:
            known = self._waited[: len(self._streams)].copy()
            for number, page in clock.items():
                known[number] = max(known[number], page)
            self._known = np.maximum(known - self._earlier_pages, 0).astype(np.uint32)
            self.order.known = self._known.ctypes.data

    def end(self, operation: Operation, pages: int = 1) -> None:
        stream, first = operation.stream, self._stamps.next_page
        if stream.number:
            self._stream_of_page[first : first + pages] = stream.number
        self._stamps.next_page += pages
        stream.clock[stream.number] = operation.end_page = operation.first_page + pages
        stream.pending.append(operation)
        self._busy[stream.number] = stream

    def overlapped_page_in(self, stream: Stream) -> int:
        """The first page of the launches that a dependent one would overlap, or 0 for none."""
        last = stream.pending[-1] if stream.pending else None
        if not (last and last.kernel):
            return 0
        page = max(last.overlapped_page or last.first_page, stream.pending[0].first_page)
        return max(page - self._earlier_pages, 0)

    def pass_overlap_on(self, operation: Operation, overlapped_page: int) -> None:
        operation.overlapped_page = self._earlier_pages + overlapped_page

    def operation_at(self, page: int) -> Operation:
        """For a page that the engine has found to be a rival's."""
        stream = self._streams[int(self._stream_of_page[page])]
        page += self._earlier_pages
        return next(each for each in reversed(stream.pending) if each.first_page <= page)

    def has_waited_for(self, clock: Clock) -> bool:
        return all(page <= self._waited[number] for number, page in clock.items())

    def wait_for(self, clock: Clock) -> None:
        for number, page in clock.items():
            if page > self._waited[number]:
                self._waited[number], pending = page, self._streams[number].pending
                while pending and pending[0].end_page <= page:
                    pending.popleft()
        for stream in [each for each in self._busy.values() if self.has_waited_for(each.clock)]:
            stream.clock = {}
            del self._busy[stream.number]
        self.after_wait()

    def wait_for_stream(self, stream: Stream) -> None:
        self.wait_for(self.clock_of(stream))

    def wait_for_all(self) -> None:
        everything: Clock = {}
        for stream in self._busy.values():
            join(everything, stream.clock)
        self.wait_for(everything)
