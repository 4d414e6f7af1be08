"""Sorts the emulator's findings into faults, notes, and those that `kernel.yaml` allows."""

import functools
from collections.abc import Sequence

from gputool.devices.emulated.allowances import allowance_for
from gputool.devices.emulated.runs import Run
from gputool.devices.observations import LineTraffic, Observation
from gputool.devices.status import KernelFault, Status
from gputool.emulator.engine.abi import Kind
from gputool.emulator.findings import Finding
from gputool.source.line_marks import Line
from gputool.spec.plan import Allowance

FAULTS_SHOWN = 3
_STATUSES = {
    Kind.INPUT_WRITTEN: Status.INPUT_CHANGED,
    **dict.fromkeys((Kind.RACE, Kind.DIVERGENT_BARRIER, Kind.PARTIAL_WARP), Status.RACE),
    **dict.fromkeys((Kind.STALE_READ, Kind.COPY_OVERWRITTEN), Status.RACE),
    **dict.fromkeys((Kind.MISSING_WAIT, Kind.MISSING_FENCE, Kind.ABSENT_BLOCK), Status.RACE),
    **dict.fromkeys((Kind.BAD_MBARRIER, Kind.BAD_PRODUCT), Status.LAUNCH_FAILED),
    **dict.fromkeys((Kind.DEADLOCK, Kind.ENDLESS_LOOP, Kind.STUCK_MBARRIER), Status.DEADLOCKED),
    Kind.OUT_OF_TIME: Status.HUNG,
    **dict.fromkeys((Kind.ASSERTION, Kind.TRAP, Kind.BAD_BARRIER), Status.LAUNCH_FAILED),
    **dict.fromkeys((Kind.TOO_DEEP, Kind.BEYOND_THE_EMULATOR), Status.NOT_EMULATED),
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


def overflow_fault(findings: Sequence[Finding]) -> KernelFault | None:
    """Where only some blocks ran, on made-up values, nothing but a stray address is a fault."""
    strays = [finding for finding in findings if finding.kind is Kind.OUT_OF_BOUNDS]
    if fault := first_faults(strays):
        return fault
    if any(finding.is_fault and finding.kind is Kind.OUT_OF_TIME for finding in findings):
        return KernelFault(Status.OUT_OF_REACH, "its outermost blocks take too long")
    other = first_faults(findings)
    return other and KernelFault(Status.OUT_OF_REACH, other.message)


def _note(finding: Finding, allowed: Sequence[Allowance], is_optimised: bool) -> str | None:
    if finding.is_harmful or finding.kind.is_fragile:
        allowance = allowance_for(allowed, finding)
        return f"allowed ({allowance.reason}): {finding.message}" if allowance else None
    # An optimiser reads ahead, and every warp reduction has lanes whose values are not used.
    is_of_a_variable = finding.kind is Kind.UNINITIALISED and not finding.is_in_memory
    if is_optimised or is_of_a_variable or finding.kind is Kind.ABSENT_LANE:
        return None
    return finding.message


def _warnings(findings: Sequence[Finding], allowed: Sequence[Allowance]) -> list[str]:
    """One for each line and kind."""
    messages: dict[tuple[Kind, Line], str] = {}
    for finding in findings:
        if finding.kind.is_fragile and not allowance_for(allowed, finding):
            messages.setdefault((finding.kind, finding.line), finding.message)
    return list(messages.values())[:FAULTS_SHOWN]


@functools.lru_cache(64)
def _as_text(lines: frozenset[Line]) -> frozenset[str]:
    return frozenset(str(line) for line in lines if line.number)


def observation_of(run: Run) -> Observation:
    report, builds, allowed = run.report, run.builds, run.allowed
    remarks = [*(remark for build in builds for remark in build.remarks), *run.remarks]
    if report.has_dropped_notes:
        remarks.append("there were more notes than the emulator keeps. No fault is left out")
    notes = {remark: remark for remark in remarks}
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
        lines=_as_text(frozenset(report.lines)),
        reached=_as_text(frozenset(report.reached)),
        steps=report.steps,
        changed=sorted({name for build in builds for name in build.changed_variables()}),
        unchecked=[build.unchecked for build in builds if build.unchecked],
        warnings=_warnings(report.findings, allowed),
        read=frozenset(name for name, is_read in run.arguments.items() if is_read),
        unread=[name for name, is_read in run.arguments.items() if not is_read],
        has_split_lanes=report.has_split_lanes,
        reach=run.reach,
    )
