"""The memory that both the program and the server map. An offset in its file is an address."""

import mmap
from collections import Counter

import numpy as np

from gputool.emulator.architectures import rounded_up
from gputool.emulator.memory import Bytes
from gputool.hosting.server.connection import Connection, Request

PAGE = mmap.PAGESIZE
# Addresses are taken from the program in pieces of this size, and are never used twice.
ARENA_BYTES = 2**34
# On each side of an allocation, so that a stray access still says which one it strayed from.
GAP = 2**16


def pages_around(start: int, end: int) -> tuple[int, int]:
    return start // PAGE * PAGE, rounded_up(end, PAGE)


class SharedPages:
    def __init__(self, connection: Connection, file: int) -> None:
        self._connection, self._file = connection, file
        self._arena: mmap.mmap | None = None
        self._start = self._next = self._end = 0
        # For each run of the program's own pages, how many registered ranges lie on it.
        self._borrowed = Counter[tuple[int, int]]()

    def _map(self, start: int, nbytes: int) -> mmap.mmap:
        try:
            return mmap.mmap(self._file, nbytes, offset=start)
        except OSError as error:
            raise MemoryError(error.strerror) from None

    def take(self, nbytes: int) -> tuple[int, Bytes]:
        """The address of new memory, and its bytes with a gap on each side."""
        span = rounded_up(nbytes, PAGE) + 2 * GAP
        if self._arena is None or self._next + span > self._end:
            size = max(span, ARENA_BYTES)
            if not (start := self._connection.ask(Request.MAP_NEW, 0, size)):
                raise MemoryError("the program has no addresses left")
            self._arena = self._map(start, size)
            self._start, self._next, self._end = start, start, start + size
        start, self._next = self._next, self._next + span
        return start + GAP, np.frombuffer(self._arena, np.uint8, span, start - self._start)

    def release(self, address: int, nbytes: int) -> None:
        """Gives back to the system the memory of what `take` gave."""
        start, end = address - GAP, rounded_up(address + nbytes, PAGE) + GAP
        with self._map(start, end - start) as pages:
            pages.madvise(mmap.MADV_REMOVE)

    @staticmethod
    def _runs(address: int, nbytes: int) -> set[tuple[int, int]]:
        """Its first and its last page may be another range's too."""
        start, end = pages_around(address, address + nbytes)
        runs = {(start, PAGE), (end - PAGE, PAGE), (start + PAGE, end - start - 2 * PAGE)}
        return {run for run in runs if run[1] > 0}

    def borrow(self, address: int, nbytes: int) -> Bytes | None:
        """The program's own bytes, with what else is on their pages. None if it has none there."""
        if not self._connection.ask(Request.PROBE, address, nbytes):
            return None
        for run in self._runs(address, nbytes):
            if not self._borrowed[run] and not self._connection.ask(Request.SHARE, *run):
                return None
            self._borrowed[run] += 1
        start, end = pages_around(address, address + nbytes)
        # The engine looks at the words beside a range.
        return np.frombuffer(
            self._map(start - PAGE, end - start + 2 * PAGE),
            np.uint8,
            nbytes,
            address - start + PAGE,
        )

    def give_back(self, address: int, nbytes: int) -> None:
        for run in self._runs(address, nbytes):
            self._borrowed[run] -= 1
            if not self._borrowed[run]:
                self._connection.ask(Request.UNSHARE, *run)
                with self._map(*run) as pages:
                    pages.madvise(mmap.MADV_REMOVE)
