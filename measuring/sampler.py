"""Takes every timing that gputool makes. A rule says when there are enough."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gputool.devices.worker.session import Session
from gputool.spec.plan import Plan

Sample = TypeVar("Sample")


@dataclass(frozen=True)
class StoppingRule:
    """Between the two counts, it stops once `seconds` are spent."""

    at_least: int
    at_most: float = math.inf
    seconds: float = 0.0

    def is_met(self, count: int, spent_s: float) -> bool:
        return count >= self.at_least and (count >= self.at_most or spent_s >= self.seconds)


def sample(measure: Callable[[], Sample], rule: StoppingRule) -> list[Sample]:
    samples: list[Sample] = []
    start = time.perf_counter()
    while not rule.is_met(len(samples), time.perf_counter() - start):
        samples.append(measure())
    return samples


def sample_plan(
    session: Session, plan: Plan, rule: StoppingRule, limit_s: float, warm: bool = False
) -> list[float]:
    """Runs in the worker, on the arrays that were last uploaded."""
    return sample(session.stopwatch(plan, limit_s, warm), rule)


def wall_clock(work: Callable[..., object], *arguments: object) -> Callable[[], float]:
    def measure_ms() -> float:
        start = time.perf_counter()
        work(*arguments)
        return (time.perf_counter() - start) * 1e3

    return measure_ms


def median(samples: Sequence[float]) -> float:
    """To the precision that a clock gives, and never 0."""
    return max(float(f"{statistics.median(samples):.5g}"), 1e-6)


def spread(samples: Sequence[float]) -> float:
    """Half the distance between the quartiles."""
    low, high = np.percentile(samples, [25, 75])
    return float(f"{(high - low) / 2:.3g}")


def per_second(amount: float | None, time_ms: float) -> float | None:
    """In billions."""
    return float(f"{amount / time_ms / 1e6:.4g}") if amount else None
