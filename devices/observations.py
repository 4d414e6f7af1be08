"""What an emulator sees of a run, besides its faults."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class LineTraffic:
    """A request is one access by one warp."""

    file: str
    line: int
    shared_requests: int
    # Passes through shared memory beyond the first, and the most that one request took.
    bank_conflicts: int
    worst_ways: int
    global_requests: int
    # Sectors of 32 bytes beyond the fewest that hold what was asked for.
    excess_sectors: int


@dataclass(frozen=True)
class Observation:
    # Findings that are harmless or allowed, each under a key that is the same in every run.
    notes: dict[str, str] = field(default_factory=dict)
    traffic: list[LineTraffic] = field(default_factory=list)
    # Each as FILE:LINE: those that have code, and those that ran.
    lines: frozenset[str] = frozenset()
    reached: frozenset[str] = frozenset()
    # Instructions, each run by up to 32 threads.
    steps: int = 0
    # The __device__ variables that it left other than they start.
    changed: Sequence[str] = ()
    # Why what ran is not the code that the user's cards would run.
    unchecked: Sequence[str] = ()
    # What the memory model forbids, but a card may let pass.
    warnings: Sequence[str] = ()
    # The arguments that its optimised code uses, and those that it was given and does not use.
    read: frozenset[str] = frozenset()
    unread: Sequence[str] = ()
    # Whether lanes that had diverged were kept apart.
    has_split_lanes: bool = False
    # Where only the outermost blocks ran: for each array, the end of their farthest access.
    reach: dict[str, int] = field(default_factory=dict)
