"""Shows the result of `bench`."""

import dataclasses
from collections.abc import Mapping

from gputool.cli.terminal import figure, say, table
from gputool.cli.views.rates import rate_of
from gputool.profiles.bench_file import BenchResult, Measurement
from gputool.profiles.profile import Crossover
from gputool.spec.model import describe_configuration
from gputool.spec.plan import assignments

WAYS = {
    "fresh": "fresh buffers",
    "pooled": "pooled buffers",
    "weights_kept": "weights on the device",
    "all_kept": "all on the device",
}


def show_bench(result: BenchResult) -> None:
    for measurement in result.results:
        if not result.crossovers:
            _show_measurement(measurement, result.environment.get(f"device {measurement.device}"))
    for crossover in result.crossovers:
        _show_crossover(crossover, result)
    for measurement in result.results:
        if measurement.cliff:
            say(f"CLIFF {measurement}: {measurement.cliff}.", "yellow")
    for name, reason in dict.fromkeys(
        (s.name, s.reason) for measurement in result.results for s in measurement.skipped
    ):
        say(f"skip {name}: {reason}", "dim")
    if any(measurement.device not in result.limits for measurement in result.results):
        say("For the share of the device's limit, run `gputool detect --measure` once.", "dim")
    for failure in result.failures:
        say(f"FAIL {failure}", "bold red")


def _show_measurement(measurement: Measurement, device_name: str | None) -> None:
    say(f"{measurement} on {measurement.device} ({device_name})", "bold", is_wrapped=True)
    say(
        describe_configuration(measurement.variant, measurement.parameters),
        indent=2,
        is_wrapped=True,
    )
    own_rate, unit = rate_of(measurement)
    times = {
        "tuned"
        if measurement.tuned
        else "default"
        if measurement.is_default
        else "chosen": measurement.time_ms
    }
    if measurement.default and not measurement.is_default:
        times["default"] = measurement.default.time_ms
    times |= {baseline.name: baseline.time_ms for baseline in measurement.baselines}
    columns = {"ms": [figure(time) for time in times.values()]}
    speeds = [measurement.time_ms / time for time in times.values()]
    if own_rate:
        columns[unit] = [figure(own_rate * speed) for speed in speeds]
    if measurement.share_of_limit:
        columns[f"of {measurement.limited_by} limit"] = [
            f"{measurement.share_of_limit * speed:.0%}" for speed in speeds
        ]
    columns["speed"] = [f"{speed:.2f}×" for speed in speeds]
    table(["", *columns], zip(times, *columns.values(), strict=True), right=range(1, 5))
    say()
    rows = [
        [WAYS[way], *map(figure, (*dataclasses.astuple(phases), phases.total))]
        for way, phases in measurement.phases.items()
    ]
    table(
        ["A whole call, in ms", "allocate", "upload", "kernel", "download", "total"],
        rows,
        range(1, 6),
    )
    say()


def _show_crossover(crossover: Crossover, result: BenchResult) -> None:
    by_size = {
        assignments(timed.sizes): timed
        for timed in result.results
        if timed.kernel == crossover.kernel
        and result.environment.get(f"device {timed.device}") == crossover.device.name
    }
    say(f"{crossover.kernel} {crossover.dtype} on {crossover.device.name}, in ms", "bold")
    rows = []
    for route in crossover.routes:
        measurement = by_size[assignments(route.sizes)]
        library = min((baseline.time_ms for baseline in measurement.baselines), default=None)
        times = map(figure, (measurement.time_ms, measurement.phases["pooled"].total, library))
        rows.append([assignments(route.sizes), *times, route.host_arrays, route.device_arrays])
    headings = [
        "Sizes",
        "kernel",
        "with\ntransfers",
        "best\nlibrary",
        "for NumPy\narrays",
        "for device\narrays",
    ]
    table(headings, rows, right=(1, 2, 3))
    for line in leads_of(crossover):
        say(line)
    say("The routes are stored for gputool.load(..., route=True).\n")


def leads_of(crossover: Crossover) -> list[str]:
    def start(sizes: Mapping[str, int] | None) -> str:
        return f"from {assignments(sizes)}" if sizes else "not at the largest size timed"

    return [
        f"The device beats the CPU, transfers counted: {start(crossover.device_beats_cpu_from)}.",
        f"A library beats the kernel: {start(crossover.library_beats_kernel_from)}.",
    ]
