"""The default search: a Gaussian process over speeds, asked for the expected improvement."""

import heapq
import itertools
import math

import numpy as np

from gputool.spec.space import Grid, Point, Points
from gputool.tuning.strategies.base import Strategy, Times
from gputool.tuning.strategies.process import Floats, Likeness, Process, oddities

# Each of the first trials is the roundest of DRAWS random points.
RANDOM_TRIALS, DRAWS = 6, 10
# Valid points held in memory, and how many of them are scored for one pick.
POOL_POINTS = 50_000
FIRST_BATCHES = 8
CANDIDATES = 1500
# The cost of a pick grows with the cube of this. Past it, the model sees the best and a sample,
# and each fit serves several picks.
MAX_OBSERVATIONS, PICKS_FROM_ONE_FIT = 200, 8
# The targets are scaled by clipped times, which understates how good an unseen point can be.
OPTIMISM = 1.5
# The share of the trials whose speeds are told apart. The narrow one resolves the best, and the
# wide one shows broad trends, so picks take them in turn. With a guide, it is always the wide one.
NARROW_SHARE, WIDE_SHARE = 0.45, 0.9
# One pick in this many is confined to the neighbours of the best.
LOCAL_EVERY = 4
# In standard deviations, what a value that is no power of two is first expected to cost, as
# hardware favours those; and how far the guides together are first believed.
ODDNESS_COST, GUIDE_TRUST = 0.8, 0.7
# How far the trials may show each of those to be off.
ODDNESS_DOUBT, GUIDE_DOUBT = 0.22, 0.3
# A guide with fewer different times than this only has leaders to offer.
LEAST_GUIDE = 8
# So many of a guide's best are among the candidates for each pick.
GUIDE_CANDIDATES = 30


def _targets(times: list[float | None], share: float) -> Floats:
    """Lower is faster. All but the fastest `share` count as equally slow."""
    speeds = np.array([1 / max(time, 1e-9) if time is not None else 0 for time in times])
    floor = np.quantile(speeds[speeds > 0], 1 - share) if speeds.any() else 0
    speeds = np.maximum(speeds, floor) if floor < speeds.max() else speeds
    return np.asarray((speeds.mean() - speeds) / (speeds.std() or 1))


def _expected_improvement(gain: Floats, deviation: Floats) -> Floats:
    z = gain / deviation
    below = np.array(list(map(math.erfc, (z / -math.sqrt(2)).tolist()))) / 2
    return np.asarray(deviation * (z * below + np.exp(-z * z / 2) / math.sqrt(math.tau)))


class ModelGuided(Strategy):
    def __init__(self, space: Grid, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._likeness = Likeness(space)
        self._is_odd = [np.array(oddities(values), float) for values in space.parameters.values()]
        self._pool = np.empty((0, len(space.parameters)), np.int16)
        self._picks = 0
        self._ready: list[Point] = []
        # The best so far in order, and an even sample of all.
        self._leaders: dict[Point, float] = {}
        self._sampled: list[Point] = []
        self._guides: list[Process] = []
        self._suggested = self._pool

    def guide(self, times: Times) -> None:
        if len(set(times.values()) - {None}) < LEAST_GUIDE:
            return
        every, half = list(times), MAX_OBSERVATIONS // 2
        best = sorted(filter(times.get, times), key=lambda point: times[point] or 0)[:half]
        drawn = [every[i] for i in self.rng.permutation(len(every))[:half]]
        points = np.array(kept := list(dict.fromkeys(best + drawn)), np.int16)
        targets = _targets([times[point] for point in kept], WIDE_SHARE)
        self._guides.append(Process(self._likeness, points, np.empty((len(kept), 0)), targets))
        suggested = np.concatenate(
            [points[:GUIDE_CANDIDATES], *map(self.space.neighbours, best[:3])]
        )
        self._suggested = np.concatenate([self._suggested, suggested[self.space.valid(suggested)]])

    def tell(self, point: Point, time_ms: float | None) -> None:
        if point not in self.times:
            if len(self._sampled) < MAX_OBSERVATIONS:
                self._sampled.append(point)
            elif (place := self.rng.integers(len(self.times) + 1)) < MAX_OBSERVATIONS:
                self._sampled[place] = point
        super().tell(point, time_ms)
        self._leaders.pop(point, None)
        if time_ms is not None:
            self._leaders[point] = time_ms
            best = heapq.nsmallest(MAX_OBSERVATIONS // 2, self._leaders.items(), lambda x: x[1])
            self._leaders = dict(best)

    def propose(self) -> Point | None:
        self._ready = [point for point in self._ready if point not in self.taken] or self._choose()
        return self._ready.pop(0) if self._ready else None

    def _choose(self) -> list[Point]:
        self._picks += 1
        leaders, candidates = list(self._leaders), list[Point]()
        is_early = len(self.times) < RANDOM_TRIALS or len(set(self._leaders.values())) < 2
        if is_early and not (self._guides and leaders):
            drawn = self._sample(DRAWS)
            return drawn and [drawn[self._oddness(np.array(drawn, np.int16)).argmin()]]
        if self._picks % LOCAL_EVERY == 1 and not is_early:
            candidates = self._around(leaders[:1])
        if not candidates:
            candidates = self._sample(CANDIDATES) + self._around(leaders[:5])
            candidates += self._untaken(self._suggested)
        if not candidates:
            return []
        count = 1 if len(self.times) <= MAX_OBSERVATIONS else PICKS_FROM_ONE_FIT
        order = np.argsort(-self._improvement(np.array(candidates, np.int16)), kind="stable")
        return [candidates[i] for i in order[:count]]

    def _oddness(self, points: Points) -> Floats:
        each = (is_odd[points[:, column]] for column, is_odd in enumerate(self._is_odd))
        return sum(each, np.zeros(len(points)))

    def _untaken(self, points: Points) -> list[Point]:
        return [point for point in map(tuple, points.tolist()) if point not in self.taken]

    def _around(self, points: list[Point]) -> list[Point]:
        found = [near for point in points for near in self._untaken(self.space.neighbours(point))]
        return [found[i] for i in self.rng.permutation(len(found))[:CANDIDATES]]

    def _sample(self, count: int) -> list[Point]:
        """A point that is found taken leaves the pool, so that drawing never slows."""
        while True:
            for _ in range(1 if len(self._pool) else FIRST_BATCHES):
                if len(self._pool) < POOL_POINTS:
                    self._pool = np.concatenate([self._pool, next(self.batches, self._pool[:0])])
            drawn = self.rng.choice(len(self._pool), min(len(self._pool), count), False)
            points = list(map(tuple, self._pool[drawn].tolist()))
            is_taken = np.array([point in self.taken for point in points], bool)
            self._pool = np.delete(self._pool, drawn[is_taken], 0)
            if not len(drawn) or not is_taken.all():
                return list(itertools.compress(points, ~is_taken))

    def _hints(self, points: Points) -> Floats:
        none = np.empty((len(points), 0))
        return np.column_stack(
            [self._oddness(points), *(g.mean(points, none) for g in self._guides)]
        )

    def _improvement(self, candidates: Points) -> Floats:
        is_crowded = len(self.times) > MAX_OBSERVATIONS
        sampled = self._sampled[: MAX_OBSERVATIONS // 2] if is_crowded else self._sampled
        # A point that is still out counts as slow, which spreads a batch of picks.
        observed = list(dict.fromkeys([*self._leaders, *sampled, *self.out]))
        points, targets = (
            np.array(observed, np.int16),
            _targets(
                list(map(self.times.get, observed)),
                WIDE_SHARE if self._guides or not self._picks % 2 else NARROW_SHARE,
            ),
        )
        centre = (hints := self._hints(points)).mean(axis=0)
        hints, wanted = hints - centre, self._hints(candidates) - centre
        trust = np.array([ODDNESS_COST, *(GUIDE_TRUST / len(self._guides) for _ in self._guides)])
        doubt = np.array([ODDNESS_DOUBT, *(GUIDE_DOUBT for _ in self._guides)])
        process = Process(self._likeness, points, hints * doubt, targets - hints @ trust)
        mean, deviation = process.predict(candidates, wanted * doubt)
        return _expected_improvement(targets.min() - mean - wanted @ trust, OPTIMISM * deviation)
