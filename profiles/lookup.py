"""Finds the entries of a profile that apply to a problem on a device."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gputool.devices.protocol import DeviceInfo
from gputool.profiles.migration import migrated, with_todays_hash
from gputool.profiles.profile import Crossover, DeviceRecord, Entry, location, read_profile
from gputool.spec.model import KernelSpec
from gputool.spec.problem import Problem

# Profiles measured on real hardware that ship with the package.
SHIPPED = Path(__file__).parent


def entries_of(spec: KernelSpec, entries: Iterable[Entry], profile: Path) -> list[Entry]:
    """Of several kernels with one name, only this one's. If it has moved, the name decides."""
    named = [with_todays_hash(entry, spec) for entry in entries if entry.kernel == spec.name]
    hashes = {variant.source_hash for variant in spec.variants.values()}
    if (here := location(spec, profile)) is None:
        named = [migrated(entry, spec) for entry in named]
    of_this_kernel = [entry for entry in named if entry.path == here or entry.source_hash in hashes]
    return of_this_kernel or [entry for entry in named if (entry.path is None) == (here is None)]


def shipped_entries(spec: KernelSpec, device: DeviceInfo) -> list[Entry]:
    return [
        entry
        for path in sorted(SHIPPED.glob("*.yaml"))
        for entry in entries_of(spec, read_profile(path).entries, path)
        if is_for(entry, device)
    ]


def is_for(record: Entry | Crossover, device: DeviceInfo) -> bool:
    return record.device.model == DeviceRecord.of(device).model


def computes(record: Entry | Crossover, problem: Problem) -> bool:
    """An option that was added after the record was stored is taken to be at its default."""
    defaults = {name: values[0] for name, values in problem.spec.options.items()}
    return record.dtype == problem.dtype and defaults | record.options == problem.all_options


def distance(sizes: Mapping[str, int], problem: Problem) -> float:
    """In ratios, since 64 is as far from 128 as 1024 is from 2048."""
    rules = problem.spec.sizes
    pairs = (
        (sizes.get(name, rules[name].default) + 1.0, extent + 1.0)
        for name, extent in problem.sizes.items()
    )
    # A product, which an exported header can match to the last bit.
    return math.prod(max(pair) / min(pair) for pair in pairs)


def nearest_first(entries: Iterable[Entry], problem: Problem, device: DeviceInfo) -> list[Entry]:
    """Entries from the driver in use come before those from another."""
    return sorted(
        (entry for entry in entries if computes(entry, problem) and is_for(entry, device)),
        key=lambda entry: (
            entry.device.driver != device.driver,
            distance(entry.all_sizes, problem),
        ),
    )


def staleness(entry: Entry, spec: KernelSpec, device: Mapping[str, Any]) -> str | None:
    """Why what was verified is no longer what this entry would run."""
    variant = spec.variants.get(entry.variant)
    if variant is None:
        return f"{spec.name} no longer has the variant {entry.variant}"
    if variant.source_hash != entry.source_hash:
        return f"the source of {spec.name} has changed since it was tuned"
    listed = variant.values_on(device)
    if set(listed) != set(entry.parameters):
        return f"the parameters of {spec.name} have changed since it was tuned"
    for name, value in entry.parameters.items():
        # Text is pasted into the source, and a profile must not be able to add code to it.
        if isinstance(value, str) and value not in listed[name]:
            return f"{name}={value} is not one of the values of {name}"
    return None
