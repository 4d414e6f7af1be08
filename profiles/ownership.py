"""Tells which entries of a profile are a kernel's own, among those with its name."""

import os
from collections.abc import Sequence
from pathlib import Path

from gputool.messages.commands import DEFINED
from gputool.profiles.migration import migrated, with_todays_hash
from gputool.profiles.profile import Entry, location
from gputool.spec.model import KernelSpec


def entries_of(spec: KernelSpec, entries: Sequence[Entry], profile: Path) -> list[Entry]:
    """Its own, with today's hashes. If it has none, it may be a copy, and the name decides."""
    if own := own_entries(spec, entries, profile):
        return list(own.values())
    here = location(spec, profile)
    named = _named(spec, entries, here).values()
    return [entry for entry in named if (entry.path is None) == (here is None)]


def own_entries(spec: KernelSpec, entries: Sequence[Entry], profile: Path) -> dict[int, Entry]:
    """By their places. None of them may be that of another kernel with the same name."""
    here, hashes = location(spec, profile), {v.source_hash for v in spec.variants.values()}
    named = _named(spec, entries, here)
    sure = [entry for entry in named.values() if entry.path == here or entry.source_hash in hashes]
    # The kernel may have been moved and then edited.
    homeless = [entry for entry in named.values() if here and _is_gone(entry.path, profile)]

    def has_moved(entry: Entry) -> bool:
        return entry in homeless and not any(
            entry.path in other.namesakes or other.path in entry.namesakes
            for other in (sure or homeless)
        )

    return {place: entry for place, entry in named.items() if entry in sure or has_moved(entry)}


def namesakes(spec: KernelSpec, entries: Sequence[Entry], profile: Path) -> list[str]:
    """The paths of the other kernels with its name."""
    own = own_entries(spec, entries, profile)
    others = (e for place, e in enumerate(entries) if e.kernel == spec.name and place not in own)
    return sorted({entry.path for entry in others if entry.path})


def _named(spec: KernelSpec, entries: Sequence[Entry], here: str | None) -> dict[int, Entry]:
    named = {i: with_todays_hash(e, spec) for i, e in enumerate(entries) if e.kernel == spec.name}
    return named if here else {place: migrated(entry, spec) for place, entry in named.items()}


def _is_gone(path: str | None, profile: Path) -> bool:
    if path is None or path.endswith(DEFINED):
        return False
    return not os.path.exists(profile.resolve().parent / path)  # noqa: PTH110 - it never raises
