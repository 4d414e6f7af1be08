"""Chooses which configurations to check when a kernel has too many to check them all."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gputool.spec.model import Configuration, KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.space import Space

# A space up to this size is checked whole. From a larger one, at most twice as many are drawn.
WHOLE_SPACE = 12
POOL_POINTS = 20_000


@dataclass(frozen=True)
class Sample:
    configurations: list[Configuration]
    # How many are valid. None if there are too many to count.
    total: int | None


def every_problem(
    spec: KernelSpec, dtype: str | None, options: Mapping[str, Value]
) -> Iterator[Problem]:
    """Each dtype with each combination of options, except where one was chosen."""
    open_options = {name: values for name, values in spec.options.items() if name not in options}
    for row in itertools.product(*open_options.values()):
        chosen = {**options, **dict(zip(open_options, row, strict=True))}
        for one_dtype in [dtype] if dtype else spec.dtypes:
            yield Problem.create(spec, one_dtype, chosen)


def covering_sample(space: Space, seed: int, thorough: bool) -> Sample:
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
    points = [space.default]
    if len(pool) <= whole:
        points += sorted(map(tuple, pool.tolist()))
    else:
        novel = pool != np.array(points[0])
        while novel.any() and len(points) < 2 * whole:
            points.append(tuple(pool[novel.sum(axis=1).argmax()].tolist()))
            novel &= pool != np.array(points[-1])
        if thorough:
            points += map(tuple, pool[: max(0, whole - len(points))].tolist())
    values = map(space.values_at, dict.fromkeys(points))
    return Sample([Configuration(space.variant, parameters) for parameters in values], total)
