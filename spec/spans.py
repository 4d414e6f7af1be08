"""A span: the problems whose sizes lie in given ranges."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gputool.messages.errors import OutOfRange, UsageError
from gputool.spec.model import KernelSpec, describe_problem
from gputool.spec.plan import Value
from gputool.spec.problem import Problem

# For some sizes, the least and the greatest extent. Both count.
# Those of a region may also bound the product of some, under a name such as "rows*cols".
Ranges = Mapping[str, tuple[int, int]]
TIMES = "*"


def extent_of(name: str, sizes: Mapping[str, int]) -> int:
    return math.prod(sizes[factor] for factor in name.split(TIMES))


def is_inside(region: Mapping[str, Sequence[int]], sizes: Mapping[str, int]) -> bool:
    return all(low <= extent_of(name, sizes) <= high for name, (low, high) in region.items())


def ranges_text(ranges: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """Each as a user writes it."""
    return {
        name: str(low) if low == high else f"{low}..{high}" for name, (low, high) in ranges.items()
    }


@dataclass(frozen=True)
class Span:
    # It has the dtype, the options, and the sizes that are not in `ranges`.
    base: Problem
    ranges: Ranges

    def __str__(self) -> str:
        base = self.base
        sizes = {**base.shown_sizes, **ranges_text(self.ranges)}
        in_order = {name: sizes[name] for name in base.sizes if name in sizes}
        return describe_problem(base.spec.name, base.dtype, base.options, in_order)

    def at(self, position: Iterable[float]) -> Problem:
        """`position` goes from 0 to 1 along each range, in equal ratios."""
        sizes = {}
        for (name, (low, high)), share in zip(self.ranges.items(), position, strict=True):
            extent = round((low + 1) * ((high + 1) / (low + 1)) ** share) - 1
            sizes[name] = high if share >= 1 else min(max(extent, low), high)
        return self.base.resized(sizes)

    def position_of(self, problem: Problem) -> list[float]:
        return [
            math.log((problem.sizes[name] + 1) / (low + 1)) / math.log((high + 1) / (low + 1))
            if low < high
            else 0.0
            for name, (low, high) in self.ranges.items()
        ]

    def holds(self, problem: Problem) -> bool:
        ranges = {name: (extent, extent) for name, extent in self.base.sizes.items()}
        return is_inside({**ranges, **self.ranges}, problem.sizes)


def span_of(
    spec: KernelSpec, dtype: str | None, options: Mapping[str, Value], sizes: Mapping[str, Any]
) -> Span:
    """Checks what a user chose. Each size is an extent or a pair of ends. None need be a pair."""
    pairs = {
        name: _ends(spec, name, given)
        for name, given in sizes.items()
        if name in spec.sizes and isinstance(given, tuple | list)
    }
    lows = {**sizes, **{name: low for name, (low, _) in pairs.items()}}
    ranges = {name: pairs[name] for name in spec.sizes if len(set(pairs.get(name, ()))) == 2}
    return Span(Problem.create(spec, dtype, options, lows), ranges)


def _ends(spec: KernelSpec, name: str, given: Any) -> tuple[int, int]:
    if len(given) != 2 or not all(isinstance(end, numbers.Integral) for end in given):
        raise UsageError(f"{spec.name}: a span of {name} is two whole numbers, not {given!r}.")
    (low, high), rule = map(int, given), spec.sizes[name]
    span = f"{spec.name}: the span {name}={low}..{high}"
    if low > high:
        raise UsageError(f"{span} is reversed, and so holds no size. Write {name}={high}..{low}.")
    if not (rule.allows(low) and rule.allows(high)):
        inside = max(low, rule.min), min(high, rule.max or 2**63 - 1)
        remedy = f"Write {name}={inside[0]}..{inside[1]}" if inside[0] <= inside[1] else "Move it"
        raise OutOfRange(
            f"{span} is outside the kernel's limits: {name} must be {rule.range_text}. "
            f"{remedy}, or change `min` and `max` in {spec.path.name}."
        )
    return low, high
