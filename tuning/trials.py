"""Runs the trials of one problem on one device. A sweep may use several runners."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, cast

from gputool.devices.discovery import canary_problem, compiles_for_cpu
from gputool.devices.machine import allowed_cores, available_memory
from gputool.devices.protocol import DeviceInfo, host_device
from gputool.devices.status import KernelFault, Status
from gputool.devices.suitability import default_of
from gputool.devices.worker.handle import Worker, WorkerPool
from gputool.devices.worker.session import Session
from gputool.measuring.baselines import FIRST_CALL_LIMIT_S, baselines_on
from gputool.measuring.contest import Contender, load_inputs, time_in_turn
from gputool.measuring.sampler import StoppingRule, median, sample_plan, spread
from gputool.messages.errors import DeviceError, UsageError
from gputool.probes.explain import grouping
from gputool.probes.explain.explanation import Explanation
from gputool.probes.explain.grouping import Run
from gputool.probes.harness import Harness
from gputool.probes.job_runner import JobResult, JobRunner, combined
from gputool.probes.outcome import Outcome, uncompared
from gputool.probes.plan.cases import Job, Part, Settings
from gputool.probes.plan.cost import host_bytes, time_limit
from gputool.probes.plan.served import Served
from gputool.probes.plan.subjects import plan_for
from gputool.probes.plan.values import Case
from gputool.probes.reference.default_runs import default_at
from gputool.probes.reference.oracle import Oracle
from gputool.probes.report import Failure
from gputool.profiles.journal import Trial, TrialStatus
from gputool.profiles.profile import LibraryTime, Verification
from gputool.spec.model import Configuration
from gputool.spec.plan import assignments
from gputool.spec.problem import Problem
from gputool.spec.space import Space

MAX_BUILDERS = 4
# The small case that makes a driver compile, and that catches most mistakes at the edges.
PRIMER_WORK = 2**18
# A launch is abandoned at this many times the best, but never before TOO_SLOW_FLOOR_S.
TOO_SLOW_FACTOR, TOO_SLOW_FLOOR_S = 10, 1.0
# A glance is enough for a configuration that is this many times slower than the best.
HOPELESS_FACTOR = 3
# Past this, first-run effects are small, and the checked run counts as a sample. It is the only
# one for a configuration that is BEHIND_FACTOR times slower than the best.
LONG_RUN_MS, BEHIND_FACTOR = 10.0, 1.4
# A run this long averages out more noise, and repeating it is most of what a trial costs.
VERY_LONG_RUN_MS, JUST_BEHIND_FACTOR = 50.0, 1.1
GLANCE, CLOSER_LOOK = StoppingRule(1, 2, 0.025), StoppingRule(2, 30, 0.1)
FINAL_ROUNDS = StoppingRule(3, 15)
MAX_REASON = 2000
# The configuration is not at fault, and may work another time.
TRANSIENT = (Status.UNSUPPORTED, Status.OUT_OF_REACH, Status.MACHINE_FAILED)


@dataclass(frozen=True)
class Final:
    trials: list[Trial]
    library: LibraryTime | None
    # Why there is no library time, where the kernel has a baseline for this device.
    library_skipped: str | None = None


class TrialRunner:
    """The caller must have the device's lock during each call."""

    def __init__(self, device: DeviceInfo, problem: Problem, settings: Settings) -> None:
        self._device, self._settings = device, settings
        self._primed: set[Configuration] = set()
        # With `reference: default`, a failure of the default, after which nothing can win.
        self.failed_default: tuple[Configuration, Outcome] | None = None
        self._take_up(problem)

    def _take_up(self, problem: Problem) -> None:
        self._problem, self._case = problem, Case(problem, seed=self._settings.seed)
        self._limit_s = time_limit(problem, self._settings.timeout, chosen=True)

    def __enter__(self) -> Self:
        device, problem = self._device, self._problem
        size = 1 if device.is_host else min(allowed_cores(), MAX_BUILDERS)
        stored = sum(array.nbytes for array in problem.arrays)
        while size > 1 and (
            host_bytes(problem, device, size) > available_memory() / 2
            or stored * size > device.memory_bytes / 4
        ):
            size -= 1
        with contextlib.ExitStack() as stack:
            self._oracle = stack.enter_context(Oracle(device, timeout=self._settings.timeout))
            self._pool = stack.enter_context(WorkerPool(device, size))
            # It closes first, as the pool waits for threads that may be waiting for it.
            stack.push(self._oracle)
            # No trial of a broken device may get into the journal. The canary also pays for
            # the slow first build of every worker at once.
            workers = self._pool.workers if compiles_for_cpu(device) else []
            canaries = self._pool.map(lambda worker, _: canary_problem(worker, device), workers)
            self._oracle.keep(self._case)
            if reason := next(filter(None, list(canaries)), None):
                raise DeviceError(f"it cannot run even a small test kernel: {reason}")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def width(self) -> int:
        """How many configurations it likes to be given at once."""
        return len(self._pool.workers)

    def _failed(self, tried: Configuration, cause: Outcome | KernelFault, where: str = "") -> Trial:
        status = cast(TrialStatus, cause.status.trial_status)
        return Trial(
            tried.variant,
            tried.parameters,
            status,
            reason=f"{cause.message}{where}"[:MAX_REASON],
            limit_s=self._limit_s if status == "timeout" else None,
            transient=cause.status in TRANSIENT,
            strictly=cause.status.is_mild,
        )

    def measure(self, batch: Sequence[Configuration], best_ms: float | None) -> Iterator[Trial]:
        """Yields each trial as it ends."""
        # Every build ends before any timing starts, as a CPU device needs its cores.
        primed = list(self._pool.map(self._prime, batch))
        for tried, result in zip(batch, primed, strict=True):
            trial = result if isinstance(result, Trial) else self._time(tried, result, best_ms)
            if trial.time_ms is not None:
                best_ms = min(trial.time_ms, best_ms or trial.time_ms)
            yield trial

    def _prime(self, worker: Worker, tried: Configuration) -> Trial | Harness:
        """Builds it, and checks it on a small, awkward case."""
        harness, job, facts = (
            Harness(worker, self._oracle, self._settings.strict),
            Job(self._problem, tried),
            self._device.facts,
        )
        built = harness.build(self._case, tried)
        if built.status is Status.MISMATCHED:
            default = default_of(Space(job.problem, job.variant, facts), job.problem, self._device)
            # With the default it is a mistake in the file, not in one trial.
            if tried == default:
                raise UsageError(f"{job.variant.where}{built.message}")
        if not built.status.is_right:
            return self._failed(tried, built)
        if tried in self._primed:
            return harness
        for problem in job.shapes(facts, self._settings.seed).past_a_tile(PRIMER_WORK):
            case = dataclasses.replace(self._case, problem=problem)
            outcome = harness.run(case, tried, time_limit(problem, self._settings.timeout))
            is_unchecked = outcome.failed_default or outcome.status is Status.MACHINE_FAILED
            if outcome.status.is_failure or is_unchecked:
                self._note_if_default(*outcome.failed_default or (tried, outcome))
                return self._failed(tried, outcome, f" (at {assignments(problem.shown_sizes)})")
        self._primed.add(tried)
        return harness

    def _limit_beside(self, best_ms: float | None) -> float:
        if best_ms is None:
            return self._limit_s
        return min(self._limit_s, max(TOO_SLOW_FLOOR_S, TOO_SLOW_FACTOR * best_ms / 1e3))

    def _time(self, tried: Configuration, harness: Harness, best_ms: float | None) -> Trial:
        limit_s = self._limit_beside(best_ms)
        cause: Outcome | KernelFault = harness.run(self._case, tried, limit_s)
        if isinstance(cause, Outcome) and cause.status.is_right:
            try:
                samples = self._samples(harness.worker, tried, cause, best_ms or math.inf, limit_s)
                plan = plan_for(self._case, tried, self._device)
                resources = harness.worker.call(Session.resources, plan)
                return dataclasses.replace(timed_trial(tried, samples), resources=resources)
            except KernelFault as fault:
                cause = fault
        return self._untimed(tried, cause, best_ms)

    def _untimed(
        self, tried: Configuration, cause: Outcome | KernelFault, best_ms: float | None
    ) -> Trial:
        limit_s = self._limit_beside(best_ms)
        if cause.status is Status.HUNG and limit_s < self._limit_s:
            reason = f"abandoned after {limit_s:.3g} s, when the best took {best_ms:.3g} ms"
            return Trial(
                tried.variant, tried.parameters, "too_slow", reason=reason, limit_s=limit_s
            )
        return self._failed(tried, cause)

    def _samples(
        self, worker: Worker, tried: Configuration, checked: Outcome, best_ms: float, limit_s: float
    ) -> list[float]:
        """As few as will rank it. The final times the close ones properly."""
        is_long = checked.milliseconds > LONG_RUN_MS
        behind = JUST_BEHIND_FACTOR if checked.milliseconds > VERY_LONG_RUN_MS else BEHIND_FACTOR
        if is_long and checked.milliseconds > behind * best_ms:
            return [checked.milliseconds]
        plan = plan_for(self._case, tried, self._device)
        if any(array.role == "inout" for array in plan.arrays):
            load_inputs(worker, plan, self._oracle.expect(checked.case))
        samples = worker.call(sample_plan, plan, GLANCE, limit_s)
        if is_long:
            return [checked.milliseconds, *samples]
        if min(samples) < HOPELESS_FACTOR * best_ms:
            samples += worker.call(sample_plan, plan, CLOSER_LOOK, limit_s)
        return samples

    def final(self, finalists: Sequence[Configuration], seconds: float) -> Final:
        """Times them and the device's library again, in turn."""
        harness, device = Harness(self._pool.workers[0], self._oracle), self._device
        contenders = [Contender.of(harness, self._case, finalist) for finalist in finalists]
        baselines = baselines_on(self._problem.spec, device).values()
        baseline, library = (
            next((baseline for baseline in baselines if not baseline.slow), None),
            [],
        )
        with contextlib.ExitStack() as stack:
            if baseline:
                if baseline.backend != device.backend:
                    harness = Harness(stack.enter_context(Worker(host_device())), self._oracle)
                library.append(Contender.checked(harness, self._case, baseline, FIRST_CALL_LIMIT_S))
            rounds = dataclasses.replace(FINAL_ROUNDS, seconds=seconds)
            time_in_turn(
                [contender for contender in library if not contender.fault] + contenders,
                rounds,
                self._limit_s,
            )
        trials = [
            self._failed(tried, timed.fault) if timed.fault else timed_trial(tried, timed.samples)
            for tried, timed in zip(finalists, contenders, strict=True)
        ]
        if not baseline or library[0].fault:
            return Final(trials, None, f"{baseline.name}: {library[0].fault}" if baseline else None)
        return Final(trials, LibraryTime(name=baseline.name, time_ms=median(library[0].samples)))

    def verify(
        self, winner: Configuration, suspects: Sequence[Problem], served: Served | None = None
    ) -> tuple[Verification, list[Failure]] | Trial:
        """Runs all of `verify`'s cases. Returns their record and warnings, or a failed trial."""
        if self.failed_default:
            return self._beside_failed_default(winner, *self.failed_default)
        job, device = (
            Job(self._problem, winner, served=served, suspects=tuple(suspects)),
            self._device.id,
        )

        def run_part(worker: Worker, part: Part) -> JobResult:
            with contextlib.ExitStack() as stack:
                oracle = self._oracle
                if part is Part.LARGEST:
                    # References take most of the time, so it has a process of its own for them.
                    oracle = Oracle(self._device, timeout=self._settings.timeout)
                    stack.enter_context(self._stack.push(oracle))
                harness = Harness(worker, oracle, self._settings.strict)
                return JobRunner(harness, job, self._settings).run(True, part)

        parts = [Part.SMALL, Part.LARGEST, Part.LONG] if self.width() > 1 else [Part.ALL]
        done = combined(list(self._pool.map(run_part, parts)))
        if done.obstacle and done.obstacle.status is Status.MACHINE_FAILED:
            # A worker may have been killed while it was idle, which says nothing of the winner.
            done = combined(list(self._pool.map(run_part, parts)))
        for tried, failure in (*done.failed_defaults, *((winner, f) for f in done.failures)):
            self._note_if_default(tried, failure)
        if self.failed_default and not done.failures:
            return self._beside_failed_default(winner, *self.failed_default)
        if outcome := next(iter(done.failures), done.obstacle):
            return self._failed(winner, outcome, _place(outcome.case))
        if not done.outcomes:
            reason = f"no case could be run: {done.skipped}"
            return self._failed(winner, KernelFault(Status.NOT_APPLICABLE, reason))
        groups = grouping.group([Run(outcome, job) for outcome in done.outcomes])
        warnings = [
            Failure.of(Explanation(group[0], group), device, {"device": device}) for group in groups
        ]
        record = Verification(
            cases=len(done.outcomes),
            seed=self._settings.seed,
            largest_elements=max(outcome.case.problem.elements for outcome in done.outcomes),
            precision_warnings=sum(outcome.status is Status.IMPRECISE for outcome in done.outcomes),
            skipped=done.skipped,
            independent_reference=self._problem.spec.has_independent_reference,
        )
        return record, warnings

    def _note_if_default(self, tried: Configuration, outcome: Outcome) -> None:
        problem = outcome.case.problem
        if problem.spec.has_independent_reference or not outcome.status.is_failure:
            return
        if tried == default_at(problem, self._device):
            self.failed_default = self.failed_default or (tried, outcome)

    def _beside_failed_default(
        self, winner: Configuration, default: Configuration, failure: Outcome
    ) -> Trial:
        """To agree with a default that is known to fail proves nothing."""
        if winner == default:
            return self._failed(default, failure, _place(failure.case))
        reason = f"the default configuration, {default}, fails: {failure.message}"
        return self._failed(winner, uncompared(failure.case, reason), _place(failure.case))


def _place(case: Case) -> str:
    return f" (at {assignments(case.problem.shown_sizes)}, case {case.name})"


def timed_trial(tried: Configuration, samples: Sequence[float]) -> Trial:
    return Trial(tried.variant, tried.parameters, "ok", median(samples), spread(samples))
