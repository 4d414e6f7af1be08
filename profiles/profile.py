"""The profile: tuned configurations in YAML, for people to read and programs to use."""

import functools
import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from gputool.devices.protocol import DeviceInfo
from gputool.kernels import CATALOGUE
from gputool.messages.errors import UsageError
from gputool.source.files import read_bytes
from gputool.spec.documents import Document, validate
from gputool.spec.model import Configuration, KernelSpec
from gputool.spec.schema import Formula, Name
from gputool.spec.spans import TIMES, Ranges, ranges_text

FORMAT = 1
KERNEL_ROUTE = "kernel"
MAX_PROFILE_BYTES = 16 * 2**20
MAX_PROFILE_VALUES = 2_000_000
Milliseconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Ratio = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Record(BaseModel):
    """Keys that this version does not know are passed over, and stay in the file."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)


class DeviceRecord(Record):
    backend: str
    name: str
    compute_units: int
    driver: str

    @classmethod
    def of(cls, device: DeviceInfo) -> "DeviceRecord":
        return cls(**{field: getattr(device, field) for field in cls.model_fields})

    @property
    def model(self) -> tuple[str, str, int]:
        return self.backend, self.name, self.compute_units

    def __str__(self) -> str:
        return f"{self.name} ({self.backend}, {self.compute_units} compute units)"


class Capacity(Record):
    """What an export needs to know of a device that may not be at hand."""

    vector_bytes: Count
    shared_bytes: Count
    capability: Count
    max_block_size: Count
    max_block: Annotated[list[Count], Field(min_length=3)]
    max_grid: Annotated[list[Count], Field(min_length=3)]
    max_grid_items: Count | None = None
    max_allocation_bytes: Count
    memory_bytes: Count
    kind: str | None = None

    @classmethod
    def of(cls, device: DeviceInfo) -> "Capacity":
        return cls.model_validate(device, from_attributes=True)

    @property
    def facts(self) -> dict[str, int]:
        names = ("vector_bytes", "shared_bytes", "capability")
        return {f"device_{name}": getattr(self, name) for name in names}


class LaunchRecord(Record):
    entry: str
    block: Annotated[list[Count], Field(max_length=3)]
    grid: Annotated[list[Count], Field(max_length=3)]
    shared_memory: Count = 0


class LibraryTime(Record):
    name: str
    time_ms: Milliseconds


class Verification(Record):
    cases: int
    seed: int
    largest_elements: int
    precision_warnings: int = 0
    skipped: list[str] = []
    # False if it was only compared with the default configuration.
    independent_reference: bool = True


def _rising(ends: list[int]) -> list[int]:
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError("a range is [least, greatest]")
    return ends


Ends = Annotated[list[Count], AfterValidator(_rising)]


class Sample(Record):
    """How an entry did at one size that it serves."""

    sizes: dict[Name, Count]
    # Its speed over that of the fastest configuration that was timed there.
    share_of_best: Ratio
    # Whether it was timed only after the choice was made.
    unseen: bool = False


class Fallback(Record):
    parameters: dict[Name, Formula]
    conditions: list[str] = []


class SpanRecord(Record):
    """What the entries that were tuned together have in common, and this one's part."""

    sizes: dict[Name, Ends]
    # Each has a range for each of those sizes, and may have one for their product.
    serves: Annotated[list[dict[str, Ends]], Field(min_length=1)]
    # The limit on their number, if the user set one.
    configs: Annotated[int, Field(ge=1)] | None = None
    samples: list[Sample] = []
    # For an export that cannot read `kernel.yaml`: the default is the first of these that is valid.
    fallbacks: list[Fallback] = []

    @model_validator(mode="after")
    def _has_the_same_sizes_throughout(self) -> Self:
        parts = [
            {name for name in region if sorted(name.split(TIMES)) != sorted(self.sizes)}
            or set(region)
            for region in self.serves
        ]
        for names in (*parts, *(set(sample.sizes) for sample in self.samples)):
            if not self.sizes or names != set(self.sizes):
                raise ValueError(f"each part of it must have the sizes {', '.join(self.sizes)}")
        return self


def _as_ranges(sizes: dict[str, int], ranges: dict[str, list[int]]) -> Ranges:
    points = {name: (extent, extent) for name, extent in sizes.items()}
    return points | {name: (low, high) for name, (low, high) in ranges.items()}


class Entry(Record):
    kernel: str
    # Of a user's kernel.yaml, from the profile's folder. Only a label: it is never opened.
    path: str | None = None
    # The paths of other kernels with its name, so that a move does not mix them up.
    namesakes: list[str] = []
    device: DeviceRecord
    dtype: str
    options: dict[Name, Formula] = {}
    sizes: dict[Name, Count]
    # The optional sizes that `sizes` leaves out, at the defaults that they had.
    default_sizes: dict[Name, Count] = {}
    variant: str
    parameters: dict[Name, Formula]
    launches: list[LaunchRecord]
    source_hash: str
    time_ms: Milliseconds
    spread_ms: Milliseconds = 0
    default_time_ms: Milliseconds | None = None
    gflops: float | None = None
    gbps: float | None = None
    library: LibraryTime | None = None
    verified: Verification
    tuned: str = ""
    capacity: Capacity | None = None
    # The constraints that depend on a size, with all else filled in.
    conditions: list[str] = []
    # Set if it was tuned for a span. `sizes` is then one of those that it serves.
    span: SpanRecord | None = None

    @property
    def configuration(self) -> Configuration:
        return Configuration(self.variant, self.parameters)

    @property
    def all_sizes(self) -> dict[str, int]:
        return self.default_sizes | self.sizes

    @property
    def ranges(self) -> Ranges:
        """All that was tuned with it. A single size is a range of one."""
        return _as_ranges(self.all_sizes, self.span.sizes if self.span else {})

    @property
    def regions(self) -> list[Ranges]:
        """The parts of that which it serves."""
        parts = self.span.serves if self.span else [{}]
        return [_as_ranges(self.all_sizes, part) for part in parts]

    @property
    def shown_ranges(self) -> dict[str, str]:
        return ranges_text(_as_ranges(self.sizes, self.span.sizes if self.span else {}))

    def replaces(self, other: "Entry") -> bool:
        """Two users' kernels may share a name, and one kernel may move."""
        same_kernel = self.path == other.path or self.source_hash == other.source_hash
        same_sizes = self.ranges == {**_as_ranges(self.default_sizes, {}), **other.ranges}
        keys = ("kernel", "device", "dtype", "options")
        return (
            same_kernel and same_sizes and all(getattr(self, k) == getattr(other, k) for k in keys)
        )


class Route(Record):
    """Which way of computing was fastest at one size, for host arrays and for device arrays."""

    sizes: dict[Name, Count]
    host_arrays: str
    device_arrays: str


class Crossover(Record):
    kernel: str
    device: DeviceRecord
    dtype: str
    options: dict[Name, Formula] = {}
    device_beats_cpu_from: dict[Name, Count] | None = None
    library_beats_kernel_from: dict[Name, Count] | None = None
    routes: list[Route]

    def replaces(self, other: "Crossover") -> bool:
        keys = ("kernel", "device", "dtype", "options")
        return all(getattr(self, key) == getattr(other, key) for key in keys)


class Profile(Record):
    format: int = FORMAT
    entries: list[Entry] = []
    crossovers: list[Crossover] = []


def location(spec: KernelSpec, profile: Path) -> str | None:
    """What an entry in `profile` says of where this kernel is. None for the catalogue."""
    if spec.path.is_relative_to(CATALOGUE):
        return None
    folder, path = profile.resolve().parent, spec.path.resolve()
    return (Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix()


def read_profile(path: Path, missing_ok: bool = False) -> Profile:
    if missing_ok and not path.exists():
        return Profile()
    return parse_profile(read_bytes(path, MAX_PROFILE_BYTES), path)[1]


@functools.lru_cache(1)
def parse_profile(content: bytes, path: Path) -> tuple[Document, Profile]:
    """The last one is kept, as a run reads its profile several times."""
    document = Document(content, path, MAX_PROFILE_VALUES)
    # As `touch` or `mktemp` leaves it, or with only a comment.
    if (data := document.data) is None:
        return document, Profile()
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is int and version > FORMAT:
        raise UsageError(
            f"{path}: format {version} is newer than this gputool reads ({FORMAT}). "
            "Upgrade gputool, or use another file."
        )
    if type(version) is not int or version < 1 or (len(data) > 1 and "entries" not in data):
        raise UsageError(
            f"{path}: not a gputool profile, which has `format: {FORMAT}` and `entries`. "
            "It was left as it is; name another file."
        )
    given = {key: value for key, value in data.items() if value is not None}
    return document, validate(Profile, given, path)
