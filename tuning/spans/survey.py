"""Takes a span's measurements: searches at a few sizes, and contests at many."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import cast

from gputool.messages.errors import DeviceError
from gputool.probes.plan.cases import Settings
from gputool.probes.plan.cost import time_limit
from gputool.profiles.journal import Journal, Trial
from gputool.spec.model import Configuration
from gputool.spec.plan import assignments
from gputool.spec.problem import Problem
from gputool.tuning.guides import Guide
from gputool.tuning.records import Records
from gputool.tuning.results import SpanResult, SweepResult
from gputool.tuning.runners import PlacedRunner
from gputool.tuning.search import Search
from gputool.tuning.spaces import Spaces
from gputool.tuning.spans.runner import SpanRunner
from gputool.tuning.spans.sampling import Sampler
from gputool.tuning.spans.timings import Timings
from gputool.tuning.strategies.base import Strategy
from gputool.tuning.sweep import Budget, Listener, Sweep

# A search starts with a contest of what other sizes have built, for this share of its time.
RERUN_SHARE, USUAL_RERUN_S = 0.25, 2.0
# A variant that was this many times slower than the best at the nearest sizes is left out.
HOPELESS_VARIANT = 5


@dataclasses.dataclass
class Survey:
    sampler: Sampler
    runners: list[PlacedRunner]
    records: Records
    strategy: type[Strategy]
    settings: Settings
    result: SpanResult

    def __post_init__(self) -> None:
        self.timings, self._device = Timings(self.sampler), self.sampler.device
        # The configurations that this run has timed in turn, as against those from the journal.
        self.measured: dict[Problem, set[Configuration]] = defaultdict(set)
        self._contests: dict[Problem, dict[Configuration, Trial]] = {}

    @property
    def runner(self) -> SpanRunner:
        if not self.runners:
            raise DeviceError(f"{' '.join(self.result.notes)} Finished trials are kept.")
        return cast(SpanRunner, self.runners[0].runner)

    def search(self, problem: Problem, budget: Budget, listener: Listener) -> SweepResult:
        spaces, journal = self._promising_spaces(problem), Journal(problem, self._device)
        start = time.monotonic()
        reruns = self._rerun(problem, budget)
        if budget.seconds:
            budget = Budget(budget.trials, max(budget.seconds - (time.monotonic() - start), 1e-3))
        result = SweepResult.of(problem, self.result.device, self._device)
        search = Search(spaces.values(), self.strategy, self.settings.seed)
        sweep = Sweep(problem, spaces, search, journal, result, listener)
        if not self.records.fresh:
            sweep.resume(time_limit(problem, self.settings.timeout, chosen=True))
        sweep.adopt(trial for trial in reruns if search.contains(trial.configuration))
        for rejected in self.timings.rejected:
            search.pass_over(rejected)
        neighbours, guides = self.records.precedents(problem, self._device, journal)
        nearby = self.timings.nearest_first(self.timings.searched, problem)
        own = [Guide(str(other), self.timings.searched[other]) for other in nearby]
        _, leaders = search.follow([*own, *guides])
        for placed in self.runners:
            cast(SpanRunner, placed.runner).turn_to(problem)
        sweep.search(self.runners, budget, [*neighbours, *leaders])
        self.runners = [placed for placed in self.runners if placed.label not in sweep.lost]
        self.timings.searched[problem] = result.trials
        self._note(problem, [t for t in result.trials if t not in reruns], result.measured)
        self.result.notes += result.notes
        return result

    def _rerun(self, problem: Problem, budget: Budget) -> list[Trial]:
        """What is built already costs little to time, and tells a search much."""
        built = self.timings.likeliest_first(problem, self.timings.working())
        if budget.trials:
            del built[budget.trials // 2 :]
        seconds = RERUN_SHARE * budget.seconds if budget.seconds else USUAL_RERUN_S
        return list(self.compare(problem, [], built, seconds).values())

    def _promising_spaces(self, problem: Problem) -> Spaces:
        """A slow variant would take much of a short search at a large size."""
        spaces, timings = self.sampler.spaces(problem), self.timings
        nearby = list(map(timings.times_at, timings.nearest_first(timings.searched, problem)[:2]))

        def lag(variant: str, times: dict[Configuration, float]) -> float:
            own = [times[tried] for tried in times if tried.variant == variant]
            return min(own) / min(times.values()) if own else 1

        return {
            default: space
            for place, (default, space) in enumerate(spaces.items())
            if not place
            or len(nearby) < 2
            or any(lag(space.name, t) < HOPELESS_VARIANT for t in nearby)
        }

    def compare(
        self,
        problem: Problem,
        needed: Sequence[Configuration],
        wanted: Sequence[Configuration],
        seconds: float,
    ) -> dict[Configuration, Trial]:
        """Returns the trials there. Those that are `wanted` are timed in order as time allows."""
        journal, known = Journal(problem, self._device), self._contests.setdefault(problem, {})
        if not self.records.fresh:
            everyone = {*needed, *wanted} - known.keys()
            earlier = [
                trial
                for trial in journal.trials()
                if trial.configuration in everyone and (trial.in_turn or trial.status == "wrong")
            ]
            known |= {trial.configuration: trial for trial in earlier}
            self._note(problem, earlier, 0)

        def missing(entrants: Sequence[Configuration]) -> list[Configuration]:
            return [
                e
                for e in dict.fromkeys(entrants)
                if e not in known and e not in self.timings.rejected
            ]

        if missing([*needed, *wanted]):
            # The leader so far runs again, to show how the machine's speed has changed.
            timed = [
                trial
                for trial in known.values()
                if trial.time_ms and trial.configuration not in self.timings.rejected
            ]
            leader = min(timed, key=lambda trial: trial.time_ms or 0, default=None)
            first = [leader.configuration] if leader else []
            self.runner.turn_to(problem)
            count = len(first) + max(len(missing(needed)), 1)
            trials = self.runner.contest([*first, *missing([*needed, *wanted])], count, seconds)
            for trial in (new := _without_drift(trials, leader)):
                trial = dataclasses.replace(trial, device=self.runners[0].label)
                if not (trial.transient or trial.strictly):
                    journal.append(trial)
                known[trial.configuration] = trial
            self._note(problem, new, len(new))
            self.measured[problem].update(trial.configuration for trial in new)
        return known

    def rematch(
        self, problem: Problem, entrants: Sequence[Configuration], seconds: float
    ) -> dict[Configuration, Trial]:
        """A contest that takes nothing from the journal, and adds nothing to it."""
        entrants = [
            tried for tried in dict.fromkeys(entrants) if tried not in self.timings.rejected
        ]
        self.runner.turn_to(problem)
        trials = self.runner.contest(entrants, len(entrants), seconds)
        self._note(problem, trials, len(trials))
        return {trial.configuration: trial for trial in trials}

    def reject(self, problem: Problem, trial: Trial) -> None:
        if trial.transient and not self.runner.failed_default:
            raise DeviceError(f"{self.result.name} was not tuned: {trial.reason}.")
        if not (trial.transient or trial.strictly):
            Journal(problem, self._device).append(trial)
        self.timings.rejected[trial.configuration] = trial

    def _note(self, problem: Problem, trials: Sequence[Trial], measured: int) -> None:
        self.timings.note_failures(problem, map(_with_sizes(problem), trials))
        self.result.measured += measured
        self.result.reused += len(trials) - measured


def _with_sizes(problem: Problem) -> Callable[[Trial], Trial]:
    def placed(trial: Trial) -> Trial:
        if trial.status in ("ok", "build_failed") or " (at " in (trial.reason or ""):
            return trial
        return dataclasses.replace(
            trial, reason=f"{trial.reason} (at {assignments(problem.shown_sizes)})"
        )

    return placed


def _without_drift(trials: Sequence[Trial], leader: Trial | None) -> list[Trial]:
    """As they would have been beside the earlier run of `leader`, which is left out."""
    again = next((t for t in trials if leader and t.configuration == leader.configuration), None)
    if not (leader and leader.time_ms and again and again.time_ms):
        return list(trials)
    drift = again.time_ms / leader.time_ms
    return [
        dataclasses.replace(trial, time_ms=trial.time_ms and float(f"{trial.time_ms / drift:.5g}"))
        for trial in trials
        if trial is not again
    ]
