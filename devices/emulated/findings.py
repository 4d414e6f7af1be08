"""Sorts the emulator's findings into faults, notes, and those that `kernel.yaml` allows."""

from collections.abc import Sequence

from gputool.devices.emulated.allowances import allowance_for
from gputool.devices.emulated.builds import Build
from gputool.devices.observations import LineTraffic, Observation
from gputool.devices.status import KernelFault, Status
from gputool.emulator.engine.abi import Kind
from gputool.emulator.findings import Finding
from gputool.emulator.report import Report
from gputool.source.line_marks import Line
from gputool.spec.plan import Allowance

FAULTS_SHOWN = 3
_STATUSES = {
    Kind.INPUT_WRITTEN: Status.INPUT_CHANGED,
    **dict.fromkeys((Kind.RACE, Kind.DIVERGENT_BARRIER, Kind.PARTIAL_WARP), Status.RACE),
    **dict.fromkeys((Kind.DEADLOCK, Kind.ENDLESS_LOOP), Status.DEADLOCKED),
    Kind.OUT_OF_TIME: Status.HUNG,
    **dict.fromkeys((Kind.ASSERTION, Kind.TRAP), Status.LAUNCH_FAILED),
    Kind.TOO_DEEP: Status.NOT_EMULATED,
    Kind.EXHAUSTED: Status.OUT_OF_REACH,
}


def first_faults(findings: Sequence[Finding]) -> KernelFault | None:
    """One for each line."""
    faults = [finding for finding in findings if finding.is_fault]
    # An index out of bounds is told better by the access that it leads to.
    faults.sort(key=lambda fault: fault.kind is Kind.BAD_INDEX)
    by_line: dict[Line, Finding] = {}
    for fault in faults:
        by_line.setdefault(fault.line, fault)
    if not (shown := list(by_line.values())[:FAULTS_SHOWN]):
        return None
    status = _STATUSES.get(shown[0].kind, Status.BAD_ACCESS)
    return KernelFault(status, "\n".join(fault.message for fault in shown))


def _note(finding: Finding, allowed: Sequence[Allowance], is_optimised: bool) -> str | None:
    if finding.is_harmful:
        allowance = allowance_for(allowed, finding)
        return f"allowed ({allowance.reason}): {finding.message}" if allowance else None
    # An optimiser reads ahead, and every warp reduction has lanes whose values are not used.
    is_of_a_variable = finding.kind is Kind.UNINITIALISED and not finding.is_in_memory
    if is_optimised or is_of_a_variable or finding.kind is Kind.ABSENT_LANE:
        return None
    return finding.message


def observation_of(
    report: Report, builds: Sequence[Build], allowed: Sequence[Allowance]
) -> Observation:
    """`builds` are those that the run's launches used."""
    notes = {remark: remark for build in builds for remark in build.remarks}
    is_optimised = all(build.program.is_optimised for build in builds)
    # What follows a fault is mostly its doing.
    if not any(finding.is_fault for finding in report.findings):
        for finding in report.findings:
            if note := _note(finding, allowed, is_optimised):
                notes.setdefault(f"{finding.kind.name} {finding.line}", note)
    return Observation(
        notes=notes,
        traffic=[
            LineTraffic(line.name, line.number, **vars(counted))
            for line, counted in sorted(report.traffic.items())
        ],
        lines=frozenset(str(line) for line in report.lines if line.number),
        reached=frozenset(str(line) for line in report.reached if line.number),
        steps=report.steps,
        changed=sorted({name for build in builds for name in build.changed_variables()}),
        unchecked=[build.unchecked for build in builds if build.unchecked],
    )
