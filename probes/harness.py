"""Turns a case into an outcome. Verifying, tuning, benchmarks and sanitizers all go through it."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gputool.devices.checking import Method
from gputool.devices.sanitizers import Sanitizer
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.arena import Region
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.session import Session
from gputool.probes.beside_default import BesideDefault
from gputool.probes.judge import guards, symptoms
from gputool.probes.outcome import Outcome, as_fragile, graded
from gputool.probes.plan.cost import host_obstacle, time_limit
from gputool.probes.plan.subjects import Subject, as_computed, as_the_case_runs, plain_plan
from gputool.probes.plan.values import Case
from gputool.probes.reference.default_results import DefaultResults
from gputool.probes.reference.expectation import Expectation
from gputool.probes.reference.oracle import Oracle, OutOfReach
from gputool.source.line_marks import quote_lines
from gputool.spec.conditions import Autotuning, Twist
from gputool.spec.model import Baseline, Configuration
from gputool.spec.plan import Bytes, Plan, span_bytes
from gputool.spec.schema import Tolerance

# Libraries are free to use methods, such as Winograd's, that only have a normwise bound.
LIBRARY_TOLERANCE = Tolerance(normwise=True)
KEPT_OUTPUT_ELEMENTS = 2**21
PRINTED_CHARACTERS = 2**13
NOTES_SHOWN = 2
SUMMARY_LIMIT_S = 30.0


@dataclass(frozen=True)
class Harness:
    worker: Worker
    oracle: Oracle
    strict: bool = False
    sanitizer: Sanitizer | None = None
    # Where the sanitizer writes, if not to the worker's standard error.
    log_file: Path | None = None
    # Set for a sanitizer's runs that come after a real device's.
    is_second_opinion: bool = False
    # Else only small ones are kept, as a verification holds on to all its outcomes.
    keeps_any_output: bool = False
    # Set once a run of this configuration has had a precision warning.
    has_warned: bool = False
    # Whether a sanitizer is ended after each run, which is slow but leaves no report to come.
    settles: bool = False
    # Set where a core is free to work out the next case's reference during a launch.
    looks_ahead: bool = False
    # Cases that differ only in their values have one plan.
    _plans: dict[object, Plan] = field(default_factory=dict, compare=False)

    @property
    def method(self) -> Method:
        return Method.SANITIZER if self.sanitizer else self.worker.device.checking.method

    def plan(self, case: Case, subject: Subject) -> Plan:
        """As `plan_for`."""
        key = (case.problem, subject, *case.scalars.items())
        if key not in self._plans:
            self._plans[key] = plain_plan(case, subject, self.worker.device)
        return as_the_case_runs(self._plans[key], case)

    def prepare(self, case: Case, subject: Subject, reference_limit_s: float | None) -> None:
        """For a case that is soon to run."""
        if self.looks_ahead:
            with contextlib.suppress(KernelFault):
                self.plan(case := as_computed(case, subject), subject)
                self.oracle.prepare(case, reference_limit_s)

    def build(self, case: Case, subject: Subject) -> Outcome:
        try:
            self.worker.call(Session.build, self.plan(case, subject).program)
        except KernelFault as fault:
            return Outcome(case, fault.status, fault.message)
        return Outcome(case, Status.RIGHT)

    def run(
        self,
        case: Case,
        subject: Subject,
        limit_s: float | None = None,
        reference_limit_s: float | None = None,
    ) -> Outcome:
        """One guarded, poisoned run. Only a fault of the reference or of the machine raises."""
        case, limit_s = as_computed(case, subject), limit_s or time_limit(case.problem)
        try:
            self.plan(case, subject)
            expectation = self._expect(case, reference_limit_s)
            if isinstance(expectation, DefaultResults):
                sanitizer = self.sanitizer.name if self.sanitizer else None
                beside_default = BesideDefault(self._attempt, expectation, sanitizer, self.strict)
                outcome = beside_default.run(case, subject, limit_s)
            else:
                outcome = self._attempt(case, subject, expectation, limit_s)
        except (OutOfReach, MemoryError) as error:
            return Outcome(case, Status.OUT_OF_REACH, str(error) or "memory ran out")
        except KernelFault as fault:
            outcome = Outcome(case, fault.status, fault.message)
        return graded(outcome, self.strict)

    def _expect(self, case: Case, limit_s: float | None) -> Expectation:
        device = self.worker.device
        if not self.oracle.holds(case) and (reason := host_obstacle(case.problem, device)):
            raise OutOfReach(reason)
        return self.oracle.expect(case, limit_s)

    def _attempt(
        self, case: Case, subject: Subject, expectation: Expectation, limit_s: float
    ) -> Outcome:
        try:
            outcome = self._run(case, subject, expectation, limit_s)
        except KernelFault as fault:
            outcome = Outcome(case, fault.status, fault.message)
        # A stray write may have gone on into the worker, and sanitizers stop reporting.
        is_stray = outcome.status in (Status.OUT_OF_BOUNDS, Status.RACE, Status.BAD_ACCESS)
        if is_stray and not self.worker.device.checking.contains_faults:
            self.worker.process.stop()
        return outcome

    def _run(
        self, case: Case, subject: Subject, expectation: Expectation, limit_s: float
    ) -> Outcome:
        worker, plan = self.worker, self.plan(case, subject)
        # A sanitizer must know where each array really ends.
        guard = 0 if self.sanitizer else guards.guard_bytes(worker.device)
        regions = worker.arena.lay_out(plan.arrays, guard)
        outcome = self._run_once(plan, subject, regions, expectation, limit_s, is_first=True)
        lasting = [array.name for array in plan.arrays if array.initial is not None]
        lasting += outcome.observation.changed if outcome.observation else ()
        if outcome.status.is_right and case.twist is Twist.AUTOTUNED:
            assert isinstance(subject, Configuration)
            tuning = case.problem.spec.variants[subject.variant].autotuning
            left = _left_by(tuning, plan, regions, worker.arena.memory)
            outcome = self._run_once(plan, subject, regions, expectation, limit_s, False, left)
        elif outcome.status.is_right and lasting:
            outcome = self._run_once(plan, subject, regions, expectation, limit_s, is_first=False)
            if outcome.status.is_failure:
                advice = f"Launch 1 was right: see how it leaves {', '.join(lasting)}"
                outcome = outcome.saying(f"This is launch 2. {advice}.")
        if outcome.status.is_failure and self.method is Method.OBSERVATION:
            outcome = _with_notes_and_lines(outcome, plan)
        elif outcome.observation and (warnings := outcome.observation.warnings):
            message = quote_lines("\n".join(warnings), plan.program.text)
            outcome = as_fragile(dataclasses.replace(outcome, message=message), self.strict)
        # The expectation may be that of an equal case, which differs in how it is built.
        return dataclasses.replace(outcome, case=case)

    def _run_once(
        self,
        plan: Plan,
        subject: Subject,
        regions: Sequence[Region],
        expectation: Expectation,
        limit_s: float,
        is_first: bool,
        left: Mapping[Region, Bytes] | None = None,
    ) -> Outcome:
        """Unless it `is_first`, scratch and variables are as the last run left them.

        `left` has the bytes that arrays start with in place of their inputs.
        """
        worker, case, milliseconds = self.worker, expectation.case, None
        guards.stage(worker.arena.memory, regions, expectation, is_first)
        for region, content in (left or {}).items():
            region.body(worker.arena.memory)[:] = content
        try:
            with self._watched(plan) as watched:
                milliseconds = worker.run(watched, regions, limit_s)
            status, message = self._verdict(plan, subject, regions, expectation)
        except KernelFault as fault:
            status, message = fault.status, fault.message
        observation, printed, outputs = None, "", {}
        # The log of a failed build, or of a sanitizer, is not what the kernel printed.
        if not (status.kind == "build_failure" or (self.sanitizer and status.is_failure)):
            observation = worker.observation(keeps_variables=is_first and status.is_right)
            printed = worker.process.log()[-PRINTED_CHARACTERS:]
        is_kept = self.keeps_any_output or case.problem.elements <= KEPT_OUTPUT_ELEMENTS
        if status.kind and is_kept and milliseconds is not None:
            fields = symptoms.read_outputs(worker.arena.memory, regions, expectation)
            outputs = {name: field.copy() for name, field in fields.items()}
        return Outcome(
            case,
            status,
            message,
            milliseconds or 0.0,
            expectation.cost,
            outputs,
            printed,
            observation,
        )

    def _verdict(
        self, plan: Plan, subject: Subject, regions: Sequence[Region], expectation: Expectation
    ) -> tuple[Status, str]:
        if isinstance(subject, Baseline):
            return self._judge(regions, expectation, LIBRARY_TOLERANCE)
        variant = expectation.case.problem.spec.variants[subject.variant]
        status, message = self._judge(regions, expectation, variant.tolerance)
        # Without a reference, it may be the default that needs the advice.
        is_advisable = status.kind in ("wrong_value", "precision") and not expectation.own_tolerance
        if is_advisable and variant.language.leniencies:
            for tolerance, advice in variant.language.leniencies(plan, variant.tolerance):
                if self._judge(regions, expectation, tolerance)[0] is Status.RIGHT:
                    return status, f"{message}\n{advice}"
        return status, message

    def _judge(
        self, regions: Sequence[Region], expectation: Expectation, tolerance: Tolerance
    ) -> tuple[Status, str]:
        memory = self.worker.arena.memory
        symptoms.check_untouched(memory, regions, expectation)
        if expectation.case.problem.spec.check:
            return symptoms.consult_check(memory, regions, expectation)
        if not expectation.want:
            # The default configuration gave no values. The caller turns this into a skip.
            return Status.RIGHT, ""
        outputs = symptoms.read_outputs(memory, regions, expectation)
        how = (tolerance, self.strict, self.has_warned)
        if not self.oracle.holds(expectation.case):
            return symptoms.judge_outputs(outputs, expectation, *how)
        # Many configurations of a sweep leave the very same bits.
        digests = (
            hashlib.sha256(span_bytes(np.ascontiguousarray(output)).data).digest()
            for output in outputs.values()
        )
        if (key := (*digests, repr(how))) not in expectation.verdicts:
            expectation.verdicts[key] = symptoms.judge_outputs(outputs, expectation, *how)
        return expectation.verdicts[key]

    @contextlib.contextmanager
    def _watched(self, plan: Plan) -> Iterator[Plan]:
        """A sanitizer's finding comes before whatever else went wrong in the run."""
        if (tool := self.sanitizer) is None:
            yield plan
            return
        program = dataclasses.replace(plan.program, flags=(*plan.program.flags, *tool.flags))
        self.worker.start()
        file, process = self.log_file, self.worker.process
        seen = file.stat().st_size if file else 0
        try:
            yield dataclasses.replace(plan, program=program)
        finally:
            try:
                if self.settles:
                    self.settle()
                tool.check_log(
                    file.read_bytes()[seen:].decode(errors="replace")
                    if file
                    else process.log(whole=True)
                )
            except KernelFault as found:
                raise KernelFault(found.status, quote_lines(found.message, program.text)) from None

    def settle(self) -> None:
        """Ends a sanitizer that reports in its own time. Raises unless it calls every run clean."""
        tool, file = self.sanitizer, self.log_file
        if tool and file and self.worker.process.running:
            self.worker.process.end_cleanly(SUMMARY_LIMIT_S)
            tool.check_log(log := file.read_text(errors="replace"))
            if tool.summary not in log:
                raise KernelFault(Status.MACHINE_FAILED, f"{tool.name} ended with no summary")


def _left_by(
    tuning: Autotuning | None, plan: Plan, regions: Sequence[Region], memory: Bytes
) -> dict[Region, Bytes]:
    """What a kernel's own tuner leaves in the arrays that it updates, once it has run."""
    assert tuning
    by_position = dict(zip(plan.launches[0].arguments, tuning.parameters, strict=False))
    left = {}
    for region in regions:
        names = [region.array.name]
        names += [output for output, stored in plan.aliases.items() if stored in names]
        parameters = {
            name if name in tuning.parameters else by_position.get(name) for name in names
        }
        if region.array.role == "inout" and not parameters & tuning.restored:
            content = region.body(memory)
            left[region] = np.zeros_like(content) if parameters & tuning.zeroed else content.copy()
    return left


def _with_notes_and_lines(failure: Outcome, plan: Plan) -> Outcome:
    # What was harmless so far as the device could tell may still explain a wrong value.
    if failure.observation and failure.milliseconds:
        for note in list(failure.observation.notes.values())[:NOTES_SHOWN]:
            failure = failure.saying(f"Note: {note}")
    return dataclasses.replace(failure, message=quote_lines(failure.message, plan.program.text))
