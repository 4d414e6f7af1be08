"""A Gaussian process over the points of a space."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.spec.plan import Value
from gputool.spec.space import Grid, Points

Floats = NDArray[np.floating[Any]]
# How far apart two values of a parameter are: by rank, by being different at all, and by one
# being a power of two.
RANK_WEIGHT, IDENTITY_WEIGHT, POWER_WEIGHT = 1.0, 0.07, 0.4
# Of the variance of the targets, the part that is put down to noise.
NOISE = 0.004
# The squared length scale, for each parameter that varies.
LENGTH = 1.8


def oddities(values: tuple[Value, ...]) -> list[bool]:
    """Which values are sizes that are no power of two. A list 0, 1, 2 and on numbers choices."""
    if set(values) == set(range(len(values))):
        return [False] * len(values)
    return [not isinstance(v, str) and v > 0 and not math.log2(v).is_integer() for v in values]


def _squared_distances(values: tuple[Value, ...]) -> Floats:
    """Between every two values of one parameter."""
    numbers = [value for value in values if not isinstance(value, str)]
    table = IDENTITY_WEIGHT * (1 - np.eye(len(values), dtype=np.float32))
    if len(numbers) < len(values):
        return np.asarray(table * (1 + RANK_WEIGHT / IDENTITY_WEIGHT / 2))
    ranks = np.argsort(np.argsort(numbers)) / max(len(values) - 1, 1)
    table += RANK_WEIGHT * np.subtract.outer(ranks, ranks) ** 2
    if len(values) > 2:
        table += POWER_WEIGHT * np.not_equal.outer(odd := oddities(values), odd)
    return np.asarray(table)


class Likeness:
    """How alike the times of two points are expected to be: Matern 5/2."""

    def __init__(self, space: Grid) -> None:
        columns = enumerate(space.parameters.values())
        self._tables = {i: _squared_distances(values) for i, values in columns if len(values) > 1}

    def between(self, left: Points, right: Points) -> Floats:
        squared = np.zeros((len(left), len(right)), np.float32)
        for column, table in self._tables.items():
            squared += table[:, right[:, column]][left[:, column]]
        distance = np.sqrt(squared * (5 / (LENGTH * max(len(self._tables), 1))))
        return np.asarray((1 + distance + distance * distance / 3) * np.exp(-distance))


class Process:
    """`hints` has a column for each thing that may predict the targets, by a weight near ±1."""

    def __init__(self, likeness: Likeness, points: Points, hints: Floats, targets: Floats) -> None:
        self._likeness, self._points, self._hints = likeness, points, hints
        self._inverse = np.linalg.inv(self._covariance(points, hints) + NOISE * np.eye(len(points)))
        self._pull = self._inverse @ targets
        self._variance = max(float(targets @ self._pull) / len(points), 1e-9)

    def _covariance(self, points: Points, hints: Floats) -> Floats:
        return self._likeness.between(points, self._points) + hints @ self._hints.T

    def mean(self, points: Points, hints: Floats) -> Floats:
        return self._covariance(points, hints) @ self._pull

    def predict(self, points: Points, hints: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation."""
        between = self._covariance(points, hints)
        unknown = 1 + (hints * hints).sum(axis=1)
        unknown -= np.einsum("ij,ij->i", between @ self._inverse, between)
        return between @ self._pull, np.sqrt(np.maximum(unknown, 1e-9) * self._variance)
