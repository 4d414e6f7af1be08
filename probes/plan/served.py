"""The sizes at which a configuration of a span is checked, besides those that every one gets."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gputool.probes.plan.sizes import SMALL_WORK, SizeChooser
from gputool.profiles.profile import SpanRecord
from gputool.spec.plan import assignments
from gputool.spec.problem import Problem
from gputool.spec.spans import TIMES, Ranges, Span, is_inside

# In all of a configuration's regions together.
DRAWS = 24
# For one region, much of whose ranges may lie past the bound on their product.
MOST_DRAWS, MOST_CORNERS = 200, 32
# Those that are not small may together have this many times the work and the elements of the
# largest that was timed, or else this much.
ALLOWANCE, LEAST_WORK, LEAST_ELEMENTS = 3, 2**26, 2**23
SMALL_ELEMENTS = 2**17


@dataclass(frozen=True, eq=False)
class Served:
    regions: Sequence[Ranges]
    # Those that were timed, and so are known to be within reach.
    timed: Sequence[Problem]

    @classmethod
    def of(cls, record: SpanRecord, base: Problem) -> "Served":
        regions = [{name: (low, high) for name, (low, high) in r.items()} for r in record.serves]
        return cls(regions, [base, *(base.resized(sample.sizes) for sample in record.samples)])

    def problems(self, shapes: SizeChooser, seed: int) -> tuple[list[Problem], list[str]]:
        """The corners of each region and sizes drawn inside it, and a note on those left out."""
        rng, corners, drawn = np.random.default_rng(abs(seed)), list[Problem](), list[Problem]()
        for region in self.regions:
            box = Span(
                shapes.base, {name: ends for name, ends in region.items() if TIMES not in name}
            )
            draws = map(box.at, rng.random((MOST_DRAWS, len(box.ranges))))
            inside = [p for p in (*draws, *self.timed) if is_inside(region, p.sizes)]
            drawn += inside[: math.ceil(DRAWS / len(self.regions))]
            corners += _corners(box, region, inside[0]) if inside else []
        corners, drawn = self._valid(corners, shapes), self._valid(drawn, shapes)
        timed = self._valid(self.timed, shapes) or [shapes.base]
        work_left = max(LEAST_WORK, *(ALLOWANCE * problem.work for problem in timed))
        elements_left = max(LEAST_ELEMENTS, *(ALLOWANCE * problem.elements for problem in timed))
        kept, left_out = [], []
        for problem in dict.fromkeys([*sorted(corners, key=lambda p: -p.work), *drawn]):
            if problem.work <= SMALL_WORK and problem.elements <= SMALL_ELEMENTS:
                kept.append(problem)
            elif problem.work <= work_left and problem.elements <= elements_left:
                work_left -= problem.work
                elements_left -= problem.elements
                kept.append(problem)
            elif problem.work > max(known.work for known in timed):
                left_out.append(problem)
        reason = "it serves this size, which would take too much time or memory to check"
        notes = [f"{assignments(problem.shown_sizes)}: {reason}" for problem in left_out[:1]]
        return sorted(kept, key=lambda problem: problem.work), notes

    def _valid(self, wanted: Sequence[Problem], shapes: SizeChooser) -> list[Problem]:
        """Each moved to the nearest sizes that the configuration takes, if it serves those."""
        return [
            problem
            for problem in (shapes.nearest(problem.sizes) for problem in wanted)
            if any(is_inside(region, problem.sizes) for region in self.regions)
            if shapes.is_valid(problem)
        ]


def _corners(box: Span, region: Ranges, inside: Problem) -> Iterator[Problem]:
    """One that is past the bound on the product is moved towards `inside`, until it is not."""
    middle = np.array(box.position_of(inside))
    for corner in itertools.islice(itertools.product((1, 0), repeat=len(box.ranges)), MOST_CORNERS):
        way = (box.at(middle + (corner - middle) * share) for share in np.linspace(1, 0, 50)[1:])
        yield next(
            (p for p in itertools.chain([box.at(corner)], way) if is_inside(region, p.sizes)),
            inside,
        )
