"""Runs verification jobs side by side on one device, and condenses what they find."""

import contextlib
import dataclasses
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gputool.devices.checking import Method
from gputool.devices.discovery import compiles_for_cpu
from gputool.devices.emulated.choice import chosen_architecture
from gputool.devices.machine import allowed_cores
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.sanitizers import Sanitizer
from gputool.devices.status import Status
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.supervisor import Cancelled
from gputool.fleet.handles import Unchecked
from gputool.probes.explain import grouping
from gputool.probes.explain.explanation import Explanation, explain, merged
from gputool.probes.explain.grouping import Run
from gputool.probes.harness import Harness
from gputool.probes.job_runner import JobResult
from gputool.probes.outcome import Outcome
from gputool.probes.plan.cases import Job, Part, Settings, Sizing
from gputool.probes.progress import Meter
from gputool.probes.reference.oracle import Oracle
from gputool.probes.report import Check, Failure, Skip, Unreached, VerifyResult
from gputool.probes.sanitizers import sanitizers_for, workers_under
from gputool.probes.schedule import Schedule, count_parts
from gputool.probes.unread import stride_warning, unread_arguments
from gputool.source.line_marks import lines_of
from gputool.spec.model import Variant
from gputool.spec.plan import Arrays

MAX_WORKERS = 4
JOBS_NAMED = 4
# Jobs done, jobs in all, and the latest.
Progress = Callable[[int, int, Check], None]


class _SanitizerPass(NamedTuple):
    tool: Sanitizer
    # The device itself, or a simulator of it.
    device: DeviceInfo
    jobs: list[Job]


def _unreached(outcomes: Sequence[Outcome], source: str) -> dict[str, str]:
    """The text of each line that has code, and that none of these runs reached."""
    with_code, reached = set[str](), set[str]()
    for outcome in outcomes:
        if outcome.observation:
            with_code |= outcome.observation.lines
            reached |= outcome.observation.reached
    missed = with_code - reached
    lines = lines_of(source).items()
    return {place: text for place, text in lines if place in missed and text.strip("{}; ")}


def _with_unread(outcomes: Sequence[Outcome]) -> Outcome:
    return next(seen for seen in outcomes if seen.observation and seen.observation.unread)


def _method(tool: Sanitizer | None, device: DeviceInfo) -> Method:
    return Method.SANITIZER if tool else device.checking.method


@contextlib.contextmanager
def _at_deadline(settings: Settings, *actions: Callable[[], None]) -> Iterator[None]:
    is_over = threading.Event()

    def watch() -> None:
        while settings.seconds_left > 0:
            if is_over.wait(min(settings.seconds_left, threading.TIMEOUT_MAX)):
                return
        for action in actions:
            action()

    if settings.deadline < math.inf:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _left_out(job_results: Sequence[JobResult], tool: Sanitizer | None) -> list[str]:
    """A line for each kernel, and each extent to which its configurations went unchecked."""
    alike: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for done in job_results:
        if done.left_out:
            alike[done.job.problem.spec.name, done.left_out].append(done.job)
    lines, under = [], f" under {tool.name}" if tool else ""
    for (kernel, what), jobs in alike.items():
        named = [f"{job.configuration} {job.problem.dtype}" for job in jobs[:JOBS_NAMED]]
        named += [f"and {len(jobs) - JOBS_NAMED} more"] if len(jobs) > JOBS_NAMED else []
        lines.append(f"{kernel}: `max_time=` left out {what}{under} for {'; '.join(named)}.")
    return lines


def _with_failed_defaults(job_results: Sequence[JobResult]) -> list[JobResult]:
    """The default's failures of other configurations' cases count as its own."""
    results = list(job_results)
    for done in job_results:
        for default, failure in done.failed_defaults:
            job = Job(done.job.problem, default, done.job.sizing)
            alike = (r for r in results if r.job.configuration == default)
            if (own := next((r for r in alike if r.job.problem == job.problem), None)) is None:
                results.append(own := JobResult(job, sanitizer=done.sanitizer))
            known = [(outcome.case, outcome.status) for outcome in own.outcomes]
            if (failure.case, failure.status) not in known:
                own.outcomes.append(failure)
    return results


@dataclasses.dataclass
class Verifier:
    label: str
    settings: Settings
    progress: Progress | None

    def __post_init__(self) -> None:
        self._result, self._done, self._total = VerifyResult(), 0, 0
        self._reported: dict[Variant, list[Status]] = defaultdict(list)
        self._arrays: list[Arrays | None] = []
        # The first of each variant, which carries the notes on all of it.
        self._checks: dict[Variant, Check] = {}

    def run(
        self, device: DeviceInfo, jobs: Sequence[Job], sanitized: bool
    ) -> tuple[VerifyResult, list[Arrays | None]]:
        """Also the arrays of each failure, if they are to be saved."""
        self._device_id, self._sanitized = device.id, sanitized
        self._other_architecture = chosen_architecture(device)
        # Found first, so that a missing tool does not show only after minutes of checking.
        second_passes = self._sanitizer_passes(device, jobs) if sanitized else []
        self._total = len(jobs) + sum(len(second.jobs) for second in second_passes)
        tool = next(iter(RUNTIMES[device.backend].sanitizers), None) if device.simulated else None
        self._meter = Meter(count_parts(jobs, _method(tool, device)) + self._total - len(jobs))
        with Oracle(device, timeout=self.settings.timeout) as self._oracle:
            self._pass(tool, device, jobs, is_second=False)
            for second in second_passes:
                if self.settings.seconds_left > 0:
                    self._pass(second.tool, second.device, second.jobs, is_second=True)
                else:
                    reason = f"`max_time=` left out {second.tool.name}."
                    self._result.unchecked.append(Unchecked(self.label, reason))
        return self._result, self._arrays

    def _sanitizer_passes(self, device: DeviceInfo, jobs: Sequence[Job]) -> list[_SanitizerPass]:
        if device.simulated:
            return []
        passes: dict[str, _SanitizerPass] = {}
        for job in jobs:
            found, missing = sanitizers_for(job.variant.language.name, device)
            for reason in missing:
                self._result.skipped.append(Skip(job.problem.spec.name, "one sanitizer", reason))
            for tool, where in found:
                passes.setdefault(tool.name, _SanitizerPass(tool, where, [])).jobs.append(job)
        return list(passes.values())

    def _pass(
        self, tool: Sanitizer | None, device: DeviceInfo, jobs: Sequence[Job], is_second: bool
    ) -> None:
        method, oracle = _method(tool, device), self._oracle
        # Small cases leave a core waiting for much of the time, which one more worker fills.
        # On PoCL its first build would cost more than that gains.
        spare = 0 if compiles_for_cpu(device) else 1
        size = min(count_parts(jobs, method), allowed_cores() + spare, MAX_WORKERS)
        with (
            # Large references take most of the time, so the largest have a process of their own.
            Oracle(device, is_started=False, timeout=self.settings.timeout) as for_largest,
            workers_under(tool, device, size) as (pool, log),
            contextlib.ExitStack() as on_error,
            _at_deadline(self.settings, pool.cancel, oracle.cancel, for_largest.cancel),
        ):
            # They close first, as the pool waits for threads that may be waiting for them.
            on_error.push(oracle)
            on_error.push(for_largest)

            def harness(worker: Worker, part: Part = Part.ALL) -> Harness:
                its_oracle = for_largest if part is Part.LARGEST else oracle
                how = self.settings.strict, tool, log, is_second
                return Harness(worker, its_oracle, *how, looks_ahead=len(jobs) < allowed_cores())

            def explained(worker: Worker, group: list[Run]) -> Explanation:
                settling = dataclasses.replace(harness(worker), settles=log is not None)
                try:
                    return explain(settling, self.settings, group, runs, self._sanitized)
                except Cancelled:
                    if self.settings.seconds_left > 0:
                        raise
                    return Explanation(group[0], group)

            schedule = Schedule(jobs, self.settings, method, harness, self._meter)
            job_results = _with_failed_defaults(schedule.run(pool, self._tell_progress))
            job_results = list(map(self._record, job_results))
            runs = [
                Run(outcome, job_result.job)
                for job_result in job_results
                for outcome in job_result.outcomes
            ]
            groups = filter(self._is_news, grouping.group(runs))
            for found in merged(pool.map(explained, groups)):
                self._report(found, tool if is_second else None)
            on_error.pop_all()
        self._note_unchecked(job_results, tool)
        if device.checking.method is Method.OBSERVATION and runs:
            self._result.emulated.append(self.label)
            # What was cut short says nothing of what the kernel never does.
            cut_short = {done.job.variant for done in job_results if done.left_out}
            runs = [run for run in runs if run.job.variant not in cut_short]
            self._note_unreached(runs)
            self._note_unread(runs)

    def _note_unreached(self, runs: Sequence[Run]) -> None:
        """A failure cuts runs short, so it says nothing then."""
        for variant, spec in {run.job.variant: run.job.problem.spec for run in runs}.items():
            outcomes = [run.outcome for run in runs if run.job.variant is variant]
            if not any(outcome.status.is_failure for outcome in outcomes):
                for place, text in _unreached(outcomes, variant.source).items():
                    file, _, line = place.rpartition(":")
                    self._result.unreached.append(
                        Unreached(spec.name, variant.name, file, int(line), text)
                    )

    def _note_unread(self, runs: Sequence[Run]) -> None:
        for variant, first in {run.job.variant: run for run in reversed(runs)}.items():
            outcomes = [run.outcome for run in runs if run.job.variant is variant]
            if any(outcome.status.is_failure for outcome in outcomes):
                continue
            unread = unread_arguments(outcomes)
            if warning := stride_warning(unread, outcomes):
                status = Status.TOO_FRAGILE if self.settings.strict else Status.FRAGILE
                run = Run(Outcome(_with_unread(outcomes).case, status, warning), first.job)
                self._report(Explanation(run, [run]), None)
            elif unread:
                note = f"the kernel never reads {', '.join(unread)}"
                self._checks[variant].notes.append(note)

    def _is_news(self, group: Sequence[Run]) -> bool:
        """A sanitizer's wrong values are none where the device has already had some."""
        status, earlier = group[0].outcome.status, self._reported[group[0].job.variant]
        is_alike = any(outcome.is_failure or outcome.kind == status.kind for outcome in earlier)
        return status in (Status.RACE, Status.BAD_ACCESS) or not is_alike

    def _report(self, found: Explanation, second_opinion: Sanitizer | None) -> None:
        status, timeout = found.run.outcome.status, self.settings.timeout
        if second_opinion and status not in (Status.RACE, Status.BAD_ACCESS):
            found.hint = f"This shows only under {second_opinion.name}."
        timeout = int(timeout) if timeout and not timeout % 1 else timeout
        rerun = {"device": self._device_id, "arch": self._other_architecture, "timeout": timeout}
        failure = Failure.of(found, self.label, {**rerun, "sanitize": bool(second_opinion)})
        self._reported[found.run.job.variant].append(status)
        (self._result.failures if status.is_failure else self._result.warnings).append(failure)
        self._arrays += [found.arrays] if status.is_failure else []

    def _note_unchecked(self, job_results: Sequence[JobResult], tool: Sanitizer | None) -> None:
        """A dtype or variant that the device cannot have is a skip, unless nothing else is left."""
        result = self._result
        ran = {done.job.problem.spec for done in job_results if done.outcomes}
        for done in job_results:
            spec, obstacle, reasons = done.job.problem.spec, done.obstacle, []
            if obstacle and obstacle.status is Status.UNSUPPORTED and spec in ran:
                what = f"{done.job.variant.name} {done.job.problem.dtype}"
                result.skipped.append(Skip(spec.name, what, obstacle.message))
            elif obstacle:
                reasons.append(f"{spec.name}: {obstacle.message}.")
            elif tool and spec not in ran and not done.left_out:
                reasons.append(f"{tool.name} could run no case of {spec.name}.")
            for outcome in done.outcomes:
                if outcome.observation:
                    reasons += [f"{spec.name}: {why}." for why in outcome.observation.unchecked]
            result.unchecked += [Unchecked(self.label, reason) for reason in reasons]
        result.unchecked += [Unchecked(self.label, line) for line in _left_out(job_results, tool)]
        result.skipped = list(dict.fromkeys(result.skipped))
        result.unchecked = list(dict.fromkeys(result.unchecked))

    def _check_of(self, job_result: JobResult) -> Check:
        is_one_case = job_result.job.sizing is Sizing.GIVEN and self.settings.case is not None
        return Check.of(job_result, self.label, is_one_case)

    def _tell_progress(self, job_result: JobResult) -> None:
        self._done += 1
        if self.progress:
            self.progress(self._done, self._total, self._check_of(job_result))

    def _record(self, job_result: JobResult) -> JobResult:
        result, job, check = self._result, job_result.job, self._check_of(job_result)
        result.checks.append(check)
        self._checks.setdefault(job.variant, check)
        result.cases += check.cases
        result.independent_reference &= check.independent_reference
        what = f"{job.configuration} {job.problem.dtype}"
        result.skipped += [Skip(check.kernel, what, reason) for reason in job_result.skipped]
        return job_result
