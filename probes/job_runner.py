"""Takes one configuration through the cases that it is due."""

import dataclasses
import functools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gputool.devices.checking import Method
from gputool.devices.observations import LineTraffic
from gputool.devices.status import KernelFault, Status
from gputool.devices.suitability import fits
from gputool.devices.worker.supervisor import Cancelled
from gputool.messages.errors import UsageError
from gputool.probes.harness import Harness
from gputool.probes.ladders import affords_next, has_long_sums, next_launch_s, steps_of
from gputool.probes.largest import LargestSizes, NotChecked
from gputool.probes.outcome import Outcome, uncompared
from gputool.probes.plan.cases import (
    CasePlan,
    Job,
    Ladder,
    Part,
    Settings,
    Sizing,
    plan_cases,
    plan_sanitized_cases,
)
from gputool.probes.plan.cost import time_limit
from gputool.probes.plan.observed_cases import plan_observed_cases
from gputool.probes.plan.values import Case
from gputool.probes.reference.default_runs import default_at
from gputool.spec.model import Configuration
from gputool.spec.plan import assignments

# Further identical runs of a case that has several work-groups, if it is this quick and small.
REPEATS = 3
REPEAT_BELOW_MS, REPEAT_UP_TO_ELEMENTS = 100.0, 2**20
VARYING = "Results vary in a race, and where memory is read that nothing has written."
# Enough to see what the failures have in common.
MAX_FAILURES = 40
# The worker is replaced after these, so each costs a restart.
FATAL = (Status.CRASHED, Status.LAUNCH_FAILED, Status.HUNG, Status.STALLED, Status.OUT_OF_BOUNDS)
MAX_FATAL_FAILURES = 3
SANITIZED_LAUNCH_S = 120.0
_PLANNERS = {
    Method.RESULTS: plan_cases,
    Method.SANITIZER: plan_sanitized_cases,
    Method.OBSERVATION: plan_observed_cases,
}


@dataclass
class JobResult:
    job: Job
    # Those that say something about the kernel.
    outcomes: list[Outcome] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # Set where the device lacks what the kernel needs, or the machine failed under it.
    obstacle: Outcome | None = None
    seconds: float = 0.0
    sanitizer: str | None = None
    traffic: list[LineTraffic] = field(default_factory=list)
    # What there was no time for, in words.
    left_out: str = ""
    # With `reference: default`, the default's failures of this job's cases.
    failed_defaults: list[tuple[Configuration, Outcome]] = field(default_factory=list)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status.is_failure]

    @property
    def ends_job(self) -> bool:
        return bool(self.obstacle or self.failures)

    @property
    def notes(self) -> list[str]:
        """Each in the words of the first run that had it."""
        notes: dict[str, str] = {}
        for outcome in reversed(self.outcomes):
            if outcome.observation:
                notes |= outcome.observation.notes
        return [notes[key] for key in sorted(notes)]


def _what_is_left(plan: CasePlan) -> str:
    if not plan.checks_limits:
        return "large sizes" if plan.ladders else ""
    return "cases of small and large sizes"


def combined(parts: Sequence[JobResult]) -> JobResult:
    """As if they had run in turn: nothing counts after one that failed."""
    whole = dataclasses.replace(parts[0], outcomes=[], skipped=[], seconds=0)
    whole.failed_defaults = [failure for part in parts for failure in part.failed_defaults]
    for part in parts:
        whole.outcomes += part.outcomes
        whole.skipped = list(dict.fromkeys(whole.skipped + part.skipped))
        whole.obstacle = whole.obstacle or part.obstacle
        whole.left_out = whole.left_out or part.left_out
        whole.seconds += part.seconds
        if whole.ends_job:
            break
    return whole


class JobRunner:
    def __init__(
        self,
        harness: Harness,
        job: Job,
        settings: Settings,
        result: JobResult | None = None,
        earlier: Sequence[JobResult] = (),
    ) -> None:
        """It fills the `result`. `earlier` are those of other parts, which may still be running."""
        self._harness, self._job, self._settings = harness, job, settings
        self._device, self._effort = harness.worker.device, settings.effort
        self._result, self._earlier = result or JobResult(job), earlier
        self._result.sanitizer = harness.sanitizer.name if harness.sanitizer else None

    def plan(self) -> CasePlan:
        if self._settings.seconds_left <= 0:
            return CasePlan()
        return _PLANNERS[self._harness.method](self._job, self._device.facts, self._settings)

    def run(self, stop_at_first: bool = False, part: Part = Part.ALL) -> JobResult:
        for outcome, _ in self.follow(self.plan().only(part)):
            if stop_at_first and outcome.status.is_failure:
                break
        return self._result

    def follow(self, plan: CasePlan) -> Iterator[tuple[Outcome, float]]:
        """Yields each outcome, and the share of the plan that is then done."""
        start, result = time.monotonic(), self._result
        result.skipped += plan.skipped
        is_sanitized = self._harness.method is Method.SANITIZER
        try:
            self._check_the_time()
            for outcome in self._sanitized(plan) if is_sanitized else self._unsanitized(plan):
                result.outcomes.append(outcome)
                yield outcome, min(len(result.outcomes) / max(plan.size, 1), 1)
                if outcome.status.is_failure and self._has_seen_enough():
                    break
        except Cancelled:
            # At the deadline the workers are ended, whatever they are doing.
            if self._settings.seconds_left > 0:
                raise
            result.left_out = _what_is_left(plan)
        finally:
            result.seconds = time.monotonic() - start

    def _check_the_time(self) -> None:
        if self._settings.seconds_left <= 0:
            raise Cancelled

    def _has_seen_enough(self) -> bool:
        failures = self._result.failures
        fatal = sum(outcome.status in FATAL for outcome in failures)
        return (
            self._harness.sanitizer is not None
            or failures[-1].status in (Status.HUNG, Status.STALLED, Status.BUILD_FAILED)
            or fatal >= (MAX_FATAL_FAILURES if self._job.sizing is Sizing.ALL else 1)
            or len(failures) >= MAX_FAILURES
        )

    def run_case(self, case: Case, at_least_s: float = 0.0) -> Outcome | None:
        """None if the case cannot be run here, with the reason noted."""
        job, result = self._job, self._result
        if result.obstacle:
            return None
        self._check_the_time()
        limit_s = self._settings.timeout or max(at_least_s, self._usual_limit_s(case))
        reference_s = self._reference_limit_s(case)
        try:
            outcome = self._harness.run(case, job.configuration, limit_s, reference_s)
        except Cancelled:
            # It may be one that never ends.
            self._skip(case, f"the time ran out during the case {case.name}")
            raise
        if outcome.status is Status.MISMATCHED and not self._harness.is_second_opinion:
            raise UsageError(f"{job.variant.where}{outcome.message}")
        if not case.problem.spec.has_independent_reference:
            outcome = self._beside_default(outcome)
        if outcome.status is Status.IMPRECISE:
            self._harness = dataclasses.replace(self._harness, has_warned=True)
        elif outcome.status in (Status.UNSUPPORTED, Status.NOT_EMULATED, Status.MACHINE_FAILED):
            result.obstacle = outcome
        elif not outcome.status.is_checked:
            self._skip(case, outcome.message)
        return outcome if outcome.status.is_checked else None

    @functools.cached_property
    def _default(self) -> Configuration | None:
        return default_at(self._job.problem, self._device)

    def _beside_default(self, outcome: Outcome) -> Outcome:
        """Notes a failure of the default, and lets nothing pass where the default cannot run."""
        if outcome.failed_default:
            self._note_failed_default(*outcome.failed_default)
        default, problem = self._default, outcome.case.problem
        if not (outcome.status.is_right and default) or default == self._job.configuration:
            return outcome
        if fits(problem.under(default.parameters), default, self._device):
            return outcome
        # At these sizes another took its place, which may be this very configuration.
        return uncompared(outcome.case, f"the default configuration, {default}, cannot run there")

    def _note_failed_default(self, default: Configuration, failure: Outcome) -> None:
        status, spec = failure.status, failure.case.problem.spec
        if self._harness.is_second_opinion and status.trial_status not in ("ok", "wrong"):
            # It is the tool that broke down.
            return
        if status is Status.MISMATCHED:
            raise UsageError(f"{spec.variants[default.variant].where}{failure.message}")
        self._result.failed_defaults.append((default, failure))
        if status in (*FATAL, Status.BUILD_FAILED):
            reason = f"other configurations were not checked, as the default, {default}, fails"
            self._result.obstacle = Outcome(failure.case, Status.OUT_OF_REACH, reason)

    def _reference_limit_s(self, case: Case) -> float | None:
        return None if case.problem == self._job.problem else self._effort.rung_s

    def _usual_limit_s(self, case: Case) -> float:
        checking, is_chosen = self._device.checking, case.problem == self._job.problem
        limit_s = checking.slowdown * time_limit(case.problem, None, is_chosen)
        if checking.seconds_per_thread:
            limit_s += checking.seconds_per_thread * self._threads(case)
        return limit_s

    def _threads(self, case: Case) -> int:
        try:
            plan = self._harness.plan(case, self._job.configuration)
        except KernelFault:
            return 0
        return sum(math.prod((*launch.grid, *launch.block)) for launch in plan.launches)

    def _skip(self, case: Case, reason: str) -> None:
        reason, sizes = reason.rstrip("."), assignments(case.problem.shown_sizes)
        if not any(earlier.endswith(reason) for earlier in self._result.skipped):
            self._result.skipped.append(f"{sizes}: {reason}" if sizes else reason)

    def _unsanitized(self, plan: CasePlan) -> Iterator[Outcome]:
        # Sizes that were asked for may be far too large to run, so these checks then come first.
        is_given = self._job.sizing is Sizing.GIVEN
        if is_given and (outcome := self._at_largest_sizes()):
            yield outcome
            if not outcome.status.is_failure:
                reason = "only the outermost blocks were run"
                self._result.obstacle = Outcome(outcome.case, Status.OUT_OF_REACH, reason)
            return
        yield from self._cases(plan)
        is_due = plan.checks_limits and not (is_given or self._result.failures)
        if is_due and (outcome := self._at_largest_sizes()):
            yield outcome

    def _at_largest_sizes(self) -> Outcome | None:
        if self._result.obstacle:
            return None
        largest = LargestSizes(self._harness, self._job, self._settings)
        try:
            return largest.check_geometry() or largest.check_offsets()
        except NotChecked as reason:
            self._result.skipped.append(f"offsets at the largest sizes were not checked: {reason}")
            return None

    def _cases(self, plan: CasePlan) -> Iterator[Outcome]:
        for index, case in enumerate(plan.cases):
            if case not in plan.essential and self._is_ahead_of_budget(index / len(plan.cases)):
                self._skip(case, "the emulator's budget of work leaves out some cases such as this")
            else:
                for following in plan.cases[index + 1 : index + 2]:
                    self._harness.prepare(
                        following, self._job.configuration, self._reference_limit_s(following)
                    )
                yield from self._repeatedly(case, REPEATS if case in plan.repeated else 0)
        if plan.counted and (outcome := self.run_case(plan.counted)):
            self._result.traffic = outcome.observation.traffic if outcome.observation else []
            yield outcome
        if not self._result.outcomes:
            for case in plan.last_resort:
                yield from self._repeatedly(case, REPEATS)
        for case in plan.twisted:
            if not self._result.failures:
                yield from self._repeatedly(case, 0)
        for ladder in plan.ladders:
            if not self._result.failures:
                yield from self._climb(ladder)

    def _is_ahead_of_budget(self, progress: float) -> bool:
        """Work leaves out the padding of tiles. Where that is large, cases are thinned evenly."""
        spent = sum(steps_of(self._result.outcomes))
        return spent > self._effort.observed_steps * (1 + progress) / 2

    def _repeatedly(self, case: Case, repeats: int) -> Iterator[Outcome]:
        if (outcome := self.run_case(case)) is None:
            return
        is_quick = outcome.milliseconds < REPEAT_BELOW_MS
        if outcome.status.is_right and is_quick and case.problem.elements <= REPEAT_UP_TO_ELEMENTS:
            for _ in range(repeats):
                again = self.run_case(case)
                if again and again.status.is_failure and not again.status.is_mild:
                    message = f"an identical run was right, but then {again.message}\n{VARYING}"
                    outcome = dataclasses.replace(again, status=Status.RACE, message=message)
                    break
        yield outcome

    def _climb(self, ladder: Ladder) -> Iterator[Outcome]:
        """Goes on for as long as the rungs so far say that the next is affordable."""
        rungs: list[Outcome] = []
        for case in ladder.cases:
            if any(part.ends_job for part in self._earlier):
                return
            # Those parts may still be running, so this is asked at each rung.
            others = (outcome.status for part in self._earlier for outcome in part.outcomes)
            if Status.IMPRECISE in others:
                self._harness = dataclasses.replace(self._harness, has_warned=True)
            lower = [rung for rung in rungs if rung.case.problem != case.problem]
            # The top comes a second time, with sparse values.
            if len(lower) < len(rungs):
                if not has_long_sums(rungs, self._harness.oracle, self._effort):
                    return
            elif lower and not affords_next(lower, ladder.most_steps, self._effort):
                reason = "it would take too much time or memory, to judge by smaller sizes"
                self._skip(ladder.cases[-1], reason)
                return
            if (outcome := self.run_case(case, 10 * next_launch_s(lower))) is None:
                return
            yield outcome
            if outcome.status.is_failure:
                return
            rungs.append(outcome)

    def _sanitized(self, plan: CasePlan) -> Iterator[Outcome]:
        cases = plan.cases if self._harness.is_second_opinion else plan.cases + plan.other_values
        outcomes = self._while_there_is_time(cases)
        return self._after_summary(outcomes) if self._harness.log_file else outcomes

    def _while_there_is_time(self, cases: Sequence[Case]) -> Iterator[Outcome]:
        deadline, tool = time.monotonic() + self._effort.sanitized_s, self._result.sanitizer
        for done, case in enumerate(cases):
            if time.monotonic() > deadline:
                self._result.skipped.append(f"{tool} had time for {done} of {len(cases)} cases")
                return
            if (outcome := self.run_case(case, SANITIZED_LAUNCH_S)) is None:
                return
            # A tool that breaks down on a kernel which ran on the device says nothing about it.
            broke_down = outcome.status.trial_status not in ("ok", "wrong")
            if broke_down and self._harness.is_second_opinion:
                self._result.skipped.append(f"{tool} could not run it: {outcome.message}")
                return
            yield outcome

    def _after_summary(self, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
        """No run counts as clean before the tool's summary."""
        clean = []
        for outcome in outcomes:
            if outcome.status.is_failure:
                yield outcome
                return
            clean.append(outcome)
        try:
            self._harness.settle()
        except KernelFault as late_report:
            if clean:
                yield from self._blame(clean, late_report)
            return
        if not self._result.obstacle:
            yield from clean

    def _blame(self, clean: Sequence[Outcome], late_report: KernelFault) -> Iterator[Outcome]:
        """Runs them again, ending the tool after each, to find the one that a report was about."""
        self._harness = dataclasses.replace(self._harness, settles=True)
        for earlier in clean:
            again = self.run_case(earlier.case, SANITIZED_LAUNCH_S)
            if again and again.status.is_failure:
                yield again
                return
        outcome = Outcome(clean[-1].case, late_report.status, late_report.message)
        if late_report.status.is_failure:
            yield outcome
        else:
            self._result.obstacle = outcome
