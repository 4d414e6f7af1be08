"""Trials from another device, size or source. They guide a search, and are not its own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gputool.messages.errors import UsageError
from gputool.profiles import lookup
from gputool.profiles.journal import Trial
from gputool.spec.model import ONLY_VARIANT, Configuration
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.space import Grid, Point
from gputool.tuning.strategies.base import Times


@dataclass(frozen=True)
class Guide:
    """The trials of one sweep, and what is known of it."""

    origin: str
    trials: Sequence[Trial]
    kernel: str = ""
    dtype: str = ""
    options: Mapping[str, Value] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        count = len(self.trials)
        return f"{count:,} trials of {self.origin}" if count > 1 else self.origin

    def remoteness(self, problem: Problem) -> tuple[object, ...]:
        is_alike = (self.dtype, self.options) == (problem.dtype, problem.options)
        distance = lookup.distance(self.sizes, problem) if self.sizes else math.inf
        return self.kernel not in ("", problem.spec.name), not is_alike, distance, -len(self.trials)

    def times_in(self, space: Grid) -> Times:
        """A value that the space does not list counts as the nearest that it does."""
        times: Times = {}
        places: dict[tuple[str, Value | None], int] = {}
        varying = {name for name, values in space.parameters.items() if len(values) > 1}
        for trial in self.trials:
            is_same = space.name == trial.variant or (
                ONLY_VARIANT in (space.name, trial.variant) and varying <= trial.parameters.keys()
            )
            if not is_same or trial.status == "invalid" or varying.isdisjoint(trial.parameters):
                continue
            keys = [(name, trial.parameters.get(name)) for name in space.parameters]
            for name, value in (key for key in keys if key not in places):
                places[name, value] = _nearest(value, space.parameters[name])
            point, time = tuple(map(places.__getitem__, keys)), trial.time_ms
            known = [known for known in (times.get(point), time) if known and 0 < known < math.inf]
            times[point] = min(known, default=None)
        return times


def _nearest(value: Value | None, listed: tuple[Value, ...]) -> int:
    if value in listed:
        return listed.index(value)
    if value is None or isinstance(value, str):
        return 0
    gaps = [
        math.inf if isinstance(other, str) else abs(math.asinh(other) - math.asinh(value))
        for other in listed
    ]
    return gaps.index(min(gaps))


def leaders_of(times: Times, space: Grid, count: int) -> list[Point]:
    """The fastest that are valid here. Else those that one change to the fastest makes valid."""
    ranked = sorted(filter(times.get, times), key=lambda point: times[point] or 0)
    if not ranked:
        return []
    points = np.array(ranked, np.int16)
    valid = points[space.valid(points)]
    found = valid[:count] if len(valid) else space.neighbours(ranked[0])[:1]
    return list(map(tuple, found.tolist()))


def check_used(files: Mapping[str, Sequence[Guide]], spaces: Sequence[Grid]) -> None:
    for name, guides in files.items():
        if not any(any(guide.times_in(space).values()) for guide in guides for space in spaces):
            theirs = next(t for guide in guides for t in guide.trials if t.time_ms).configuration
            default = Configuration(
                spaces[0].name, spaces[0].values_at((0,) * len(spaces[0].parameters))
            )
            raise UsageError(
                f"{name} has no trial of this search's variants and parameters. It has {theirs}, "
                f"and here one is {default}. Start from another file."
            )
