"""All that is known of the configurations of a span, and what that suggests at other sizes."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from gputool.profiles.journal import Trial
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.tuning.spans.rule import Losses
from gputool.tuning.spans.sampling import Sampler

Times = dict[Configuration, float]
# What is assumed of a configuration where it was not timed, at the least, and where none is near.
UNTIMED_LOSS, UNKNOWN_LOSS = math.log(1.08), math.log(2)
# About the least that a launch costs its caller. A difference far below that does not matter.
LAUNCH_MS = 0.007
# Of each size that was searched, so many leaders are candidates at the least, if there is room.
LEADERS = 2
FEWEST_CANDIDATES, MOST_CANDIDATES = 16, 20
ALL_ROUNDERS = 3


class Timings:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        # From searches, whose times drift with the machine, and from contests, whose times do not.
        self.searched: dict[Problem, list[Trial]] = {}
        self.compared: dict[Problem, dict[Configuration, Trial]] = {}
        # One that fails at any size is stored for none.
        self.rejected: dict[Configuration, Trial] = {}

    def note_failures(self, problem: Problem, trials: Iterable[Trial]) -> None:
        for trial in trials:
            has_failed = trial.status not in ("ok", "too_slow") and not trial.transient
            if has_failed and self._sampler.takes(problem, trial.configuration):
                self.rejected.setdefault(trial.configuration, trial)

    def count(self) -> int:
        """It grows with each contest and each rejection that brings news."""
        return len(self.rejected) + sum(map(len, self.compared.values()))

    def times_of(self, trials: Iterable[Trial]) -> Times:
        """One that was abandoned counts with its limit."""
        return {
            trial.configuration: trial.time_ms or 1e3 * (trial.limit_s or 0)
            for trial in trials
            if trial.status in ("ok", "too_slow") and trial.configuration not in self.rejected
        }

    def times_at(self, problem: Problem) -> Times:
        known = self.compared.get(problem)
        return self.times_of(known.values() if known else self.searched.get(problem, ()))

    def _losses_at(self, problem: Problem) -> Times:
        """Less what may be noise, which would otherwise earn regions of its own."""
        times, trials = self.times_at(problem), self.compared.get(problem, {})
        best, losses = min(times.values(), default=1.0), {}
        for tried, time in times.items():
            doubt = (trials[tried].spread_ms or 0) / 2 if tried in trials else 0
            losses[tried] = math.log((max(time - doubt, best) + LAUNCH_MS) / (best + LAUNCH_MS))
        return losses

    def nearest_first(self, problems: Iterable[Problem], problem: Problem) -> list[Problem]:
        """In shares of each range, as a narrow one may matter as much as a wide one."""
        position_of = self._sampler.span.position_of
        return sorted(
            problems, key=lambda other: math.dist(position_of(other), position_of(problem))
        )

    def expected_losses(
        self, problems: Sequence[Problem], candidates: Sequence[Configuration]
    ) -> np.ndarray:
        """Each as measured, or else as at the nearest size that has it. Infinite if not valid."""
        known = {problem: self._losses_at(problem) for problem in (*self.searched, *self.compared)}
        losses = np.full((len(problems), len(candidates)), math.inf)
        for row, problem in enumerate(problems):
            nearby = [known[other] for other in self.nearest_first(known, problem)]
            for column, tried in enumerate(candidates):
                if tried in known.get(problem, ()):
                    losses[row, column] = known[problem][tried]
                elif self._sampler.takes(problem, tried):
                    found = (there[tried] for there in nearby if tried in there)
                    losses[row, column] = max(next(found, UNKNOWN_LOSS), UNTIMED_LOSS)
        return losses

    def likeliest_first(
        self, problem: Problem, candidates: Sequence[Configuration]
    ) -> list[Configuration]:
        """Those that are valid there."""
        (losses,) = self.expected_losses([problem], candidates)
        return [candidates[i] for i in losses.argsort(kind="stable") if losses[i] < math.inf]

    def working(self) -> list[Configuration]:
        """All that a search has timed."""
        timed = (t.configuration for trials in self.searched.values() for t in trials if t.time_ms)
        return [tried for tried in dict.fromkeys(timed) if tried not in self.rejected]

    def candidates(self) -> list[Configuration]:
        """The leaders of each search, and those that did well in all."""
        searches = [
            sorted(
                (t for t in trials if t.time_ms and t.configuration not in self.rejected),
                key=lambda t: t.time_ms or 0,
            )
            for trials in self.searched.values()
        ]
        if len(every := self.working()) <= MOST_CANDIDATES:
            return every
        ranks = [
            [trials[rank].configuration for trials in searches if rank < len(trials)]
            for rank in range(FEWEST_CANDIDATES)
        ]
        found = [*ranks[0], *self._all_rounders(searches)]
        for rank, leaders in enumerate(ranks):
            if rank < LEADERS or len(set(found)) < FEWEST_CANDIDATES:
                found += leaders
        return list(dict.fromkeys(found))[:MOST_CANDIDATES]

    def _all_rounders(self, searches: Sequence[Sequence[Trial]]) -> list[Configuration]:
        totals: Times = {trial.configuration: 0.0 for trials in searches for trial in trials}
        for trials in filter(None, searches):
            losses = {
                t.configuration: math.log((t.time_ms or 1) / (trials[0].time_ms or 1))
                for t in trials
            }
            for tried in totals:
                totals[tried] += losses.get(tried, UNKNOWN_LOSS / 2)
        return sorted(totals, key=totals.__getitem__)[:ALL_ROUNDERS]

    def losses(self, candidates: Sequence[Configuration]) -> Losses:
        """At the sizes where they were compared."""
        problems, ranges = list(self.compared), self._sampler.span.ranges
        of_default = [
            self._losses_at(p).get(self._sampler.default_at(p), UNKNOWN_LOSS) for p in problems
        ]
        extents = np.array([[problem.sizes[name] for name in ranges] for problem in problems])
        return Losses(extents, self.expected_losses(problems, candidates), np.array(of_default))
