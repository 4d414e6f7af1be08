"""The default search: a Gaussian process over log times, asked for the expected improvement."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.spec.plan import Value
from gputool.spec.space import Grid, Point, Points
from gputool.tuning.strategies.base import Strategy

RANDOM_TRIALS = 7
# Valid points held in memory, and how many of them are scored for one pick.
POOL_POINTS = 50_000
FIRST_BATCHES = 8
CANDIDATES = 1500
# The cost of a pick grows with the cube of this. Past it, the model sees the best and a sample.
MAX_OBSERVATIONS = 300
# How far apart two values of a parameter are: by rank, by being different at all, and by one
# being a power of two.
RANK_WEIGHT, IDENTITY_WEIGHT, POWER_WEIGHT = 1.0, 0.2, 0.5
# Of the variance of the times, the part that is put down to noise.
NOISE = 0.005
# The squared length scale, for each parameter that varies.
LENGTH = 1.5
# The targets are scaled by clipped times, which understates how good an unseen point can be.
OPTIMISM = 1.4
# One pick in this many is confined to the neighbours of the best.
LOCAL_EVERY = 4
Floats = NDArray[np.floating[Any]]


def _is_power_of_two(value: Value) -> bool:
    """0 counts, so that a switch is not pushed to 1."""
    return not isinstance(value, str) and (value <= 0 or math.log2(value).is_integer())


def _squared_distances(values: tuple[Value, ...]) -> Floats:
    """Between every two values of one parameter."""
    numbers = [value for value in values if not isinstance(value, str)]
    table = IDENTITY_WEIGHT * (1 - np.eye(len(values), dtype=np.float32))
    if len(numbers) < len(values):
        return np.asarray(table * (1 + RANK_WEIGHT / IDENTITY_WEIGHT / 2))
    ranks = np.argsort(np.argsort(numbers)) / max(len(values) - 1, 1)
    table += RANK_WEIGHT * np.subtract.outer(ranks, ranks) ** 2
    if len(values) > 2:
        powers = list(map(_is_power_of_two, numbers))
        table += POWER_WEIGHT * np.not_equal.outer(powers, powers)
    return np.asarray(table)


class ModelGuided(Strategy):
    def __init__(self, space: Grid, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._tables = [_squared_distances(values) for values in space.parameters.values()]
        self._pool = np.empty((0, len(self._tables)), np.int16)
        self._picks = 0

    def propose(self) -> Point | None:
        self._picks += 1
        timed = {point: time for point, time in self.times.items() if time is not None}
        if len(self.times) < RANDOM_TRIALS or len(set(timed.values())) < 2:
            # Of two random points, the one with more powers of two, which hardware favours.
            return max(self._sample(2), key=self._roundness, default=None)
        leaders = sorted(timed, key=timed.__getitem__)
        candidates = self._around(leaders[:1]) if self._picks % LOCAL_EVERY == 1 else []
        candidates = candidates or self._sample(CANDIDATES) + self._around(leaders[:5])
        if not candidates:
            return None
        return candidates[int(self._improvement(np.array(candidates), leaders).argmax())]

    def _roundness(self, point: Point) -> int:
        return sum(map(_is_power_of_two, self.space.values_at(point).values()))

    def _untaken(self, points: Points) -> list[Point]:
        return [point for point in map(tuple, points.tolist()) if point not in self.taken]

    def _around(self, points: list[Point]) -> list[Point]:
        found = [near for point in points for near in self._untaken(self.space.neighbours(point))]
        return [found[i] for i in self.rng.permutation(len(found))[:CANDIDATES]]

    def _sample(self, count: int) -> list[Point]:
        for _ in range(1 if len(self._pool) else FIRST_BATCHES):
            if len(self._pool) < POOL_POINTS + len(self.taken):
                self._pool = np.concatenate([self._pool, next(self.batches, self._pool[:0])])
        # With this many drawn, `count` are untaken if the pool has them at all.
        drawn = self.rng.choice(
            len(self._pool), min(len(self._pool), count + len(self.taken)), False
        )
        return self._untaken(self._pool[drawn])[:count]

    def _covariance(self, left: Points, right: Points) -> Floats:
        """Matern 5/2."""
        squared = np.zeros((len(left), len(right)), np.float32)
        varying = 0
        for column, table in enumerate(self._tables):
            if len(table) > 1:
                squared += table[:, right[:, column]][left[:, column]]
                varying += 1
        distance = np.sqrt(squared * (5 / (LENGTH * varying)))
        return np.asarray((1 + distance + distance * distance / 3) * np.exp(-distance))

    def _improvement(self, candidates: Points, leaders: list[Point]) -> Floats:
        # How slow the slow half is says nothing about where the best is, so it is clipped.
        logs = {p: math.log(max(time, 1e-9)) for p, time in self.times.items() if time is not None}
        clip = float(np.median(list(logs.values())))
        if clip == min(logs.values()):
            clip = max(logs.values())
        observed = list(self.times)
        if len(observed) > MAX_OBSERVATIONS:
            sample = self.rng.permutation(len(observed))[: MAX_OBSERVATIONS // 2]
            observed = list({*leaders[: MAX_OBSERVATIONS // 2], *(observed[i] for i in sample)})
        # A point that is still out counts as slow, which spreads a batch of picks.
        observed += sorted(self.taken - set(self.times))
        targets = np.array([min(logs.get(point, clip), clip) for point in observed])
        targets = (targets - targets.mean()) / (targets.std() or 1)
        points = np.array(observed)
        covariance = self._covariance(points, points) + NOISE * np.eye(len(points))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        whitened = whitening @ self._covariance(candidates, points).T
        mean = (whitening @ targets) @ whitened
        deviation = OPTIMISM * np.sqrt(
            np.maximum(1 - np.einsum("ij,ij->j", whitened, whitened), 1e-9)
        )
        z = (targets.min() - mean) / deviation
        below = np.array([math.erfc(value) / 2 for value in (z / -math.sqrt(2)).tolist()])
        return np.asarray(deviation * (z * below + np.exp(-z * z / 2) / math.sqrt(math.tau)))
