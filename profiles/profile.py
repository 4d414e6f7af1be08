"""The profile: tuned configurations in YAML, for people to read and programs to use."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from gputool.devices.protocol import DeviceInfo
from gputool.kernels import CATALOGUE
from gputool.messages.errors import UsageError
from gputool.profiles.editing import rewritings, same
from gputool.profiles.storage import locked, replace_file, unwritable
from gputool.source.files import read_bytes
from gputool.spec.documents import Document, validate
from gputool.spec.model import Configuration, KernelSpec
from gputool.spec.schema import Formula, Name

FORMAT = 1
KERNEL_ROUTE = "kernel"
MAX_PROFILE_BYTES = 16 * 2**20
MAX_PROFILE_VALUES = 2_000_000
_KEPT = "The trials are kept, so the same command with another file is quick."
Milliseconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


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


class Entry(Record):
    kernel: str
    # Of a user's kernel.yaml, from the profile's folder. Only a label: it is never opened.
    path: str | None = None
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

    @property
    def configuration(self) -> Configuration:
        return Configuration(self.variant, self.parameters)

    @property
    def all_sizes(self) -> dict[str, int]:
        return self.default_sizes | self.sizes

    def replaces(self, other: "Entry") -> bool:
        """Two users' kernels may share a name, and one kernel may move."""
        same_kernel = self.path == other.path or self.source_hash == other.source_hash
        same_sizes = self.all_sizes == self.default_sizes | other.all_sizes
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
    return _parse(read_bytes(path, MAX_PROFILE_BYTES), path)[1]


@functools.lru_cache(1)
def _parse(content: bytes, path: Path) -> tuple[Document, Profile]:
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


def store_entry(path: Path, entry: Entry) -> None:
    _merge(path, "entries", entry, entry.replaces)


def store_crossover(path: Path, crossover: Crossover) -> None:
    _merge(path, "crossovers", crossover, crossover.replaces)


def _merge(path: Path, section: str, record: Record, replaces: Callable[[Any], bool]) -> None:
    try:
        with locked(path):
            content = read_bytes(path, MAX_PROFILE_BYTES) if path.exists() else b""
            document, stored = _parse(content, path)
            data = dict(document.data or {"format": FORMAT, "entries": []})
            items = data[section] = list(data.get(section) or [])
            data.setdefault("entries", [])
            records = getattr(stored, section)
            place = next((i for i, old in enumerate(records) if replaces(old)), len(items))
            old = items[place] if place < len(items) else {}
            items[place : place + 1] = [_with_unknown_keys(record, old)]
            for text in rewritings(document, data):
                # Read back first: an edit that changed anything else must never replace the file.
                with contextlib.suppress(UsageError):
                    if same(_parse(text.encode(), path)[0].data, data):
                        break
            else:
                raise UsageError(f"{path}: it cannot be added to, and is as it was. {_KEPT}")
            if len(text.encode()) > MAX_PROFILE_BYTES:
                raise UsageError(f"{path}: it is full, at {MAX_PROFILE_BYTES >> 20} MiB. {_KEPT}")
            replace_file(path, text)
    except OSError as error:
        raise unwritable(path, error, _KEPT) from None


def _with_unknown_keys(record: Record, old: Any) -> dict[str, Any]:
    fields, known = record.model_dump(exclude_defaults=True), type(record).model_fields
    if not isinstance(old, dict):
        return fields
    for key in fields:
        if isinstance(part := getattr(record, key), Record):
            fields[key] = _with_unknown_keys(part, old.get(key))
        elif isinstance(part, list) and all(isinstance(item, Record) for item in part):
            before = itertools.chain(old.get(key) or [], itertools.repeat(None))
            fields[key] = list(map(_with_unknown_keys, part, before))
    return fields | {key: value for key, value in old.items() if key not in known}
