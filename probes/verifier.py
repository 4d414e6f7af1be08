"""Runs verification jobs side by side on one device, and condenses what they find."""

import contextlib
import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from gputool.devices.machine import allowed_cores
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.sanitizers import Sanitizer
from gputool.devices.status import Status
from gputool.devices.worker.handle import Worker
from gputool.fleet.handles import Unchecked
from gputool.probes import diagnosis
from gputool.probes.cases import Job, Settings, Sizing
from gputool.probes.diagnosis import Run
from gputool.probes.examination import FATAL, Examination, Examiner
from gputool.probes.harness import Harness
from gputool.probes.oracle import Oracle
from gputool.probes.report import Check, Failure, Skip, VerifyResult
from gputool.probes.sanitizers import sanitizers_for, workers_under
from gputool.spec.model import Variant

MAX_WORKERS = 4
# Hangs and crashes are slow. After this many, a variant's other configurations are passed over.
MAX_HUNG_JOBS = 1
MAX_FATAL_JOBS = 4
# Jobs done, jobs in all, and the latest.
Progress = Callable[[int, int, Check], None]


@dataclasses.dataclass
class Verifier:
    label: str
    settings: Settings
    progress: Progress | None

    def __post_init__(self) -> None:
        self._result, self._total = VerifyResult(), 0
        self._fatal: dict[Variant, Counter[Status]] = defaultdict(Counter)

    def run(self, device: DeviceInfo, jobs: Sequence[Job], sanitized: bool) -> VerifyResult:
        self._device_id = device.id
        # Found first, so that a missing tool does not show only after minutes of checking.
        tools: dict[str, tuple[Sanitizer, DeviceInfo, list[Job]]] = {}
        for job in jobs if sanitized and not device.simulated else ():
            for tool, where in sanitizers_for(job.variant.language, device):
                tools.setdefault(tool.name, (tool, where, []))[2].append(job)
        self._total = len(jobs) + sum(len(own) for _, _, own in tools.values())
        built_in = next(iter(RUNTIMES[device.backend].sanitizers), None)
        self._pass(built_in if device.simulated else None, device, jobs, compares=True)
        for tool, where, own in tools.values():
            self._pass(tool, where, own, compares=False)
        return self._result

    def _pass(
        self, tool: Sanitizer | None, device: DeviceInfo, jobs: Sequence[Job], compares: bool
    ) -> None:
        size = min(len(jobs), allowed_cores(), MAX_WORKERS)
        with contextlib.ExitStack() as stack:
            oracle = stack.enter_context(Oracle(device))
            pool, log = stack.enter_context(workers_under(tool, device, size))
            # It closes first, as the pool waits for threads that may be waiting for it.
            stack.push(oracle)

            def examiner(worker: Worker, job: Job) -> Examiner:
                harness = Harness(worker, oracle, self.settings.strict, tool, log, compares)
                return Examiner(harness, job, self.settings)

            def examine(worker: Worker, job: Job) -> Examination:
                fatal = self._fatal[job.variant] if compares else Counter()
                if fatal[Status.HUNG] >= MAX_HUNG_JOBS or fatal.total() >= MAX_FATAL_JOBS:
                    return Examination(job, skipped=["other configurations already crash or hang"])
                examination = examiner(worker, job).examine()
                fatal.update({one.status for one in examination.failures} & set(FATAL))
                return examination

            def explain(worker: Worker, group: list[Run]) -> Failure:
                (outcome, job), hint = group[0], ""
                if (
                    not tool
                    and outcome.status.is_failure
                    and outcome.status.kind != "build_failure"
                ):
                    shapes = job.shapes(device.facts, self.settings.seed)
                    rerun, may_shrink = examiner(worker, job).run, job.sizing is not Sizing.GIVEN
                    outcome = diagnosis.plainest(outcome, shapes if may_shrink else None, rerun)
                    passed = [run for run in runs if run.job.variant is job.variant]
                    passed = [run for run in passed if run.outcome.status.is_right]
                    hint = diagnosis.common_ground(
                        [Run(outcome, job), *group], passed, shapes.tiles
                    )
                return Failure.of(
                    Run(outcome, job), group, hint, self.label, self._rerun_with(not compares)
                )

            examined = [self._record(done) for done in pool.map(examine, jobs)]
            runs = [Run(outcome, one.job) for one in examined for outcome in one.outcomes]
            for failure in list(pool.map(explain, diagnosis.group(runs))):
                is_warning = failure.kind == "precision" and not self.settings.strict
                (self._result.warnings if is_warning else self._result.failures).append(failure)
        self._note_unchecked(examined, tool)

    def _rerun_with(self, sanitized: bool) -> dict[str, object]:
        timeout = self.settings.timeout and f"{self.settings.timeout:g}"
        return {"device": self._device_id, "timeout": timeout, "sanitize": sanitized}

    def _note_unchecked(self, examined: Sequence[Examination], tool: Sanitizer | None) -> None:
        """A dtype or variant that the device cannot have is a skip, unless nothing else is left."""
        ran, result = {one.job.problem.spec for one in examined if one.outcomes}, self._result
        for one in examined:
            spec, reason = one.job.problem.spec, ""
            if one.obstacle and one.obstacle.status is Status.UNSUPPORTED and spec in ran:
                what = f"{one.job.variant.name} {one.job.problem.dtype}"
                result.skipped.append(Skip(spec.name, what, one.obstacle.message))
            elif one.obstacle:
                reason = f"{spec.name}: {one.obstacle.message}."
            elif tool and spec not in ran:
                reason = f"{tool.name} could run no case of {spec.name}."
            if reason:
                result.unchecked.append(Unchecked(self.label, reason))
        result.skipped = list(dict.fromkeys(result.skipped))
        result.unchecked = list(dict.fromkeys(result.unchecked))

    def _record(self, examination: Examination) -> Examination:
        check, result, job = Check.of(examination, self.label), self._result, examination.job
        result.checks.append(check)
        result.cases += check.cases
        what = f"{job.configuration} {job.problem.dtype}"
        result.skipped += [Skip(check.kernel, what, reason) for reason in examination.skipped]
        if self.progress:
            self.progress(len(result.checks), self._total, check)
        return examination
