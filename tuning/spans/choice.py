"""The configurations that are chosen for a span, and where that choice is in doubt."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gputool.profiles import lookup
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.spec.spans import Ranges, is_inside
from gputool.tuning.spans.sampling import Sampler
from gputool.tuning.spans.timings import Timings

# At one time, for each range of the span.
ADDED_SIZES = 3
# Sizes that lie nearer than this, in shares of the ranges, need none between them.
NEAR_ENOUGH = 0.004
# Beyond this, a region is taken on trust.
FAR, MOST_CORNERS = 0.12, 32
# A greater loss, or a configuration that is not valid, counts as this much.
LARGEST_STAKE = math.log(4)


@dataclass(frozen=True)
class Choice:
    # In order of precedence.
    regions: Mapping[Configuration, list[Ranges]]
    sampler: Sampler

    def at(self, problem: Problem) -> Configuration | None:
        """As `load` would pick it. None for the default."""

        def distance(configuration: Configuration) -> float:
            fixed = {name: (extent, extent) for name, extent in problem.sizes.items()}
            return lookup.distance_to(
                [{**fixed, **r} for r in self.regions[configuration]], problem
            )

        nearest_first = sorted(self.regions, key=distance)
        return next((c for c in nearest_first if self.sampler.takes(problem, c)), None)


def between_neighbours(choice: Choice, timings: Timings) -> list[Problem]:
    """New sizes, where neighbours lie far apart and each one's pick loses much at the other."""
    chosen, sampler = list(choice.regions), choice.sampler
    picked = {problem: pick for problem in timings.compared if (pick := choice.at(problem))}
    picks = list(map(chosen.index, picked.values()))
    losses = np.minimum(timings.expected_losses(list(picked), chosen), LARGEST_STAKE)
    positions = np.array(list(map(sampler.span.position_of, picked)))
    stakes = []
    for i, j in itertools.combinations(range(len(picks)), 2):
        middle, gap = (positions[i] + positions[j]) / 2, math.dist(positions[i], positions[j])
        # They are neighbours if no other size lies nearer to the point between them.
        are_neighbours = np.linalg.norm(positions - middle, axis=1).min() > 0.49 * gap
        if picks[i] != picks[j] and gap > NEAR_ENOUGH and are_neighbours:
            swapped = losses[i, picks[j]] + losses[j, picks[i]]
            at_stake = swapped - losses[i, picks[i]] - losses[j, picks[j]]
            stakes.append((at_stake * gap, middle.tolist()))
    highest = sorted(stakes, reverse=True)[: ADDED_SIZES * sampler.rank]
    found = filter(None, (sampler.near(middle) for _, middle in highest))
    return [problem for problem in dict.fromkeys(found) if problem not in timings.compared]


def far_corners(choice: Choice, timings: Timings) -> list[Problem]:
    """Corners of regions that lie farthest from any size at which their pick was compared."""
    sampler, span, gaps = choice.sampler, choice.sampler.span, {}
    for region in itertools.chain(*choice.regions.values()):
        own = [span.position_of(p) for p in timings.compared if is_inside(region, p.sizes)]
        ends = itertools.product(*(region[name] for name in span.ranges))
        for extents in itertools.islice(ends, MOST_CORNERS):
            corner = span.base.resized(dict(zip(span.ranges, extents, strict=True)))
            if own and is_inside(region, corner.sizes):
                position = tuple(span.position_of(corner))
                gaps[position] = min(math.dist(position, other) for other in own)
    farthest = sorted((p for p in gaps if gaps[p] > FAR), key=gaps.__getitem__, reverse=True)
    found = dict.fromkeys(filter(None, map(sampler.near, farthest[: 3 * ADDED_SIZES])))
    return [problem for problem in found if problem not in timings.compared][:ADDED_SIZES]
