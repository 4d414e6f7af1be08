"""The result of `tune`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gputool.devices.protocol import DeviceInfo
from gputool.devices.resources import Resources
from gputool.probes.report import Failure
from gputool.profiles.journal import Trial
from gputool.profiles.profile import Entry, LibraryTime, Verification
from gputool.spec.model import Configuration, describe_problem
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.space import Grid
from gputool.tuning.effects import edges_of, effects_in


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
    # For each parameter of the winner's variant, how many times slower its worst value was than
    # its best. The largest comes first.
    effects: dict[str, float] = field(default_factory=dict)
    # The parameters that won with the "smallest" or the "largest" value in their list.
    at_edge: dict[str, str] = field(default_factory=dict)
    # Set for a configuration of a span, which `best` then is. These are sizes that it serves.
    span: str | None = None
    # False if results were only compared with the default configuration's.
    independent_reference: bool = True

    @classmethod
    def of(cls, problem: Problem, label: str, device: DeviceInfo) -> "SweepResult":
        sizes = problem.shown_sizes
        result = cls(problem.spec.name, label, problem.dtype, sizes, problem.options, device.name)
        result.independent_reference = problem.spec.has_independent_reference
        return result

    def note_effects(self, trials: Iterable[Trial], spaces: Iterable[Grid]) -> None:
        assert self.best is not None
        winner = Configuration(self.best.variant, self.best.parameters)
        effects = effects_in(trials, winner.variant)
        self.effects = {effect.name: round(effect.factor, 3) for effect in effects}
        for space in spaces:
            if space.name == winner.variant:
                self.at_edge = edges_of(winner, space.parameters, effects)

    def __str__(self) -> str:
        return describe_problem(self.kernel, self.dtype, self.options, self.sizes)


@dataclass(frozen=True)
class Loss:
    """How a span's configurations did at the sizes that were timed after they were chosen."""

    sizes: int
    # Their speed over that of the fastest candidate: the geometric mean, and the least.
    share_of_best: float
    least_share: float
    worst_sizes: Mapping[str, int]
    # Over the default configuration, as a geometric mean.
    speedup: float | None


@dataclass
class SpanResult:
    # As in "gemm float32 m=1..4096 n=1024 k=1024".
    name: str
    device: str
    device_name: str
    # As they were stored. Each also has a result of its own among the sweeps.
    entries: list[Entry] = field(default_factory=list)
    unseen: Loss | None = None
    # How many sizes were searched, and at how many the candidates were compared.
    searched: int = 0
    compared: int = 0
    candidates: int = 0
    measured: int = 0
    reused: int = 0
    # For each configuration that failed at some size, that trial.
    rejected: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    independent_reference: bool = True


@dataclass
class TuneResult:
    results: list[SweepResult] = field(default_factory=list)
    profile: str | None = None
    # Kernels and machines that had no sweep at all, and why.
    left_out: list[str] = field(default_factory=list)
    spans: list[SpanResult] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return bool(self.results) and all(result.best for result in self.results)

    def __bool__(self) -> bool:
        return self.passed
