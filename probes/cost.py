"""What a case costs, and from that whether a larger one is within reach."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import psutil

from gputool.probes.shapes import RUNG

Result = TypeVar("Result")
# Memory fills at a few GB/s, so a peak that lasts less than this is small.
WATCH_EVERY_S = 0.003


@dataclass(frozen=True)
class Cost:
    reference_s: float = 0.0
    peak_bytes: float = 0.0
    kernel_s: float = 0.0


def _private_bytes(process: psutil.Process) -> int:
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def measured(reference: Callable[[], Result]) -> tuple[Result, Cost]:
    """It watches the process's size. Stopping tracemalloc can crash a thread that is in NumPy."""
    process, ended = psutil.Process(), threading.Event()
    sizes = [_private_bytes(process)]

    def watch() -> None:
        while not ended.wait(WATCH_EVERY_S):
            sizes.append(_private_bytes(process))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        result = reference()
    finally:
        ended.set()
    return result, Cost(time.perf_counter() - start, max(sizes) - sizes[0])


def forecast(history: Sequence[Cost]) -> Cost:
    """The next rung's cost, if it grows as it did over the last two."""
    *_, earlier, _, last = [Cost(), Cost(), Cost(), *history]

    def growth(before: float, after: float) -> float:
        return max(RUNG, math.sqrt(after / before) if before else 0)

    # Small rungs take too little memory to measure, so it is taken to grow as the time does.
    reference = growth(earlier.reference_s, last.reference_s)
    kernel = growth(earlier.kernel_s, last.kernel_s)
    return Cost(last.reference_s * reference, last.peak_bytes * reference, last.kernel_s * kernel)
