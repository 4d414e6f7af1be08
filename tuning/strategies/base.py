"""What every strategy is."""

import itertools
from abc import ABC, abstractmethod

import numpy as np

from gputool.spec.space import Grid, Point

# Milliseconds, or None for a point that failed.
Times = dict[Point, float | None]


class Strategy(ABC):
    """Proposes points of one space, each at most once. Several may be out at the same time."""

    # How many points for each worker may be asked for before any is timed.
    lookahead = 1

    def __init__(self, space: Grid, rng: np.random.Generator) -> None:
        self.space = space
        self.rng = rng
        self.taken: set[Point] = set()
        # Those that are taken, and have no time yet.
        self.out: dict[Point, None] = {}
        self.times: Times = {}
        # An empty batch means that a long search found no more.
        self.batches = itertools.takewhile(len, space.batches(rng))

    @abstractmethod
    def propose(self) -> Point | None:
        """A point that is not in `taken`, or None when there is none left."""

    def guide(self, times: Times) -> None:  # noqa: B027
        """Offers times from another device or size. Their points need not be valid here."""

    def take(self, point: Point) -> None:
        self.taken.add(point)
        self.out[point] = None

    def tell(self, point: Point, time_ms: float | None) -> None:
        self.taken.add(point)
        self.out.pop(point, None)
        self.times[point] = time_ms
