"""Picks sizes in a span: ones that the kernel takes, spread evenly in ratio, and within reach."""

import ast
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from gputool.devices.capacity import storage_obstacle
from gputool.devices.machine import available_memory
from gputool.devices.protocol import DeviceInfo
from gputool.devices.suitability import fits
from gputool.messages.errors import OutOfRange, UsageError
from gputool.probes.plan.cost import host_bytes
from gputool.probes.plan.sizes import SizeChooser
from gputool.spec.model import Configuration
from gputool.spec.plan import assignments
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.spans import Span
from gputool.tuning.spaces import Spaces, find_spaces
from gputool.tuning.trials import MAX_BUILDERS

# A size that is out of reach moves towards the smallest in so many steps.
SHRINKING_STEPS = 50
# Where the sizes that are searched lie along each range. The inner ones stand for most of a span,
# and the outer ones find what only its ends need.
INNER, OUTER = (0.25, 0.75), (0.05, 0.95)
# With more than two ranges, corners would repeat each extent, so these are spread all over.
MOST_SEARCHED = 12
# Rounding to so many bits makes any size a power of two.
ROUNDEST = 63


class Sampler:
    def __init__(self, span: Span, request: Request, device: DeviceInfo) -> None:
        self.span, self.rank, self._request, self.device = span, len(span.ranges), request, device
        # The tuner lowers these to what it has time for.
        self.most_work, self.most_elements = math.inf, math.inf
        self._spaces: dict[Problem, Spaces] = {}
        self._fits: dict[tuple[Problem, Configuration], bool] = {}
        variant = min(request.variants, key=lambda variant: len(variant.requires))
        first = Configuration(variant.name, variant.first_values)
        self._shapes = SizeChooser(span.base, first, device.facts, 0, constrained=False)
        self._has_divisors = self._looks_at_divisors()

    def _looks_at_divisors(self) -> bool:
        """Whether a condition may hold at some sizes and not at those beside them."""
        spec = self.span.base.spec
        varying, uneven = set(self.span.ranges), set[str]()
        for variant in self._request.variants:
            conditions = (*spec.requires, *variant.requires, *variant.constraints)
            named = [
                *spec.derived.items(),
                *variant.derived.items(),
                *(("", c) for c in conditions),
            ]
            for name, expression in named:
                if expression.names & varying:
                    varying.add(name)
                    nodes = ast.walk(expression.tree)
                    if expression.names & uneven or any(
                        isinstance(n, ast.Mod | ast.Eq) for n in nodes
                    ):
                        uneven.add(name)
        return "" in uneven

    def spaces(self, problem: Problem) -> Spaces:
        """Empty where the kernel cannot run."""
        if problem not in self._spaces:
            self._spaces[problem] = {} if self._why_not(problem) else self._spaces[problem]
        return self._spaces[problem]

    def _why_not(self, problem: Problem) -> str | None:
        try:
            problem.check()
            self._spaces[problem], notes = find_spaces(problem, self.device, self._request)
        except UsageError as error:
            return str(error)
        return None if self._spaces[problem] else " ".join(notes)

    def smallest(self) -> Problem:
        """Raises UsageError unless the kernel can run at both ends of each range."""
        for axis, end in itertools.product(range(self.rank), (0, 1)):
            self._check_end(axis, end)
        positions = itertools.chain([np.zeros(self.rank)], itertools.islice(self._spread(), 200))
        found = filter(None, (self._valid(self.span.at(position)) for position in positions))
        # With no such size, planning it says why.
        return min(itertools.islice(found, 3), key=lambda p: p.work, default=self.span.base)

    def _check_end(self, axis: int, end: int) -> None:
        tries = [
            self.span.at(end if other == axis else rest for other in range(self.rank))
            for rest in (0, 0.5, 1)
        ]
        if any(self._valid(p) if self._has_divisors else self.spaces(p) for p in tries):
            return
        if self._has_divisors and any(
            self._valid(self.span.at(p)) for p in itertools.islice(self._spread(), 50)
        ):
            return
        sizes = assignments(tries[0].shown_sizes)
        problem = f"is outside the kernel's limits at {sizes}"
        if self._has_divisors:
            problem = f"holds no size that the kernel takes. At {sizes}"
        raise OutOfRange(
            f"The span {self.span} {problem}: {self._why_not(tries[0])}\n"
            "Change the span in `sizes=`, so that the kernel runs at both its ends."
        )

    def _spread(self, start: int = 0) -> Iterator[np.ndarray]:
        """Any run of these covers the span evenly, as they step by powers of a golden ratio."""
        ratio = 2.0
        for _ in range(30):
            ratio = (1 + ratio) ** (1 / (self.rank + 1))
        steps = ratio ** -np.arange(1.0, self.rank + 1)
        return ((0.5 + count * steps) % 1 for count in itertools.count(start))

    def centre(self) -> Problem:
        return self.near([0.5] * self.rank, ROUNDEST * self._has_divisors) or self.smallest()

    def around_centre(self) -> list[Problem]:
        """The others to search, from the smallest up."""
        corners: Iterable[Iterable[float]] = itertools.islice(self._spread(1), MOST_SEARCHED)
        if self.rank <= 2:
            corners = [
                c for ends in (INNER, OUTER) for c in itertools.product(ends, repeat=self.rank)
            ]
        # Some configurations are only valid at round sizes, and others are needed for the rest.
        roundings = itertools.cycle((0, ROUNDEST, 2, 0) if self._has_divisors else (0,))
        found = list(map(self.near, corners, roundings))
        return sorted(dict.fromkeys(filter(None, found)), key=lambda problem: problem.work)

    def to_compare(self, count: int) -> list[Problem]:
        """The ends, and sizes all over. Programs use round sizes too, which caches treat apart."""
        found = [self.near([end] * self.rank) for end in (0, 1)]
        roundings = (0, ROUNDEST, 2, 0, 4, 3) if self._has_divisors else (0, ROUNDEST, 0, 0)
        # Each rounding has a run of its own, as every fourth of one run would lie on a line.
        runs = {bits: self._spread(1 + 77 * bits) for bits in roundings}
        for bits in itertools.islice(itertools.cycle(roundings), count):
            found.append(self.near(next(runs[bits]), bits))
        return list(dict.fromkeys(filter(None, found)))

    def unseen(self) -> Iterator[Problem]:
        return filter(None, map(self.near, itertools.islice(self._spread(1000), 200)))

    def near(self, position: Iterable[float], bits: int = 0) -> Problem | None:
        """One that the kernel takes. If it is out of reach, a smaller one of the same shape."""
        shares = np.array(list(position), float)
        for step in range(SHRINKING_STEPS, -1, -1):
            wanted = self._defined(self.span.at(shares * step / SHRINKING_STEPS))
            if wanted and self.is_in_reach(wanted):
                return self._valid(wanted, bits)
        return None

    def is_in_reach(self, problem: Problem) -> bool:
        device = self.device
        return (
            problem.work <= self.most_work
            and problem.elements <= self.most_elements
            and not storage_obstacle(problem.arrays, device)
            and host_bytes(problem, device, MAX_BUILDERS) <= max(available_memory() / 2, 2**28)
        )

    def _defined(self, wanted: Problem) -> Problem | None:
        """The nearest that meets the kernel's `requires`."""
        problem = self._shapes.nearest(wanted.sizes) if wanted.spec.requires else wanted
        try:
            problem.check()
        except UsageError:
            return None
        return problem if self.span.holds(problem) else None

    def _valid(self, wanted: Problem, bits: int = 0) -> Problem | None:
        """Rounded to multiples of 2**bits if the kernel takes those, and else more or less."""
        others = range(bits + 1, ROUNDEST) if self._has_divisors else ()
        steps = (2**tried for tried in (bits, *others, *reversed(range(bits))))
        for rounded in dict.fromkeys(self._rounded(wanted, step) for step in steps):
            if (problem := self._defined(rounded)) and self.spaces(problem):
                is_larger = bits > 0 and problem.work > wanted.work
                if not is_larger or self.is_in_reach(problem):
                    return problem
        return None

    def _rounded(self, problem: Problem, step: int) -> Problem:
        """Each size to a multiple of `step`, or of the greatest power of two that it can have."""
        sizes = {}
        for name, (low, high) in self.span.ranges.items():
            extent, unit = problem.sizes[name], step
            while not (multiples := _multiples_beside(extent, unit, low, high)):
                unit //= 2
            sizes[name] = min(multiples, key=lambda multiple: abs(multiple - extent))
        return problem.resized(sizes)

    def takes(self, problem: Problem, configuration: Configuration) -> bool:
        if (key := (problem, configuration)) not in self._fits:
            self._fits[key] = fits(problem, configuration, self.device)
        return self._fits[key]

    def configurations_at(self, problem: Problem) -> Iterator[Configuration]:
        for space in self.spaces(problem).values():
            for batch in space.batches(np.random.default_rng(0)):
                yield from (space.configuration_at(tuple(point)) for point in batch.tolist())

    def default_at(self, problem: Problem) -> Configuration:
        return next(iter(self.spaces(problem)))

    def is_cut_short(self) -> bool:
        """Whether the largest sizes are out of reach."""
        largest = self._defined(self.span.at([1.0] * self.rank))
        return largest is not None and not self.is_in_reach(largest)


def _multiples_beside(extent: int, unit: int, low: int, high: int) -> list[int]:
    below = extent // unit * unit
    near = [below, below + unit] if unit <= max(extent, 1) else []
    return [multiple for multiple in near if low <= multiple <= high]
