"""Which of the emulator's findings an `allow` in `kernel.yaml` covers."""

from collections.abc import Sequence

from gputool.emulator.engine.abi import Kind
from gputool.emulator.findings import Finding
from gputool.source.line_marks import Line
from gputool.spec.plan import Allowance

# By the names that `allow` has for them.
ALLOWABLE = {
    "race": (Kind.RACE, Kind.NO_ACQUIRE, Kind.UNFENCED_VOLATILE, Kind.HIDDEN_RACE),
    "out_of_bounds": (Kind.OUT_OF_BOUNDS, Kind.BAD_INDEX, Kind.BAD_AXIS, Kind.PAST_SHARED_MEMORY),
    "uninitialised": (Kind.UNINITIALISED, Kind.PENDING_COPY, Kind.PARTLY_WRITTEN),
    "missing_wait": (Kind.MISSING_WAIT,),
    "missing_fence": (Kind.MISSING_FENCE,),
    "absent_block": (Kind.ABSENT_BLOCK,),
    "fragile_work": (Kind.FRAGILE_WORK,),
    "divergent_barrier": (Kind.DIVERGENT_BARRIER,),
    "shuffle_mask": (Kind.OWN_LANE_MISSING, Kind.ABSENT_LANE),
}


def allowed_kinds(allowances: Sequence[Allowance], line: Line) -> int:
    """A bit for each."""
    kinds = 0
    for allowance in allowances:
        if allowance.covers(line.name, line.number):
            kinds |= sum(1 << kind for kind in ALLOWABLE[allowance.finding])
    return kinds


def allowance_for(allowances: Sequence[Allowance], finding: Finding) -> Allowance | None:
    for line in (finding.line, *finding.other_lines):
        for allowance in allowances:
            is_of_that_kind = finding.kind in ALLOWABLE[allowance.finding]
            if is_of_that_kind and allowance.covers(line.name, line.number):
                return allowance
    return None
