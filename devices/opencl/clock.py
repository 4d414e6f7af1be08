"""Checks a driver's event clock against the host's."""

import time
from collections.abc import Callable

# OpenCL promises nanoseconds. On Apple Silicon a tick is about 42 of them.
NANOSECOND_MS = 1e-6
# Short for the usual case, and long enough to measure a tick that is something else.
CHECK_S, MEASURE_S = 0.002, 0.2


def tick_ms(timestamp: Callable[[], int]) -> float | None:
    """The length of one tick of `timestamp`. None if that clock does not run."""
    for pause_s in (CHECK_S, MEASURE_S):
        first, earliest, latest = _bracket(timestamp)
        time.sleep(pause_s)
        second, start, end = _bracket(timestamp)
        if second <= first:
            continue
        shortest, longest = (s * 1e3 / (second - first) for s in (start - latest, end - earliest))
        if shortest / 1.1 <= NANOSECOND_MS <= longest * 1.1:
            return NANOSECOND_MS
    return (shortest + longest) / 2 if second > first else None


def _bracket(timestamp: Callable[[], int]) -> tuple[int, float, float]:
    """A reading, and the host's time before and after it. The tightest of a few."""
    readings = [(time.perf_counter(), timestamp(), time.perf_counter()) for _ in range(3)]
    before, ticks, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return ticks, before, after
