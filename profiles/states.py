"""Says of each entry in a profile whether it still holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gputool.kernels import catalogue_names, find_kernel
from gputool.profiles import lookup
from gputool.profiles.ownership import own_entries
from gputool.profiles.profile import DeviceRecord, Entry
from gputool.spec.model import KernelSpec
from gputool.spec.plan import Value

State = Literal["fresh", "stale", "unknown"]


@dataclass(frozen=True)
class EntryState:
    kernel: str
    sizes: Mapping[str, int]
    state: State
    # Why it is not fresh.
    reason: str | None
    path: str | None
    device: DeviceRecord
    dtype: str
    options: Mapping[str, Value]
    variant: str
    parameters: Mapping[str, Value]
    time_ms: float
    # Over the default configuration, at `sizes`.
    speedup: float | None
    # For an entry of a span: its ranges, and the parts of it that this entry serves.
    span: Mapping[str, Sequence[int]] | None
    serves: Sequence[Mapping[str, Sequence[int]]]
    conditions: Sequence[str]


@dataclass
class ProfileResult:
    profile: str
    # As they were before any was pruned.
    entries: list[EntryState] = field(default_factory=list)
    pruned: int = 0


def states_of(
    entries: Sequence[Entry], path: Path, named: Sequence[KernelSpec]
) -> list[EntryState]:
    """A profile runs no code, so of users' kernels only those that are `named` are read."""
    in_catalogue = {entry.kernel for entry in entries if not entry.path} & {*catalogue_names()}
    specs = [*named, *map(find_kernel, sorted(in_catalogue))]
    reasons: list[list[str | None]] = [[] for _ in entries]
    for spec in specs:
        for place, entry in own_entries(spec, entries, path).items():
            reasons[place].append(lookup.why_out_of_date(entry, spec, {}))
    pairs = zip(entries, reasons, strict=True)
    return [_listed(entry, *_state_of(entry, found)) for entry, found in pairs]


def _state_of(entry: Entry, reasons: Sequence[str | None]) -> tuple[State, str | None]:
    """`reasons` has one item for each kernel that takes it for its own."""
    if reasons:
        return ("stale", reasons[0]) if all(reasons) else ("fresh", None)
    if entry.path is None:
        return "unknown", f"the catalogue of this version has no {entry.kernel}"
    return "unknown", "its kernel was not named"


def _listed(entry: Entry, state: State, reason: str | None) -> EntryState:
    default_ms = entry.default_time_ms
    return EntryState(
        kernel=entry.kernel,
        sizes=entry.sizes,
        state=state,
        reason=reason,
        path=entry.path,
        device=entry.device,
        dtype=entry.dtype,
        options=entry.options,
        variant=entry.variant,
        parameters=entry.parameters,
        time_ms=entry.time_ms,
        speedup=round(default_ms / entry.time_ms, 3) if default_ms and entry.time_ms else None,
        span=entry.span.sizes if entry.span else None,
        serves=entry.span.serves if entry.span else [],
        conditions=entry.conditions,
    )
