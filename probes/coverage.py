"""Chooses which configurations to check when a kernel has too many to check them all."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from gputool.spec.model import Configuration
from gputool.spec.space import Point, Space

# A space up to this size is checked whole. From a larger one, at most twice as many are drawn.
WHOLE_SPACE = 12
POOL_POINTS = 20_000


@dataclass(frozen=True)
class Sample:
    configurations: list[Configuration]
    # How many are valid. None if there are too many to count.
    total: int | None


def covering_sample(space: Space, default: Configuration, seed: int, thorough: bool) -> Sample:
    """The default first, then few configurations that between them use every value."""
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
    whole = WHOLE_SPACE * (4 if thorough else 1)
    points = [cast(Point, space.point_of(default.parameters))]
    if len(pool) <= whole:
        points += sorted(map(tuple, pool.tolist()))
    else:
        novel = pool != np.array(points[0])
        while novel.any() and len(points) < 2 * whole:
            points.append(tuple(pool[novel.sum(axis=1).argmax()].tolist()))
            novel &= pool != np.array(points[-1])
        if thorough:
            points += map(tuple, pool[: max(0, whole - len(points))].tolist())
    return Sample(list(map(space.configuration_at, dict.fromkeys(points))), total)
