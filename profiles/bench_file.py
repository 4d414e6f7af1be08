"""The result of `bench`, which is also the file that `compare` and `report` read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import pydantic

from gputool.messages.errors import UsageError
from gputool.profiles.profile import Crossover
from gputool.spec.documents import validate
from gputool.spec.model import describe_problem
from gputool.spec.plan import Value

FORMAT = 1
Time = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class Timed:
    name: str
    time_ms: Time
    samples_ms: list[Time] = field(default_factory=list)


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


@dataclass(frozen=True)
class Phases:
    """Wall-clock milliseconds of one whole call."""

    allocate: float
    upload: float
    kernel: float
    download: float

    @property
    def total(self) -> float:
        return self.allocate + self.upload + self.kernel + self.download


@dataclass
class Measurement:
    kernel: str
    device: str
    dtype: str
    sizes: Mapping[str, int]
    time_ms: Time
    # In the order taken.
    samples_ms: Annotated[list[Time], pydantic.Field(min_length=1)]
    gflops: float | None = None
    gbps: float | None = None
    baselines: list[Timed] = field(default_factory=list)
    options: Mapping[str, Value] = field(default_factory=dict)
    variant: str = ""
    parameters: Mapping[str, Value] = field(default_factory=dict)
    # False where no profile entry applied, and the default was timed.
    tuned: bool = False
    default: Timed | None = None
    skipped: list[Skipped] = field(default_factory=list)
    # Of the limit that binds, "compute" or "memory", as it was measured.
    share_of_limit: float | None = None
    limited_by: str | None = None
    # By way of calling: fresh, pooled, weights_kept, all_kept.
    phases: dict[str, Phases] = field(default_factory=dict)
    # The fastest CPU library, for a device that is not the CPU.
    cpu: Timed | None = None
    # Set where throughput has fallen sharply from the next smaller size.
    cliff: str | None = None

    @property
    def is_default(self) -> bool:
        """The default is then not timed again, and has the same samples."""
        return self.default is not None and self.default.samples_ms == self.samples_ms

    def __str__(self) -> str:
        return describe_problem(self.kernel, self.dtype, self.options, self.sizes)


@dataclass
class BenchResult:
    results: list[Measurement]
    format: int = FORMAT
    # Software versions and the host, and the name and driver of each device.
    environment: dict[str, str] = field(default_factory=dict)
    # By device: copy_gbps, and the peak GFLOP/s of each dtype.
    limits: dict[str, dict[str, float]] = field(default_factory=dict)
    crossovers: list[Crossover] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Kernels that were wrong or crashed, and so were not timed.
    failures: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return bool(self.results) and not self.failures


def as_bench(document: Any, path: Path) -> BenchResult:
    if not isinstance(document, dict) or "results" not in document:
        raise UsageError(f"{path}: not the output of gputool bench: it has no `results`.")
    if isinstance(version := document.get("format"), int) and version > FORMAT:
        raise UsageError(f"{path}: format {version} is newer than this gputool reads. Upgrade it.")
    return validate(BenchResult, document, path)
