"""Turns a case into an outcome. Verifying, tuning, benchmarks and sanitizers all go through it."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gputool.devices.capacity import check_plan
from gputool.devices.protocol import DeviceInfo
from gputool.devices.sanitizers import Sanitizer
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.session import Session
from gputool.probes import guards, symptoms
from gputool.probes.cost import host_obstacle, time_limit
from gputool.probes.evaluation import Cost
from gputool.probes.oracle import Oracle, OutOfReach
from gputool.probes.values import Case
from gputool.spec.errors import UsageError
from gputool.spec.model import Baseline, Configuration
from gputool.spec.plan import Plan
from gputool.spec.planning import baseline_plan, make_plan
from gputool.spec.schema import Tolerance

Subject = Configuration | Baseline
# Libraries are free to use methods, such as Winograd's, that only have a normwise bound.
LIBRARY_TOLERANCE = Tolerance(normwise=True)


@dataclass(frozen=True)
class Outcome:
    case: Case
    status: Status
    message: str = ""
    milliseconds: float = 0.0
    reference: Cost = Cost()  # noqa: RUF009


def plan_for(case: Case, subject: Subject, device: DeviceInfo) -> Plan:
    """Raises KernelFault if it cannot be run."""
    try:
        if isinstance(subject, Baseline):
            plan = baseline_plan(case.problem, subject)
        else:
            plan = make_plan(case.problem, subject, device.facts, case.scalars)
    except UsageError as error:
        raise KernelFault(Status.NOT_APPLICABLE, str(error)) from None
    check_plan(plan, device)
    return plan


@dataclass(frozen=True)
class Harness:
    worker: Worker
    oracle: Oracle
    strict: bool = False
    sanitizer: Sanitizer | None = None
    # Where the sanitizer writes, if not to the worker's standard error.
    log_file: Path | None = None
    # Off for a sanitizer's runs, once a real device has had its results compared.
    compares: bool = True

    def build(self, case: Case, subject: Subject) -> Outcome:
        try:
            self.worker.call(Session.build, plan_for(case, subject, self.worker.device).program)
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
        try:
            return self._run(case, subject, limit_s or time_limit(case.problem), reference_limit_s)
        except (OutOfReach, MemoryError) as error:
            return Outcome(case, Status.OUT_OF_REACH, str(error) or "memory ran out")
        except KernelFault as fault:
            # A stray write may have gone on into the worker, and sanitizers stop reporting.
            if fault.status in (Status.OUT_OF_BOUNDS, Status.RACE, Status.BAD_ACCESS):
                self.worker.process.stop()
            return Outcome(case, fault.status, fault.message)

    def _run(
        self, case: Case, subject: Subject, limit_s: float, reference_limit_s: float | None
    ) -> Outcome:
        worker, plan = self.worker, plan_for(case, subject, self.worker.device)
        if not self.oracle.holds(case) and (reason := host_obstacle(case.problem, worker.device)):
            raise OutOfReach(reason)
        expectation = self.oracle.expect(case, reference_limit_s)
        # A sanitizer must know where each array really ends.
        guard = 0 if self.sanitizer else guards.guard_bytes(worker.device)
        regions = worker.arena.lay_out(plan.arrays, guard)
        guards.stage(worker.arena.memory, regions, expectation)
        with self._watched(plan) as watched:
            milliseconds = worker.run(watched, regions, limit_s)
        status, message = Status.RIGHT, ""
        if self.compares:
            tolerance = LIBRARY_TOLERANCE
            if isinstance(subject, Configuration):
                tolerance = case.problem.spec.variants[subject.variant].tolerance
            symptoms.check_untouched(worker.arena.memory, regions, expectation)
            status, message = symptoms.judge_outputs(
                worker.arena.memory, regions, expectation, tolerance, self.strict
            )
        return Outcome(case, status, message, milliseconds, expectation.cost)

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
                tool.check_log(
                    file.read_bytes()[seen:].decode(errors="replace") if file else process.log()
                )
            except KernelFault as found:
                raise KernelFault(found.status, _quote_lines(found.message, program.text)) from None


def _quote_lines(message: str, source: str) -> str:
    """Appends the text of each FILE:LINE in the message, by following the #line marks."""
    lines, file, number = {}, "", 0
    for text in source.splitlines():
        if mark := re.fullmatch(r'#line (\d+) "(.*)"', text):
            number, file = int(mark[1]), Path(mark[2]).name
        else:
            lines[f"{file}:{number}"] = text.strip()
            number += 1
    places = [place for place in lines if re.search(rf" {re.escape(place)}\b", message)]
    return "\n".join([message, *(f"{place}: {lines[place]}" for place in places)])
