"""Reads a range of sizes: where another way of computing takes the lead, and where speed falls."""

import itertools
from collections.abc import Mapping, Sequence

from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.measuring.baselines import baselines_on
from gputool.messages.errors import UsageError
from gputool.profiles.bench_file import Measurement, Timed
from gputool.profiles.profile import KERNEL_ROUTE, Crossover, DeviceRecord, Route
from gputool.spec.plan import assignments
from gputool.spec.problem import Problem

# Throughput below this share of the next smaller size's is a cliff.
CLIFF_SHARE = 0.6
# The work of the rungs, relative to the default sizes.
WORK_STEPS = tuple(8.0**power for power in range(-5, 2))


def size_ladder(base: Problem) -> list[Problem]:
    """The default sizes scaled alike, from tiny to past the default."""
    scaled = [name for name, rule in base.spec.sizes.items() if rule.verify_up_to is None]
    ladder = []
    for step in WORK_STEPS:
        factor = step ** (1 / max(len(scaled), 1))
        problem = base.resized({name: max(1, round(base.sizes[name] * factor)) for name in scaled})
        try:
            problem.check()
        except UsageError:
            continue
        if all(base.spec.sizes[name].allows(extent) for name, extent in problem.sizes.items()):
            ladder.append(problem)
    return list(dict.fromkeys(ladder))


def mark_cliffs(series: Sequence[tuple[Problem, Measurement]]) -> None:
    """`series` is in order of work."""
    for (smaller, before), (larger, after) in itertools.pairwise(series):
        amounts = [
            problem.flops or problem.bytes_moved or problem.work for problem in (smaller, larger)
        ]
        share = (amounts[1] / after.time_ms) / (amounts[0] / before.time_ms)
        if share < CLIFF_SHARE:
            after.cliff = f"throughput is {share:.0%} of that at {assignments(before.sizes)}"


def _lead_from(series: Sequence[Measurement], leads: Sequence[bool]) -> dict[str, int] | None:
    """The smallest size from which the lead holds at every larger measurement."""
    held = len(list(itertools.takewhile(bool, reversed(leads))))
    return dict(series[-held].sizes) if held else None


def find_crossovers(series: Sequence[tuple[Problem, Measurement]], device: DeviceInfo) -> Crossover:
    problem = series[0][0]
    usable = baselines_on(problem.spec, device, or_cpu=True)
    backends = {label: baseline.backend for label, baseline in usable.items()}
    hosts = [name for name, runtime in RUNTIMES.items() if runtime.is_host]
    routes, beats_cpu, library_leads = [], [], []
    for _, measurement in series:
        timed: list[Timed] = [*measurement.baselines, *filter(None, [measurement.cpu])]
        # Libraries are timed without the launch and the wait, which a call on the device has too.
        waiting = max(measurement.phases["all_kept"].total - measurement.time_ms, 0)
        moving = max(measurement.phases["pooled"].total - measurement.phases["all_kept"].kernel, 0)
        on_cpu = {t.name: t.time_ms for t in timed if backends.get(t.name) in hosts}
        resident = {KERNEL_ROUTE: measurement.time_ms} | {
            t.name: t.time_ms for t in timed if backends.get(t.name) == device.backend
        }
        with_transfers = {name: time + waiting + moving for name, time in resident.items()}
        routes.append(
            Route(
                sizes=dict(measurement.sizes),
                host_arrays=_fastest(with_transfers | on_cpu),
                device_arrays=_fastest(resident),
            )
        )
        beats_cpu.append(bool(on_cpu) and min(with_transfers.values()) < min(on_cpu.values()))
        library_leads.append(
            any(
                t.time_ms < measurement.time_ms for t in measurement.baselines if t.name in backends
            )
        )
    measurements = [measurement for _, measurement in series]
    return Crossover(
        kernel=problem.spec.name,
        device=DeviceRecord.of(device),
        dtype=problem.dtype,
        options=dict(problem.options),
        device_beats_cpu_from=_lead_from(measurements, beats_cpu),
        library_beats_kernel_from=_lead_from(measurements, library_leads),
        routes=routes,
    )


def _fastest(times: Mapping[str, float]) -> str:
    return min(times, key=times.__getitem__)
