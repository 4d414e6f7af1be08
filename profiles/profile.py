"""The profile: tuned configurations in YAML, for people to read and programs to use."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import yaml
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from gputool.devices.protocol import DeviceInfo
from gputool.kernels import CATALOGUE
from gputool.profiles.storage import replace_file, unwritable
from gputool.spec.documents import Dumper, parse_yaml, read_bytes, validate
from gputool.spec.errors import UsageError
from gputool.spec.model import KernelSpec
from gputool.spec.schema import Formula, Name

FORMAT = 1
KERNEL_ROUTE = "kernel"
MAX_PROFILE_BYTES = 16 * 2**20
MAX_PROFILE_VALUES = 2_000_000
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

    def replaces(self, other: "Entry") -> bool:
        """Two users' kernels may share a name, and one kernel may move."""
        same_kernel = self.path == other.path or self.source_hash == other.source_hash
        keys = ("kernel", "device", "dtype", "options", "sizes")
        return same_kernel and all(getattr(self, key) == getattr(other, key) for key in keys)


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
    return _parse(read_bytes(path, MAX_PROFILE_BYTES), path)


def _parse(content: bytes, path: Path) -> Profile:
    # As `touch` or `mktemp` leaves it.
    if not content.strip():
        return Profile()
    data = parse_yaml(content, path, MAX_PROFILE_VALUES)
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
    return validate(Profile, {key: value for key, value in data.items() if value is not None}, path)


def store_entry(path: Path, entry: Entry) -> None:
    _merge(path, "entries", entry, entry.replaces)


def store_crossover(path: Path, crossover: Crossover) -> None:
    _merge(path, "crossovers", crossover, crossover.replaces)


def _merge(path: Path, section: str, record: Record, replaces: Callable[[Any], bool]) -> None:
    # It keeps users' comments, which PyYAML would drop.
    from ruamel.yaml import YAML

    editor = YAML()
    editor.preserve_quotes, editor.width = True, 4096
    fields = record.model_dump(exclude_defaults=True)
    text = yaml.dump(fields, Dumper=Dumper, sort_keys=False, default_flow_style=None, width=4096)
    target = path.resolve()
    try:
        with FileLock(target.with_name(f".{target.name[:100]}.lock")):
            content = read_bytes(path, MAX_PROFILE_BYTES) if path.exists() else b""
            stored = getattr(_parse(content, path), section)
            document = editor.load((content.strip() and content) or f"format: {FORMAT}\nentries:\n")
            items = document[section] = document.get(section) or []
            places = [i for i, old in enumerate(stored) if replaces(old)]
            if places:
                _overwrite(items[places[0]], editor.load(text), set(type(record).model_fields))
            else:
                items.append(editor.load(text))
            written = io.StringIO()
            editor.dump(document, written)
            replace_file(path, written.getvalue())
    except OSError as error:
        raise unwritable(path, error) from None


def _overwrite(old: Any, new: Any, known: set[str]) -> None:
    """Key by key, so that comments and unknown keys on the old record stay."""
    for key in known.intersection(old) - set(new):
        del old[key]
    for position, (key, value) in enumerate(new.items()):
        if key in old:
            old[key] = value
        else:
            old.insert(position, key, value)
