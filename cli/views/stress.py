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
    for device in result.devices:
        say(f"{device.device} ({device.name})", "bold")
        has_health = any(sample.temperature_c is not None for sample in device.samples)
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
            for s in device.samples[:: math.ceil(len(device.samples) / MAX_ROWS) or 1]
        ]
        table(headings, [row[: len(headings)] for row in rows], right=range(5))
        if not has_health:
            say("No temperature or throttling figures: NVML does not cover this device.", "dim")
        elif reasons := sorted(
            {reason for sample in device.samples for reason in sample.throttling}
        ):
            say(f"It was held back by: {', '.join(reasons)}.", "yellow")
        for failure in device.failures:
            say(f"FAIL {device.device}: {failure}", "red")
        memory = format_bytes(device.bytes_checked)
        say(f"{count(device.gemms, 'GEMM')} and {memory} of memory checked.\n")
    for lost in result.unchecked:
        say(f"UNCHECKED {lost.device}: {lost.reason}", "bold red")
    verdict, style = ("PASSED", "bold green") if result.passed else ("FAILED", "bold red")
    say(f"{verdict}: {count(result.mismatches, 'mismatch')}", style)
