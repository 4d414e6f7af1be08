"""Runs the trials of one problem on one device. A sweep may use several rigs, here or far away."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, cast

from gputool.devices.machine import allowed_cores, available_memory
from gputool.devices.protocol import (
    DeviceInfo,
    KernelFault,
    MachineFault,
    SignatureMismatch,
    Unsupported,
    list_backend,
)
from gputool.devices.session import Session
from gputool.devices.supervisor import Overran
from gputool.devices.worker import Worker, WorkerPool
from gputool.probes import checking
from gputool.probes.examination import Examiner, Job, Settings
from gputool.probes.oracle import Oracle
from gputool.probes.shapes import Shapes
from gputool.probes.values import Case
from gputool.profiles.journal import Status, Trial
from gputool.profiles.profile import LibraryTime, Verification
from gputool.spec.errors import UsageError
from gputool.spec.model import Configuration
from gputool.spec.plan import Plan, assignments
from gputool.spec.planning import baseline_plan
from gputool.spec.problem import Problem
from gputool.tuning import timing
from gputool.tuning.baselines import baselines_on, objection
from gputool.tuning.search import Candidate

MAX_BUILDERS = 4
# The small case that makes a driver compile, and that catches most mistakes at the edges.
PRIMER_WORK = 2**18
# A launch is abandoned at this many times the best, but never before TOO_SLOW_FLOOR_S.
TOO_SLOW_FACTOR, TOO_SLOW_FLOOR_S = 10, 1.0
# One sample is enough for a candidate that is this many times slower than the best.
HOPELESS_FACTOR = 3
# Past this, first-run effects are small, and the checked run counts as a sample. It is the only
# one for a candidate that is BEHIND_FACTOR times slower than the best.
LONG_RUN_MS, BEHIND_FACTOR = 50.0, 1.4
TRIAL_SAMPLES, TRIAL_S = 30, 0.1
FINAL_S, FINAL_ROUNDS = 6.0, 15
MAX_REASON = 2000


@dataclass(frozen=True)
class Final:
    trials: list[Trial]
    library: LibraryTime | None
    # Why there is no library time, where the kernel has a baseline for this device.
    library_skipped: str | None = None


class Rig(Protocol):
    # How many candidates it likes to be given at once.
    width: int

    def measure(self, batch: Sequence[Candidate], best_ms: float | None) -> Iterator[Trial]:
        """Yields each trial as it ends."""

    def final(self, candidates: Sequence[Candidate]) -> Final:
        """Times the candidates and the device's library again, interleaved."""

    def verify(self, candidate: Candidate) -> Verification | Trial:
        """Runs all of `verify`'s cases. Returns the record of them, or the trial as failed."""


class LocalRig:
    """The caller must have the device's `exclusive_use` during each call."""

    def __init__(self, problem: Problem, device: DeviceInfo, settings: Settings) -> None:
        self.width = 1
        self._problem, self._device, self._settings = problem, device, settings
        self._case = Case(problem, seed=settings.seed)
        self._limit_s = checking.time_limit(problem, settings.timeout, chosen=True)
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        device, problem = self._device, self._problem
        with contextlib.ExitStack() as stack:
            size = 1 if device.backend == "cpu" else min(allowed_cores(), MAX_BUILDERS)
            stored = sum(array.nbytes for array in problem.arrays)
            while size > 1 and (
                checking.host_bytes(problem, device, size) > available_memory() / 2
                or stored * size > device.memory_bytes / 4
            ):
                size -= 1
            self._pool = stack.enter_context(WorkerPool(device, size))
            self.width = len(self._pool.workers)
            # It closes first, as the pool waits for threads that may be waiting for it.
            self._oracle = stack.enter_context(Oracle(device))
            self._expectation = self._oracle.expect(self._case)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _configuration(self, candidate: Candidate) -> Configuration:
        return Configuration(self._problem.spec.variants[candidate[0]], candidate[1])

    def _failed(self, candidate: Candidate, status: str, reason: str) -> Trial:
        limit_s = self._limit_s if status == "timeout" else None
        return Trial(*candidate, cast(Status, status), reason=reason[:MAX_REASON], limit_s=limit_s)

    def _faulted(self, candidate: Candidate, fault: KernelFault) -> Trial:
        trial = self._failed(candidate, fault.status, fault.message)
        return dataclasses.replace(trial, transient=isinstance(fault, MachineFault | Unsupported))

    def measure(self, batch: Sequence[Candidate], best_ms: float | None) -> Iterator[Trial]:
        # Every build ends before any timing starts, as a CPU device needs its cores.
        primed = list(self._pool.map(self._prime, batch))
        for candidate, result in zip(batch, primed, strict=True):
            trial = result if isinstance(result, Trial) else self._time(candidate, *result, best_ms)
            if trial.time_ms is not None:
                best_ms = min(trial.time_ms, best_ms or trial.time_ms)
            yield trial

    def _prime(self, worker: Worker, candidate: Candidate) -> Trial | tuple[Worker, Plan]:
        """Builds the candidate, and checks it on a small, awkward case."""
        configuration, settings = self._configuration(candidate), self._settings
        try:
            plan = checking.plan_for(self._case, configuration, self._device)
        except KernelFault as fault:
            return self._faulted(candidate, fault)
        except UsageError as obstacle:
            return self._failed(candidate, "invalid", str(obstacle))
        shapes = Shapes(self._problem, configuration, self._device.facts, settings.seed)
        try:
            worker.call(Session.build, plan.program)
            for problem in shapes.past_a_tile(PRIMER_WORK):
                case = Case(problem, seed=settings.seed)
                try:
                    small_plan = checking.plan_for(case, configuration, self._device)
                except KernelFault:
                    continue
                limit_s = checking.time_limit(problem, settings.timeout)
                tolerance = configuration.variant.tolerance
                symptom, _ = checking.run_checked(
                    worker, small_plan, self._oracle.expect(case), tolerance, limit_s
                )
                if symptom and not symptom.is_warning:
                    reason = f"{symptom.message} (at {assignments(problem.stated)})"
                    return self._failed(candidate, "wrong", reason)
        except SignatureMismatch as mismatch:
            # With the default configuration it is a mistake in the file, not in one trial.
            variant = configuration.variant
            if all(values[0] == candidate[1][n] for n, values in variant.parameters.items()):
                raise UsageError(f"{variant.where}{mismatch}") from None
            return self._failed(candidate, mismatch.status, mismatch.message)
        except KernelFault as fault:
            return self._faulted(candidate, fault)
        return worker, plan

    def _time(
        self, candidate: Candidate, worker: Worker, plan: Plan, best_ms: float | None
    ) -> Trial:
        limit_s = self._limit_s
        if best_ms is not None:
            limit_s = min(limit_s, max(TOO_SLOW_FLOOR_S, TOO_SLOW_FACTOR * best_ms / 1e3))
        tolerance = self._configuration(candidate).variant.tolerance
        try:
            symptom, checked_ms = checking.run_checked(
                worker, plan, self._expectation, tolerance, limit_s
            )
            if symptom and not symptom.is_warning:
                return self._failed(candidate, "wrong", symptom.message)
            samples = self._samples(worker, plan, checked_ms, best_ms or math.inf, limit_s)
        except KernelFault as fault:
            if (
                isinstance(fault, Overran)
                and fault.activity == "launch"
                and limit_s < self._limit_s
            ):
                reason = f"abandoned after {limit_s:.3g} s, when the best took {best_ms:.3g} ms"
                return Trial(*candidate, "too_slow", reason=reason, limit_s=limit_s)
            return self._faulted(candidate, fault)
        return Trial(*candidate, "ok", timing.median(samples), timing.spread(samples))

    def _samples(
        self, worker: Worker, plan: Plan, checked_ms: float, best_ms: float, limit_s: float
    ) -> list[float]:
        """As few as will rank the candidate. The final times the close ones properly."""
        is_long = checked_ms > LONG_RUN_MS
        if is_long and checked_ms > BEHIND_FACTOR * best_ms:
            return [checked_ms]
        if any(array.role == "inout" for array in plan.arrays):
            timing.load_inputs(worker, plan, self._expectation)
        samples = worker.call(Session.sample, plan, 1, 2, TRIAL_S / 4, limit_s, False)
        if is_long:
            return [checked_ms, *samples]
        if min(samples) < HOPELESS_FACTOR * best_ms:
            samples += worker.call(Session.sample, plan, 2, TRIAL_SAMPLES, TRIAL_S, limit_s, False)
        return samples

    def final(self, candidates: Sequence[Candidate]) -> Final:
        worker, device = self._pool.workers[0], self._device
        plans = [checking.plan_for(self._case, self._configuration(c), device) for c in candidates]
        contenders = [timing.Contender(worker, plan, self._expectation) for plan in plans]
        baselines = baselines_on(self._problem.spec, device).values()
        baseline = next((one for one in baselines if not one.slow), None)
        library, skipped = [], None
        with contextlib.ExitStack() as stack:
            if baseline:
                if baseline.backend != device.backend:
                    worker = stack.enter_context(Worker(list_backend("cpu")[0]))
                plan = baseline_plan(self._problem, baseline)
                if reason := objection(worker, plan, self._expectation):
                    skipped = f"{baseline.name}: {reason}"
                else:
                    library.append(timing.Contender(worker, plan, self._expectation))
            timing.race(library + contenders, FINAL_S, FINAL_ROUNDS, self._limit_s)
        trials = [
            self._faulted(candidate, timed.fault)
            if timed.fault
            else Trial(*candidate, "ok", timing.median(timed.samples), timing.spread(timed.samples))
            for candidate, timed in zip(candidates, contenders, strict=True)
        ]
        if baseline and library and not library[0].fault:
            time_ms = timing.median(library[0].samples)
            return Final(trials, LibraryTime(name=baseline.name, time_ms=time_ms))
        return Final(trials, None, skipped)

    def verify(self, candidate: Candidate) -> Verification | Trial:
        job = Job(self._problem, self._configuration(candidate))
        done = Examiner(self._pool.workers[0], self._oracle, job, self._settings).examine(
            stop_at_first=True
        )
        for outcome in done.failures:
            assert outcome.symptom is not None
            statuses = {"crash": "crashed", "hang": "timeout", "build_failure": "build_failed"}
            where = f"at {assignments(outcome.case.problem.stated)}, case {outcome.case.name}"
            status = statuses.get(outcome.symptom.kind, "wrong")
            return self._failed(candidate, status, f"{outcome.symptom.message} ({where})")
        if done.obstacle:
            return self._faulted(candidate, done.obstacle)
        if not done.outcomes:
            return self._failed(candidate, "invalid", f"no case could be run: {done.skipped}")
        return Verification(
            cases=len(done.outcomes),
            seed=self._settings.seed,
            largest_elements=max(outcome.case.problem.elements for outcome in done.outcomes),
            precision_warnings=sum(outcome.symptom is not None for outcome in done.outcomes),
            skipped=done.skipped,
        )
