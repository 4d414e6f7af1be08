"""Tunes a span in stages: search, compare, choose, refine, verify, and test on unseen sizes."""

import contextlib
import dataclasses
import functools
import itertools
import statistics
import time
from collections.abc import Iterator, Sequence

from gputool.probes.plan.cases import Settings
from gputool.probes.plan.served import Served
from gputool.profiles.journal import Trial
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.tuning.records import Records
from gputool.tuning.results import SpanResult, SweepResult
from gputool.tuning.runners import runners_on
from gputool.tuning.spans import rule
from gputool.tuning.spans.choice import Choice, between_neighbours, far_corners
from gputool.tuning.spans.findings import Findings, Verdict
from gputool.tuning.spans.reach import Reach
from gputool.tuning.spans.runner import SpanRunner
from gputool.tuning.spans.survey import Survey
from gputool.tuning.spans.timings import MOST_CANDIDATES
from gputool.tuning.strategies.base import Strategy
from gputool.tuning.sweep import DEFAULT_SEARCH_S, Budget, Listener, Progress
from gputool.tuning.tasks import Task
from gputool.tuning.warm_start import known_failures

# The share of the time at which each stage ends. The test has the rest.
SEARCHED, COMPARED, REFINED = 0.58, 0.8, 0.92
# For a budget that limits only the trials.
USUAL_S = 120.0
# What a sweep spends on a trial that is built, besides about three launches.
TRIAL_S = 0.08
# What four such sweeps spend on starting and on their finals, which a span can use.
# That also covers builds which are this quick.
SPARE_S, QUICK_BUILD_S = 6.0, 0.4
LARGE_SPACE = int(DEFAULT_SEARCH_S / TRIAL_S)
# One contest may take this share of the time, or these seconds.
CONTEST_SHARE, LEAST_CONTEST_S = 0.05, 1.5
# The first search starts from nothing, and guides the others.
FIRST_SEARCH_SHARE = 0.22
# For comparing the candidates that step in when a chosen one fails.
REPLACING_S = 3.0
# For each range of the span.
COMPARED_SIZES = 16
REFINEMENTS, UNSEEN_SIZES = 3, 10


def tune_span(
    task: Task,
    records: Records,
    strategy: type[Strategy],
    settings: Settings,
    listener: Listener,
    budget: Budget,
    is_default_budget: bool,
) -> tuple[SpanResult, list[SweepResult], float]:
    """Stores what it finds. Also returns a result for each entry, and the seconds of search."""
    assert task.sampler
    handle, problem = task.handles[0], task.problem
    result = SpanResult(str(task.sampler.span), handle.label, handle.device.name)
    result.independent_reference = problem.spec.has_independent_reference

    def waiting() -> None:
        listener(Progress(problem, handle.label, "waiting"))

    with runners_on(task.handles, problem, settings, waiting, result.notes, SpanRunner) as runners:
        survey = Survey(task.sampler, runners, records, strategy, settings, result)
        tuner = _Tuner(survey, task, listener, budget, is_default_budget)
        start = time.monotonic()
        sweeps = tuner.run().report(records, task.configs)
        if result.entries:
            records.store(result.entries, problem.spec, handle.device)
    return result, sweeps, time.monotonic() - start


class _Tuner:
    def __init__(
        self, survey: Survey, task: Task, listener: Listener, budget: Budget, may_end_early: bool
    ) -> None:
        self._survey, self._sampler, self._timings = survey, survey.sampler, survey.timings
        self._task, self._listener = task, listener
        self._budget, self._may_end_early = budget, may_end_early
        self._seconds, self._start = budget.seconds or USUAL_S, time.monotonic()
        self._reach = Reach(survey, task.problem, functools.partial(self._tell, "comparing"))
        self._passed: dict[object, Verdict] = {}

    @property
    def _spent_s(self) -> float:
        return time.monotonic() - self._start

    def _left_s(self, share: float) -> float:
        return share * self._seconds - self._spent_s

    @contextlib.contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        self._start += time.monotonic() - before

    def _report(self, progress: Progress) -> None:
        fraction, span = min(self._spent_s / self._seconds, 1), self._survey.result.name
        self._listener(dataclasses.replace(progress, fraction=fraction, span=span))

    def _tell(self, stage: str, problem: Problem) -> None:
        self._report(Progress(problem, self._survey.result.device, stage))

    def run(self) -> Findings:
        self._search()
        sizes = self._sampler.to_compare(COMPARED_SIZES * self._sampler.rank)
        self._compare_at(list(dict.fromkeys([*self._timings.searched, *sizes])), COMPARED)
        # Along one range each round halves the doubt about a border, and adds few sizes.
        rounds = REFINEMENTS * (2 if self._sampler.rank == 1 else 1)
        for done in range(1, rounds + 1):
            self._refine(COMPARED + (REFINED - COMPARED) * done / rounds)
        while True:
            with self._off_the_clock():
                findings = self._verify()
            if findings.verdicts:
                self._test(findings)
            if self._timings.rejected.keys().isdisjoint(findings.verdicts):
                return findings
            # One was wrong at an unseen size. The next choice has seen them, and gets new ones.
            self._timings.compared |= findings.unseen

    def _search(self) -> None:
        self._reach.extend(LEAST_CONTEST_S)
        first = self._search_at(self._sampler.centre(), FIRST_SEARCH_SHARE)
        if self._may_end_early:
            self._fit_time_to_space(first)
        self._reach.extend(max(LEAST_CONTEST_S, CONTEST_SHARE * self._seconds))
        others = [p for p in self._sampler.around_centre() if p not in self._timings.searched]
        if first.complete and self._are_all_candidates(first.trials, others):
            # The contests will time the whole space.
            others = []
        for place, problem in enumerate(others):
            if not self._budget.seconds or self._left_s(SEARCHED) > 0:
                self._search_at(problem, 1 / (len(others) - place))
        if not self._budget.seconds:
            # The other stages still get their usual time.
            self._start = time.monotonic() - SEARCHED * self._seconds

    def _are_all_candidates(self, trials: Sequence[Trial], others: Sequence[Problem]) -> bool:
        """Whether these trials are all candidates, and the other sizes allow no more."""
        tried = {trial.configuration for trial in trials}
        working = {trial.configuration for trial in trials if trial.time_ms}
        return working <= set(self._timings.candidates()) and all(
            configuration in tried
            for other in others
            for configuration in self._sampler.configurations_at(other)
        )

    def _search_at(self, problem: Problem, share_of_the_rest: float) -> SweepResult:
        seconds = self._budget.seconds and max(share_of_the_rest * self._left_s(SEARCHED), 1e-3)
        return self._survey.search(problem, Budget(self._budget.trials, seconds), self._report)

    def _fit_time_to_space(self, first: SweepResult) -> None:
        """Four single sizes would soon cover a small space, and a span should not take longer."""
        sampler, launches = self._sampler, [t.time_ms / 1e3 for t in first.trials if t.time_ms]
        count = min(
            sum(1 for _ in itertools.islice(sampler.configurations_at(problem), LARGE_SPACE))
            for problem in (sampler.centre(), *sampler.around_centre())
        )
        sweep_s = count * (TRIAL_S + 3 * statistics.fmean(launches or [0]))
        build_s = self._spent_s / max(first.measured, 1)
        unbuilt_s = min(
            max(count - len(first.trials), 0) * build_s, DEFAULT_SEARCH_S - self._spent_s
        )
        # A driver may build each candidate again for large grids, as PoCL does.
        rebuilt_s = min(count, MOST_CANDIDATES) * max(build_s - QUICK_BUILD_S, 0)
        enough_s = SPARE_S + max(unbuilt_s, 0) + rebuilt_s + 3 * min(sweep_s, DEFAULT_SEARCH_S)
        if enough_s < self._left_s(1):
            self._start, self._seconds = time.monotonic(), enough_s

    def _compare(
        self,
        problem: Problem,
        needed: Sequence[Configuration],
        wanted: Sequence[Configuration],
        seconds: float,
    ) -> None:
        self._tell("comparing", problem)
        needed = [*needed, self._sampler.default_at(problem)]
        self._timings.compared[problem] = self._survey.compare(problem, needed, wanted, seconds)

    def _compare_at(self, problems: Sequence[Problem], until: float) -> None:
        for place, problem in enumerate(problems):
            left_s = self._left_s(until)
            if left_s <= 0 and place:
                return
            likeliest = self._timings.likeliest_first(problem, self._timings.candidates())
            self._compare(
                problem, likeliest[:3], likeliest, max(left_s, 0) / (len(problems) - place)
            )

    def _choose(self) -> Choice:
        """Among all that have been compared, so that a default can be chosen too."""
        timings, span = self._timings, self._sampler.span
        candidates = list({tried: None for p in timings.compared for tried in timings.times_at(p)})
        chosen = (
            rule.choose(timings.losses(candidates), span.ranges, self._task.configs)
            if candidates
            else {}
        )
        return Choice({candidates[i]: regions for i, regions in chosen.items()}, self._sampler)

    def _refine(self, until: float) -> None:
        """Times what the choice takes on trust, and sizes between neighbours that disagree."""
        if self._left_s(until) <= 0 or not (choice := self._choose()).regions:
            return
        timings = self._timings
        untimed = [p for p in timings.compared if choice.at(p) not in (None, *timings.compared[p])]
        problems = [*untimed, *far_corners(choice, timings), *between_neighbours(choice, timings)]
        for place, problem in enumerate(problems):
            if (left_s := self._left_s(until)) <= 0:
                return
            chosen = timings.likeliest_first(problem, list(choice.regions))
            others = (
                [] if problem in untimed else timings.likeliest_first(problem, timings.candidates())
            )
            needed = [*filter(None, [choice.at(problem)]), *chosen[:2]]
            self._compare(problem, needed, [*chosen, *others], left_s / (len(problems) - place))

    def _verify(self) -> Findings:
        """Chooses anew after each failure, until all that are chosen have passed."""
        timings = self._timings
        while True:
            choice, verdicts, known = self._choose(), {}, timings.count()
            for configuration in choice.regions:
                if verdict := self._verify_one(choice, configuration):
                    verdicts[configuration] = verdict
                if not timings.rejected.keys().isdisjoint(choice.regions):
                    break
            else:
                if verdicts:
                    return Findings(self._survey, choice, verdicts)
            # Others take the places of those that failed.
            self._seconds = max(self._seconds, (self._spent_s + REPLACING_S) / REFINED)
            self._compare_at(list(timings.compared), REFINED)
            if timings.count() == known:
                return Findings(self._survey, Choice({}, self._sampler), {})

    def _verify_one(self, choice: Choice, configuration: Configuration) -> Verdict | None:
        timings, survey = self._timings, self._survey
        key = (configuration, repr(choice.regions[configuration]))
        if key in self._passed:
            return self._passed[key]
        served = [p for p in timings.compared if choice.at(p) == configuration]
        served = served or [p for p in timings.compared if self._sampler.takes(p, configuration)]
        timed = [p for p in served if configuration in timings.times_at(p)] or served[:1]
        problem = sorted(timed, key=lambda p: p.work)[len(timed) // 2]
        self._tell("verifying", problem)
        timings.compared[problem] = survey.compare(problem, [configuration], [], LEAST_CONTEST_S)
        if configuration in timings.rejected:
            return None
        if not (trial := timings.compared[problem][configuration]).time_ms:
            survey.reject(problem, trial)
            return None
        survey.runner.turn_to(problem)
        suspects, regions = (
            known_failures(problem).get(configuration, ()),
            choice.regions[configuration],
        )
        verdict = survey.runner.verify(configuration, suspects, Served(regions, timed))
        if isinstance(verdict, Trial):
            survey.reject(problem, verdict)
            return None
        self._passed[key] = Verdict(problem, *verdict)
        return self._passed[key]

    def _test(self, findings: Findings) -> None:
        """Its times change nothing, so that they are a fair measure."""
        timings = self._timings
        deadline = time.monotonic() + (1 - REFINED) * self._seconds
        seen = {*timings.compared, *timings.searched}
        fresh = list(
            dict.fromkeys(
                itertools.islice((p for p in self._sampler.unseen() if p not in seen), UNSEEN_SIZES)
            )
        )
        for place, problem in enumerate(fresh):
            if (left_s := deadline - time.monotonic()) <= 0 and place:
                return
            self._tell("testing", problem)
            default = self._sampler.default_at(problem)
            likeliest = timings.likeliest_first(problem, timings.candidates())
            pick = findings.choice.at(problem) or default
            seconds = left_s / (len(fresh) - place) / 2
            trials = self._survey.compare(problem, [pick, *likeliest[:3]], likeliest, seconds)
            times = timings.times_of(trials.values())
            # The fastest of many is mostly a lucky one, so it is timed afresh.
            best = sorted(times, key=times.__getitem__)[:1]
            findings.unseen[problem] = self._survey.rematch(
                problem, [pick, *best, default], seconds
            )
