"""Finds the entries of a profile that apply to a problem on a device."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gputool.devices.protocol import DeviceInfo
from gputool.messages.errors import UsageError
from gputool.profiles.ownership import entries_of
from gputool.profiles.profile import Crossover, DeviceRecord, Entry, read_profile
from gputool.spec.model import KernelSpec
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.schema import Size
from gputool.spec.spans import TIMES, Ranges, Span, extent_of, span_of

# Profiles measured on real hardware that ship with the package.
SHIPPED = Path(__file__).parent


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


def is_wanted(entry: Entry, request: Request) -> bool:
    """Whether it has the dtype, options, variant and parameters that were asked for, if any."""
    options = {name: values[0] for name, values in request.spec.options.items()} | entry.options
    wanted = Problem.create(request.spec, request.dtype, request.options).all_options
    return (
        request.dtype in (None, entry.dtype)
        and all(options[name] == wanted[name] for name in request.options)
        and request.variant in (None, entry.variant)
        and all(entry.parameters.get(name) in values for name, values in request.parameters.items())
    )


def distance(sizes: Mapping[str, int], problem: Problem) -> float:
    """In ratios, since 64 is as far from 128 as 1024 is from 2048."""
    rules = problem.spec.sizes
    pairs = (
        (sizes.get(name, rules[name].default) + 1.0, extent + 1.0)
        for name, extent in problem.sizes.items()
    )
    # A product, which an exported header can match to the last bit.
    return math.prod(max(pair) / min(pair) for pair in pairs)


def distance_to(regions: Iterable[Ranges], problem: Problem) -> float:
    """From the nearest sizes in any of them, and so 1 inside one."""
    return min(_distance_to(region, problem) for region in regions)


def _distance_to(region: Ranges, problem: Problem) -> float:
    nearest = {
        name: min(max(problem.sizes.get(name, low), low), high)
        for name, (low, high) in region.items()
        if TIMES not in name
    }
    found = distance(nearest, problem)
    for name in region.keys() - nearest.keys():
        (low, high), product = region[name], extent_of(name, nearest)
        found *= max((low + 1.0) / (product + 1.0), (product + 1.0) / (high + 1.0), 1)
    return found


def by_precedence(entries: Iterable[Entry]) -> list[Entry]:
    """Of those that are equally near, the first is taken: one size, and then the latest span."""
    listed = list(entries)
    spans = sorted((e for e in listed if e.span), key=lambda entry: entry.tuned, reverse=True)
    return [entry for entry in listed if not entry.span] + spans


def nearest_first(entries: Iterable[Entry], problem: Problem, device: DeviceInfo) -> list[Entry]:
    """Entries from the driver in use come before those from another."""
    return sorted(
        by_precedence(e for e in entries if computes(e, problem) and is_for(e, device)),
        key=lambda entry: (
            entry.device.driver != device.driver,
            distance_to(entry.regions, problem),
        ),
    )


def span_tuned(entry: Entry, spec: KernelSpec) -> Span:
    """As far as it is within today's limits. Raises UsageError if nothing of it is left."""
    # An optional size that was left out may since have been removed.
    dropped = entry.default_sizes.keys() - spec.sizes.keys()
    ranges = {name: ends for name, ends in entry.ranges.items() if name not in dropped}
    for name in entry.span.sizes.keys() & spec.sizes.keys() if entry.span else ():
        ends = (
            _within(spec.sizes[name], ranges[name][0]),
            _within(spec.sizes[name], ranges[name][1]),
        )
        ranges[name] = ends if ends[0] < ends[1] else ranges[name]
    span = span_of(spec, entry.dtype, entry.options, ranges)
    if not span.ranges:
        span.base.under(entry.parameters).check()
    return span


def problem_tuned(entry: Entry, spec: KernelSpec) -> Problem:
    """That of its `sizes`. In a span, they move to within today's limits."""
    span = span_tuned(entry, spec)
    own = {name: _within(spec.sizes[name], entry.all_sizes.get(name, 0)) for name in span.ranges}
    return span.base.resized(own)


def _within(rule: Size, extent: int) -> int:
    return max(rule.min, extent if rule.max is None else min(extent, rule.max))


def why_out_of_date(entry: Entry, spec: KernelSpec, device: Mapping[str, Any]) -> str | None:
    """As `staleness`, which suffices for a call. Here its own problem must still exist too."""
    if stale := staleness(entry, spec, device):
        return stale
    try:
        span_tuned(entry, spec)
    except UsageError:
        return f"{spec.name} no longer has its dtype, sizes or options"
    return None


def staleness(entry: Entry, spec: KernelSpec, device: Mapping[str, Any]) -> str | None:
    """Why what was verified is no longer what this entry would run.

    With no facts of a `device`, values that a device lists are taken on trust.
    """
    variant = spec.variants.get(entry.variant)
    if variant is None:
        return f"{spec.name} no longer has the variant {entry.variant}"
    if variant.source_hash != entry.source_hash:
        return f"the source of {spec.name} has changed since it was tuned"
    listed = variant.values_on(device)
    if set(listed) != set(entry.parameters):
        return f"the parameters of {spec.name} have changed since it was tuned"
    for name, value in entry.parameters.items():
        if not device and any(item in ("device_blas", "device_threads") for item in listed[name]):
            continue
        # Text is pasted into the source, and a profile must not be able to add code to it.
        if isinstance(value, str) and value not in listed[name]:
            return f"{name}={value} is not one of the values of {name}"
    return None
