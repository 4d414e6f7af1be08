"""Chooses which configurations to check when a kernel has too many to check them all."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gputool.spec.model import Configuration
from gputool.spec.plan import Value
from gputool.spec.space import Point, Space

POOL_POINTS = 20_000
NEW_VALUE, AWKWARD_PAIR = 10_000, 10


@dataclass(frozen=True)
class Sample:
    configurations: list[Configuration]
    # How many are valid. None if there are too many to count.
    total: int | None


def _worth_of_pairs(first: Sequence[Value], second: Sequence[Value]) -> NDArray[np.float32]:
    """Where not all pairs fit, those come first in which neither value divides the other."""
    left, right = (
        np.array([v if isinstance(v, int) and v > 0 else 1 for v in values], object)
        for values in (first, second)
    )
    awkward = np.logical_and(left[:, None] % right != 0, right % left[:, None] != 0)
    return np.where(awkward, AWKWARD_PAIR, 1).astype(np.float32)


def covering_sample(space: Space, default: Configuration, seed: int, count: int) -> Sample:
    """The default first, then those that add the most values, and then the most pairs of them."""
    rng = np.random.default_rng(abs(seed))
    batches = space.batches(rng)
    pool, is_whole = next(batches), False
    while len(pool) <= POOL_POINTS and not is_whole:
        batch = next(batches, None)
        if batch is None:
            is_whole = True
        elif len(batch):
            pool = np.concatenate([pool, batch])
        else:
            break
    total = len(pool) if is_whole else None
    pool = pool[:POOL_POINTS]
    points = [cast(Point, space.point_of(default.parameters))]
    if len(pool) <= count:
        points += sorted(map(tuple, pool.tolist()))
    else:
        # For each parameter and each pair of them, what is gained by each value or pair of values.
        lists = list(space.parameters.values())
        gains = {
            (i, i): np.full((len(values),) * 2, NEW_VALUE, np.float32)
            for i, values in enumerate(lists)
            if len(values) > 1
        }
        for i, j in itertools.combinations([i for i, _ in gains], 2):
            gains[i, j] = _worth_of_pairs(lists[i], lists[j])
        while len(points) < count:
            scores = np.zeros(len(pool))
            for (i, j), gain in gains.items():
                gain[points[-1][i], points[-1][j]] = 0
                scores += gain[pool[:, i], pool[:, j]]
            scores[(pool[:, None] == np.array(points)).all(axis=2).any(axis=1)] = -1
            points.append(tuple(pool[scores.argmax()].tolist()))
    return Sample(list(map(space.configuration_at, dict.fromkeys(points))), total)
