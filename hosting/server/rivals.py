"""Asks the engine whether a range races with earlier work, and says what that work was."""

import ctypes

from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Action, Layout
from gputool.emulator.findings import VERBS
from gputool.emulator.memory import Bytes
from gputool.hosting.server.heap import Buffer, Heap
from gputool.hosting.server.reporter import Account
from gputool.hosting.server.stacks import Stacks
from gputool.hosting.server.timeline import Stream, Timeline


class Rivals:
    def __init__(self, engine: ctypes.CDLL, heap: Heap, timeline: Timeline, stacks: Stacks) -> None:
        self._engine, self._heap, self._timeline, self._stacks = engine, heap, timeline, stacks

    def watch(
        self,
        buffer: Buffer,
        offset: int,
        nbytes: int,
        action: Action,
        new: Bytes | None = None,
        records: bool = False,
    ) -> abi.Transfer | None:
        """The first race, as the timeline's `order` has it. `new` is what a write stores."""
        assert buffer.allocation
        order, space = self._timeline.order, self._heap.space
        if not buffer.allocation.is_watched or not nbytes:
            return None
        if records:
            space.fit_shadow(buffer.index, buffer.allocation.granule_bits, 1)
        elif not (self._timeline.has_rivals and buffer.allocation.has_records):
            return None
        stamp = order.first_page << Layout.PAGE_BITS if records else 0
        transfer = abi.Transfer(
            offset, nbytes, None if new is None else new.ctypes.data, stamp, action
        )
        self._engine.watch_transfer(
            *map(ctypes.byref, (order, space.regions[buffer.index], transfer))
        )
        return transfer if transfer.other_page else None

    def account(
        self, kind: str, opening: Account, stream: Stream | None, page: int, line: int, action: int
    ) -> Account:
        """`opening` tells of the later access, which is in this stream or else is the host's."""
        earlier = self._timeline.operation_at(page)
        site, verb = self._stacks.site(earlier.call.stack), VERBS[Action(action)]
        if earlier.kernel:
            lines, other = (
                earlier.sites[line].lines,
                f"{earlier.kernel} {verb} it at {earlier.sites[line]}",
            )
        else:
            lines, other = site.lines, f"{earlier.call.name} {verb} it at {site}"
        if stream:
            rest = (
                f", in {stream.name}. In {earlier.stream.name}, {other}, and nothing orders the "
                "two. Record an event after the earlier one, and have the other stream wait for "
                "it"
            )
        else:
            rest = (
                f". In {earlier.stream.name}, {other}, and the host has not waited for that. "
                "Call cudaStreamSynchronize or cudaDeviceSynchronize first"
            )
        account = Account(
            kind,
            opening.message + rest,
            (*opening.lines, *lines),
            opening.kernel or earlier.kernel,
            opening.details,
            opening.detail_lines,
        )
        return (
            account.saying(f"{earlier.kernel} was launched at {site}", site)
            if earlier.kernel
            else account
        )
