"""Shows the progress and the result of `stress`."""

import math
from collections.abc import Callable

from gputool.cli.terminal import Status, count, figure, say, table
from gputool.devices.capacity import format_bytes
from gputool.measuring.endurance import StressResult
from gputool.measuring.stress import DeviceStress

MAX_ROWS = 10


def follow(status: Status) -> Callable[[DeviceStress, float], None]:
    def show(state: DeviceStress, fraction: float) -> None:
        speed = figure(state.samples[-1].gflops)
        status(
            f"{state.device}: {speed} GFLOP/s, {count(state.mismatches, 'mismatch')}",
            fraction,
            False,
        )

    return show


def show_stress(result: StressResult) -> None:
    for one in result.devices:
        say(f"{one.device} ({one.name})", "bold")
        has_health = any(sample.temperature_c is not None for sample in one.samples)
        headings = ["Seconds", "GFLOP/s", "Upload GB/s"] + (
            ["C", "MHz", "Held back by"] if has_health else []
        )
        rows = [
            [
                s.seconds,
                figure(s.gflops),
                figure(s.transfer_gbps),
                s.temperature_c,
                s.clock_mhz,
                ", ".join(s.throttling),
            ]
            for s in one.samples[:: math.ceil(len(one.samples) / MAX_ROWS) or 1]
        ]
        table(headings, [row[: len(headings)] for row in rows], right=range(5))
        if not has_health:
            say("No temperature or throttling figures: NVML does not cover this device.", "dim")
        elif reasons := sorted({reason for sample in one.samples for reason in sample.throttling}):
            say(f"It was held back by: {', '.join(reasons)}.", "yellow")
        for failure in one.failures:
            say(f"FAIL {one.device}: {failure}", "red")
        say(
            f"{count(one.gemms, 'GEMM')} and {format_bytes(one.bytes_checked)} of memory checked.\n"
        )
    for lost in result.unchecked:
        say(f"UNCHECKED {lost.device}: {lost.reason}", "bold red")
    verdict, style = ("PASSED", "bold green") if result.passed else ("FAILED", "bold red")
    say(f"{verdict}: {count(result.mismatches, 'mismatch')}", style)
