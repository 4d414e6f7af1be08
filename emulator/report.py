"""What launches on the emulator have shown."""

from dataclasses import dataclass, field

from gputool.emulator.findings import Finding
from gputool.source.line_marks import Line


@dataclass
class Traffic:
    shared_requests: int = 0
    # Passes through shared memory beyond the first, and the most that one request took.
    bank_conflicts: int = 0
    worst_ways: int = 0
    global_requests: int = 0
    # Sectors of 32 bytes beyond the fewest that hold what was asked for.
    excess_sectors: int = 0

    def add(self, other: "Traffic") -> None:
        ways = max(self.worst_ways, other.worst_ways)
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)
        self.worst_ways = ways


@dataclass
class Report:
    """What one or more launches showed."""

    findings: list[Finding] = field(default_factory=list)
    traffic: dict[Line, Traffic] = field(default_factory=dict)
    # The lines that have code, which only an unoptimised build tells, and those that ran.
    lines: set[Line] = field(default_factory=set)
    reached: set[Line] = field(default_factory=set)
    printed: str = ""
    # Instructions, each run by up to 32 lanes.
    steps: int = 0
    # Whether lanes that had parted were kept apart, and whether there were too many notes to keep.
    has_split_lanes: bool = False
    has_dropped_notes: bool = False
