"""Takes one configuration through the cases that it is due."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from gputool.devices.machine import available_memory
from gputool.devices.observations import LineTraffic
from gputool.devices.status import KernelFault, Status
from gputool.probes.cases import CasePlan, Job, Settings, Sizing, plan_cases, plan_slow_cases
from gputool.probes.cost import forecast, time_limit
from gputool.probes.emulation import is_ahead_of_budget, is_past_budget, plan_emulated_cases
from gputool.probes.evaluation import Cost
from gputool.probes.harness import Harness, Outcome, plan_for
from gputool.probes.values import Case
from gputool.spec.errors import UsageError
from gputool.spec.plan import assignments

# Further identical runs of a case that has several work-groups, if it is this quick.
REPEATS = 3
REPEAT_BELOW_MS = 100.0
VARYING = "Results vary in a race, and where memory is read that nothing has written."
# Enough to see what the failures have in common.
MAX_FAILURES = 40
# The worker is replaced after these, so each costs a restart.
FATAL = (Status.CRASHED, Status.LAUNCH_FAILED, Status.HUNG, Status.STALLED, Status.OUT_OF_BOUNDS)
MAX_FATAL_FAILURES = 3
# A rung that is forecast to take longer is skipped, and a reference that does is stopped.
RUNG_LIMIT_S = 20.0
LARGEST_LADDERS = 2
THOROUGH_RUNG_LIMIT_S = 600.0
# On the emulator a launch may take this many times as long.
EMULATED_PATIENCE = 4
# And this much more for each thread, as the work does not count those that only pad a tile.
EMULATED_THREAD_S = 1e-4
# Under a sanitizer: for all of a job's cases, and for one launch.
SANITIZED_JOB_S, SANITIZED_LAUNCH_S = 10.0, 120.0


class Part(Enum):
    """Which of a job's cases. Two workers can share one."""

    ALL = auto()
    # The last ladders take about as long as all the rest.
    MOST = auto()
    LARGEST = auto()


@dataclass
class Examination:
    job: Job
    # Those that say something about the kernel.
    outcomes: list[Outcome] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # Set where the device lacks what the kernel needs, or the machine failed under it.
    obstacle: Outcome | None = None
    seconds: float = 0.0
    sanitizer: str | None = None
    traffic: list[LineTraffic] = field(default_factory=list)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status.is_failure]


class Examiner:
    def __init__(self, harness: Harness, job: Job, settings: Settings) -> None:
        self._harness, self._job, self._settings = harness, job, settings
        self._rung_limit_s = THOROUGH_RUNG_LIMIT_S if settings.thorough else RUNG_LIMIT_S
        self._is_emulated = harness.worker.device.is_emulated
        self._result = Examination(job, sanitizer=getattr(harness.sanitizer, "name", None))

    def examine(self, stop_at_first: bool = False, part: Part = Part.ALL) -> Examination:
        start, result, harness = time.monotonic(), self._result, self._harness
        subject = (self._job, harness.worker.device.facts, self._settings)
        if harness.sanitizer:
            plan = plan_slow_cases(*subject, not harness.is_second_opinion)
            outcomes = self._settled(plan) if harness.log_file else self._slowly(plan)
        else:
            planner = plan_emulated_cases if self._is_emulated else plan_cases
            plan = planner(*subject)
            if part is Part.MOST:
                plan.ladders = plan.ladders[:-LARGEST_LADDERS]
            elif part is Part.LARGEST:
                plan = CasePlan(ladders=plan.ladders[-LARGEST_LADDERS:])
            outcomes = self._follow(plan)
        result.skipped += plan.skipped
        for outcome in outcomes:
            result.outcomes.append(outcome)
            if outcome.status.is_failure and (stop_at_first or self._seen_enough()):
                break
        result.seconds = time.monotonic() - start
        return result

    def _seen_enough(self) -> bool:
        failures = self._result.failures
        fatal = sum(outcome.status in FATAL for outcome in failures)
        return (
            self._harness.sanitizer is not None
            or failures[-1].status in (Status.HUNG, Status.STALLED, Status.BUILD_FAILED)
            or fatal >= (MAX_FATAL_FAILURES if self._job.sizing is Sizing.ALL else 1)
            or len(failures) >= MAX_FAILURES
        )

    def run(self, case: Case, at_least_s: float = 0.0) -> Outcome | None:
        """None if the case cannot be run here, with the reason noted."""
        job, result = self._job, self._result
        if result.obstacle:
            return None
        is_own = case.problem == job.problem
        usual_s = time_limit(case.problem, None, is_own)
        if self._is_emulated:
            usual_s = EMULATED_PATIENCE * usual_s + EMULATED_THREAD_S * self._threads(case)
        limit_s = self._settings.timeout or max(at_least_s, usual_s)
        reference_limit_s = None if is_own else self._rung_limit_s
        outcome = self._harness.run(case, job.configuration, limit_s, reference_limit_s)
        if outcome.status is Status.MISMATCHED and not self._harness.is_second_opinion:
            raise UsageError(f"{job.variant.where}{outcome.message}")
        if outcome.status is Status.IMPRECISE:
            self._harness = dataclasses.replace(self._harness, has_warned=True)
        elif outcome.status in (Status.UNSUPPORTED, Status.NOT_EMULATED, Status.MACHINE_FAILED):
            result.obstacle = outcome
        elif not outcome.status.is_checked:
            self._skip(case, outcome.message)
        return outcome if outcome.status.is_checked else None

    def _threads(self, case: Case) -> int:
        try:
            plan = plan_for(case, self._job.configuration, self._harness.worker.device)
        except KernelFault:
            return 0
        return sum(math.prod((*one.grid, *one.block)) for one in plan.launches)

    def _skip(self, case: Case, reason: str) -> None:
        reason, sizes = reason.rstrip("."), assignments(case.problem.shown_sizes)
        if not any(earlier.endswith(reason) for earlier in self._result.skipped):
            self._result.skipped.append(f"{sizes}: {reason}" if sizes else reason)

    def _follow(self, plan: CasePlan) -> Iterator[Outcome]:
        for i, case in enumerate(plan.cases):
            is_spared = plan.counted and case not in plan.essential
            done, progress = self._result.outcomes, i / len(plan.cases)
            if is_spared and is_ahead_of_budget(done, progress, self._settings):
                self._skip(case, "the emulator's budget of work leaves out some cases such as this")
                continue
            yield from self._repeatedly(case, REPEATS if case in plan.repeated else 0)
        if plan.counted and (outcome := self.run(plan.counted)):
            self._result.traffic = outcome.observation.traffic if outcome.observation else []
            yield outcome
        for case in [] if self._result.outcomes else plan.last_resort:
            yield from self._repeatedly(case, REPEATS)
        for ladder in plan.ladders:
            if not self._result.failures:
                yield from self._climb(ladder)

    def _repeatedly(self, case: Case, repeats: int) -> Iterator[Outcome]:
        if (outcome := self.run(case)) is None:
            return
        is_quick = outcome.milliseconds < REPEAT_BELOW_MS and case.problem.elements <= 2**20
        for _ in range(repeats if is_quick and outcome.status.is_right else 0):
            if (again := self.run(case)) and again.status.is_failure and not again.status.is_mild:
                message = f"an identical run was right, but then {again.message}\n{VARYING}"
                outcome = dataclasses.replace(again, status=Status.RACE, message=message)
                break
        yield outcome

    def _climb(self, ladder: Sequence[Case]) -> Iterator[Outcome]:
        """Goes on for as long as the rungs so far say that the next is affordable."""
        rungs: list[Outcome] = []
        for case in ladder:
            lower = [one for one in rungs if one.case.problem != case.problem]
            elements = lower[-1].case.problem.elements if lower else 1
            reference = forecast([one.reference for one in lower], elements)
            launch_s = forecast([Cost(one.milliseconds / 1e3) for one in lower]).seconds
            if lower == rungs and (
                reference.seconds + launch_s > self._rung_limit_s
                or is_past_budget(lower, self._settings)
                or reference.peak_bytes > available_memory() / 3
            ):
                reason = "it would take too much time or memory, to judge by smaller sizes"
                return self._skip(ladder[-1], reason)
            if (outcome := self.run(case, 10 * launch_s)) is None:
                return
            yield outcome
            if outcome.status.is_failure:
                return
            rungs.append(outcome)

    def _settled(self, plan: CasePlan) -> Iterator[Outcome]:
        """No run counts as clean before the tool's summary. A late report costs a second pass."""
        clean = []
        for outcome in self._slowly(plan):
            if outcome.status.is_failure:
                yield outcome
                return
            clean.append(outcome)
        try:
            self._harness.settle()
        except KernelFault as late:
            self._harness = dataclasses.replace(self._harness, settles=True)
            again = (self.run(one.case, SANITIZED_LAUNCH_S) for one in clean)
            found = next((one for one in again if one and one.status.is_failure), None)
            if clean and (found or late.status.is_failure):
                yield found or Outcome(clean[-1].case, late.status, late.message)
            elif clean:
                self._result.obstacle = Outcome(clean[-1].case, late.status, late.message)
            return
        yield from () if self._result.obstacle else clean

    def _slowly(self, plan: CasePlan) -> Iterator[Outcome]:
        """A tool that breaks down on a kernel which ran on the device says nothing about it."""
        deadline, name = time.monotonic() + SANITIZED_JOB_S, self._result.sanitizer
        for done, case in enumerate(plan.cases):
            if time.monotonic() > deadline and not self._settings.thorough:
                self._result.skipped.append(
                    f"{name} had time for {done} of {len(plan.cases)} cases"
                )
                return
            if (outcome := self.run(case, SANITIZED_LAUNCH_S)) is None:
                return
            broke_down = outcome.status.trial_status not in ("ok", "wrong")
            if broke_down and self._harness.is_second_opinion:
                self._result.skipped.append(f"{name} could not run it: {outcome.message}")
                return
            yield outcome
