"""Runs verification jobs side by side on one device, and condenses what they find."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from gputool.devices.machine import allowed_cores
from gputool.devices.protocol import DeviceInfo, Unsupported
from gputool.devices.worker import Worker, WorkerPool
from gputool.probes import diagnosis
from gputool.probes.checking import FATAL_KINDS, Outcome, Symptom
from gputool.probes.examination import Examination, Examiner, Job, Settings
from gputool.probes.oracle import Oracle
from gputool.probes.report import Check, Failure, Skip, Unchecked, VerifyResult, reproduce_command
from gputool.probes.sanitizers import Sanitizer, sanitize, sanitizers_for
from gputool.probes.shapes import Shapes
from gputool.spec.model import Variant

MAX_WORKERS = 4
# Hangs and crashes are slow. After this many, a variant's other configurations are passed over.
MAX_HUNG_JOBS = 1
MAX_FATAL_JOBS = 4
# Runs of a failing case that tell a steady fault from a race.
CONFIRMATIONS = 3
# Jobs done, jobs in all, and the latest.
Progress = Callable[[int, int, Check], None]


class Verifier:
    def __init__(
        self, device: DeviceInfo, label: str, settings: Settings, progress: Progress | None
    ) -> None:
        self._device = device
        self._label = label
        self._settings = settings
        self._result = VerifyResult()
        self._progress = progress
        self._total = 0
        self._oracle: Oracle
        self._fatal: dict[Variant, Counter[str]] = defaultdict(Counter)

    def run(self, jobs: Sequence[Job], sanitized: bool) -> VerifyResult:
        size = min(len(jobs), allowed_cores(), MAX_WORKERS)
        # Found first, so that a missing tool does not show only after minutes of checking.
        tools = self._sanitizers(jobs) if sanitized else []
        self._total = len(jobs) + sum(len(own) for _, own in tools)
        # The oracle closes first, as the pool waits for threads that may be waiting for it.
        with WorkerPool(self._device, size) as pool, Oracle(self._device) as self._oracle:
            examined = [self._record(done) for done in pool.map(self._examine, jobs)]
            groups = _group(examined)
            found = pool.map(lambda worker, group: self._explain(worker, group, examined), groups)
            self._report(list(found))
        self._note_obstacles(examined)
        for tool, own in tools:
            with tool.pool(size) as (pool, log), Oracle(self._device) as self._oracle:
                runs = pool.map(
                    functools.partial(sanitize, self._oracle, log, tool, self._settings), own
                )
                examined = [self._record(done) for done in runs]
            self._report(
                [self._failure(group[0][0], group, "", True) for group in _group(examined)]
            )
            self._note_unsanitized(tool, examined)
        return self._result

    def _note_obstacles(self, examined: Sequence[Examination]) -> None:
        """A dtype or variant that the device cannot have is a skip, unless nothing else is left."""
        ran = {one.job.problem.spec for one in examined if one.outcomes}
        for one in examined:
            spec, result = one.job.problem.spec, self._result
            if isinstance(one.obstacle, Unsupported) and spec in ran:
                what = f"{one.job.configuration.variant.name} {one.job.problem.dtype}"
                if (skip := Skip(spec.name, what, one.obstacle.message)) not in result.skipped:
                    result.skipped.append(skip)
            elif one.obstacle:
                unchecked = Unchecked(self._label, f"{spec.name}: {one.obstacle}.")
                if unchecked not in result.unchecked:
                    result.unchecked.append(unchecked)

    def _note_unsanitized(self, tool: Sanitizer, examined: Sequence[Examination]) -> None:
        """A kernel that the tool never ran must not pass as sanitized."""
        ran = {one.job.problem.spec for one in examined if one.outcomes}
        for spec in dict.fromkeys(one.job.problem.spec for one in examined):
            if spec not in ran:
                reason = f"{tool.name} could run no case of {spec.name}."
                self._result.unchecked.append(Unchecked(self._label, reason))

    def _sanitizers(self, jobs: Sequence[Job]) -> list[tuple[Sanitizer, list[Job]]]:
        by_language = defaultdict(list)
        for job in jobs:
            language = job.configuration.variant.language
            by_language["opencl" if language == "portable" else language].append(job)
        return [
            (tool, own)
            for language, own in by_language.items()
            for tool in sanitizers_for(language, self._device)
        ]

    def _examine(self, worker: Worker, job: Job) -> Examination:
        fatal = self._fatal[job.configuration.variant]
        if fatal["hang"] >= MAX_HUNG_JOBS or fatal.total() >= MAX_FATAL_JOBS:
            return Examination(job, skipped=["other configurations already crash or hang"])
        examination = Examiner(worker, self._oracle, job, self._settings).examine()
        kinds = {outcome.symptom.kind for outcome in examination.failures if outcome.symptom}
        fatal.update(kinds & set(FATAL_KINDS) - {"build_failure"})
        return examination

    def _record(self, examination: Examination) -> Examination:
        check, result, job = Check.of(examination, self._label), self._result, examination.job
        result.checks.append(check)
        result.cases += check.cases
        what = f"{job.configuration} {job.problem.dtype}"
        result.skipped += [Skip(check.kernel, what, reason) for reason in examination.skipped]
        if self._progress:
            self._progress(len(result.checks), self._total, check)
        return examination

    def _report(self, found: Sequence[Failure]) -> None:
        for failure in found:
            is_warning = failure.kind == "precision" and not self._settings.strict
            (self._result.warnings if is_warning else self._result.failures).append(failure)

    def _explain(
        self, worker: Worker, group: list[tuple[Outcome, Job]], examined: Sequence[Examination]
    ) -> Failure:
        outcome, job = group[0]
        assert outcome.symptom is not None
        kind, variant = outcome.symptom.kind, job.configuration.variant
        if kind == "build_failure" or not outcome.failed:
            return self._failure(outcome, group, "", False)
        shapes = Shapes(job.problem, job.configuration, self._device.facts, self._settings.seed)
        examiner = Examiner(worker, self._oracle, job, self._settings)
        if kind in ("wrong_value", "nan") and outcome.case.problem.elements <= 2**20:
            outcome = _race_or_steady(outcome, examiner)
        if (
            job.reach != "exact"
            and outcome.symptom
            and outcome.symptom.kind not in ("hang", "race")
        ):
            outcome = diagnosis.shrink(outcome, shapes, examiner.run)
        passed = [
            one
            for examination in examined
            if examination.job.configuration.variant is variant
            for one in examination.outcomes
            if not one.failed
        ]
        hint = diagnosis.common_ground([outcome, *(one for one, _ in group)], passed, shapes.tiles)
        return self._failure(outcome, group, hint, False)

    def _failure(
        self, outcome: Outcome, group: list[tuple[Outcome, Job]], hint: str, sanitized: bool
    ) -> Failure:
        assert outcome.symptom is not None
        problem = outcome.case.problem
        return Failure(
            kernel=problem.spec.name,
            kind=outcome.symptom.kind,
            variant=outcome.configuration.variant.name,
            parameters=outcome.configuration.parameters,
            sizes=problem.stated,
            dtype=problem.dtype,
            options=problem.options,
            device=self._label,
            message=outcome.symptom.message,
            reproduce=reproduce_command(outcome, self._device.id, self._settings, sanitized),
            case=outcome.case.name,
            hint=hint,
            cases=len(group),
            configurations=len({one.configuration for one, _ in group}),
        )


def run_jobs(
    device: DeviceInfo,
    label: str,
    jobs: Sequence[Job],
    settings: Settings,
    sanitized: bool,
    progress: Progress | None = None,
) -> VerifyResult:
    return Verifier(device, label, settings, progress).run(jobs, sanitized)


def _group(examined: Sequence[Examination]) -> list[list[tuple[Outcome, Job]]]:
    """One group for each variant and kind of symptom, with its plainest member first."""
    groups = defaultdict(list)
    for examination in examined:
        job = examination.job
        for outcome in examination.outcomes:
            if outcome.symptom:
                groups[job.configuration.variant, outcome.symptom.kind].append((outcome, job))
    for (variant, kind), members in list(groups.items()):
        # A wrong element is as wrong when the inputs hold NaN. That is no second fault.
        others = [key for key in groups if key[0] is variant and key[1] not in (kind, "precision")]
        if kind == "precision" and others:
            # The same fault, seen on values too small for it to count.
            del groups[variant, kind]
        elif kind == "nan" and others and all(_is_special(one) for one, _ in members):
            first = others[0]
            if first[1] == "wrong_value" and any(not _is_special(one) for one, _ in groups[first]):
                groups[first] += groups.pop((variant, kind))
    return [
        sorted(
            members,
            key=lambda m: (
                m[0].case.pattern != "normal",
                _is_special(m[0]),
                m[0].case.problem.work,
            ),
        )
        for members in groups.values()
    ]


def _is_special(outcome: Outcome) -> bool:
    return outcome.case.pattern in ("nan", "inf", "negative-inf", "fenced")


def _race_or_steady(outcome: Outcome, examiner: Examiner) -> Outcome:
    assert outcome.symptom is not None
    for _ in range(CONFIRMATIONS):
        again = examiner.run(outcome.case)
        if again and again.symptom != outcome.symptom:
            other = again.symptom.message if again.failed and again.symptom else "it was right"
            message = f"{outcome.symptom.message}\nIn an identical run, {other}"
            return dataclasses.replace(outcome, symptom=Symptom("race", message))
    return outcome
