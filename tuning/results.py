"""The result of `tune`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gputool.devices.resources import Resources
from gputool.probes.report import Failure
from gputool.profiles.journal import Trial
from gputool.profiles.profile import LibraryTime, Verification
from gputool.spec.model import describe_problem
from gputool.spec.plan import Value


@dataclass(frozen=True)
class Leader:
    variant: str
    parameters: Mapping[str, Value]
    time_ms: float
    spread_ms: float = 0.0
    gflops: float | None = None
    gbps: float | None = None
    is_default: bool = False
    # Whether it is within noise of the winner.
    ties_with_best: bool = False
    resources: Resources | None = None


@dataclass
class SweepResult:
    kernel: str
    device: str
    dtype: str
    sizes: Mapping[str, int]
    options: Mapping[str, Value] = field(default_factory=dict)
    device_name: str = ""
    # None if no configuration was right.
    best: Leader | None = None
    measured: int = 0
    reused: int = 0
    trials: list[Trial] = field(default_factory=list)
    # The finalists and the default, timed side by side.
    leaders: list[Leader] = field(default_factory=list)
    default_time_ms: float | None = None
    library: LibraryTime | None = None
    verified: Verification | None = None
    # What was left out or lost, and why.
    notes: list[str] = field(default_factory=list)
    # Whether the whole space was covered, rather than the budget spent.
    complete: bool = False
    # For a replay, the best time in the whole recording.
    optimum_ms: float | None = None
    # From the winner's verification.
    warnings: list[Failure] = field(default_factory=list)
    # The trials from elsewhere that guided the search.
    warm_start: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return describe_problem(self.kernel, self.dtype, self.options, self.sizes)


@dataclass
class TuneResult:
    results: list[SweepResult] = field(default_factory=list)
    profile: str | None = None
    # Kernels and machines that had no sweep at all, and why.
    left_out: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return bool(self.results) and all(result.best for result in self.results)

    def __bool__(self) -> bool:
        return self.passed
