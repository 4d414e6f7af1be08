"""Streams and events. Work runs at once, so they only say what a card could run at the same time.

Launches are ordered as on a card. The host's own work on device arrays is checked against them.
"""

import itertools
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from gputool.hosting.python.session import Session
    from gputool.hosting.server import timeline

# Handles look like pointers, and are no address of anything.
_HANDLES = itertools.count(0x2000_0000_0000, 16)


def _session() -> "Session | None":
    """None unless there may be work that the host has not waited for."""
    module = Stream.are_followed and sys.modules.get("gputool.hosting.python.session")
    return module.session_if_started() if module else None


class Stream:
    # Until a program makes a stream, all its work is in order.
    are_followed = False
    _numbers = itertools.count(1)

    def __init__(self, is_blocking: bool = True, is_default: bool = False) -> None:
        self.is_blocking, self.is_default = is_blocking, is_default
        self.address = 0 if is_default else next(_HANDLES)
        self._name = "" if is_default else f"stream {next(self._numbers)}"
        self._stream: timeline.Stream | None = None
        # PyTorch's waits are not seen.
        Stream.are_followed = (Stream.are_followed or not is_default) and "torch" not in sys.modules

    def of(self, owner: "Session") -> "timeline.Stream":
        timeline = owner.process.timeline
        if self.is_default:
            return timeline.legacy
        self._stream = self._stream or timeline.new_stream(self._name, self.is_blocking)
        return self._stream

    def synchronize(self) -> None:
        if owner := _session():
            with owner.turn(keeps_order=True):
                owner.process.timeline.wait_for_stream(self.of(owner))

    def follow(self, event: "Event") -> None:
        if owner := _session():
            with owner.turn(keeps_order=True):
                owner.process.timeline.follow(self.of(owner), event.clock)

    def read_on_the_host(self, name: str, arrays: Iterable[NDArray[Any]], waits: bool) -> None:
        """For work in this stream that NumPy does. It `waits` if a card's host might."""
        if owner := _session():
            from gputool.hosting.python.arrays.launching import check_reads

            with owner.turn(keeps_order=True):
                check_reads(owner, name, self.of(owner), arrays)
                if waits:
                    owner.process.timeline.wait_for_stream(self.of(owner))


class Event:
    def __init__(self) -> None:
        self.clock: timeline.Clock = {}
        self.seconds = 0.0

    def record_in(self, stream: Stream) -> None:
        self.seconds = time.perf_counter()
        if owner := _session():
            with owner.turn(keeps_order=True):
                self.clock = dict(owner.process.timeline.clock_of(stream.of(owner)))

    def synchronize(self) -> None:
        if owner := _session():
            with owner.turn(keeps_order=True):
                owner.process.timeline.wait_for(self.clock)

    def milliseconds_until(self, later: "Event") -> float:
        return 1000 * (later.seconds - self.seconds)


def synchronize_all() -> None:
    if owner := _session():
        with owner.turn():
            pass
