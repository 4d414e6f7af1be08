"""Sorts the emulator's findings into faults, notes, and those that `kernel.yaml` allows."""

from collections.abc import Sequence

from gputool.devices.observations import LineTraffic, Observation
from gputool.devices.status import KernelFault, Status
from gputool.emulator.engine.abi import Kind
from gputool.emulator.findings import Finding
from gputool.emulator.launching import Report
from gputool.emulator.ptx.syntax import Line
from gputool.spec.plan import Allowance, Program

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
# By the names that `allow` has for them.
_ALLOWABLE = {
    "race": (Kind.RACE,),
    "out_of_bounds": (Kind.OUT_OF_BOUNDS, Kind.BAD_INDEX),
    "uninitialised": (Kind.UNINITIALISED, Kind.PENDING_COPY),
    "divergent_barrier": (Kind.DIVERGENT_BARRIER,),
    "shuffle_mask": (Kind.OWN_LANE_MISSING, Kind.ABSENT_LANE),
}


def allowed_kinds(allowances: Sequence[Allowance], line: Line) -> int:
    covering = (one for one in allowances if one.covers(line.name, line.number))
    return sum({1 << kind for one in covering for kind in _ALLOWABLE[one.finding]})


def first_faults(findings: Sequence[Finding]) -> KernelFault | None:
    """One for each line. An index out of bounds is told better by the access that it leads to."""
    faults = sorted(
        (one for one in findings if one.is_fault), key=lambda one: one.kind is Kind.BAD_INDEX
    )
    by_line = {one.line: one for one in reversed(faults)}
    shown = [one for one in faults if by_line[one.line] is one][:FAULTS_SHOWN]
    if not shown:
        return None
    status = _STATUSES.get(shown[0].kind, Status.BAD_ACCESS)
    return KernelFault(status, "\n".join(one.message for one in shown))


def _note(found: Finding, program: Program) -> str | None:
    if found.is_harmful:
        lines = filter(None, (found.line, found.other_line))
        reasons = (
            one.reason
            for line in lines
            for one in program.allowed
            if one.covers(line.name, line.number) and found.kind in _ALLOWABLE[one.finding]
        )
        return next((f"allowed ({reason}): {found.message}" for reason in reasons), None)
    # An optimiser reads ahead, and every warp reduction has lanes whose values are not used.
    is_routine = found.kind is Kind.ABSENT_LANE or (
        found.kind is Kind.UNINITIALISED and not found.is_in_memory
    )
    return None if is_routine or program.is_optimised else found.message


def observation_of(
    report: Report, program: Program, remarks: Sequence[str], changed: Sequence[str]
) -> Observation:
    notes = {remark: remark for remark in remarks}
    # What follows a fault is mostly its doing.
    for found in () if any(one.is_fault for one in report.findings) else report.findings:
        if note := _note(found, program):
            notes.setdefault(f"{found.kind.name} {found.line}", note)
    traffic = [
        LineTraffic(at.name, at.number, **vars(one)) for at, one in sorted(report.traffic.items())
    ]
    lines, reached = (
        frozenset(str(one) for one in own if one.number) for own in (report.lines, report.reached)
    )
    return Observation(notes, traffic, lines, reached, report.steps, changed)
