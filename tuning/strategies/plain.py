"""The strategies that learn nothing from the times they are told."""

import functools
from collections.abc import Iterator

from gputool.spec.space import Point, Points
from gputool.tuning.strategies.base import Strategy


class Random(Strategy):
    # Workers then seldom wait for each other's builds.
    lookahead = 4

    def propose(self) -> Point | None:
        return next((point for point in self._points if point not in self.taken), None)

    @functools.cached_property
    def _points(self) -> Iterator[Point]:
        return (tuple(row) for batch in self.batches for row in self._arrange(batch))

    def _arrange(self, batch: Points) -> list[list[int]]:
        rows: list[list[int]] = batch.tolist()
        return rows


class Exhaustive(Random):
    """In the order listed. A space too large for one batch is covered batch by batch."""

    def _arrange(self, batch: Points) -> list[list[int]]:
        return sorted(batch.tolist())
