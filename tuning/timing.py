"""Measures plans that are already known to be right."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gputool.devices.arena import Region
from gputool.devices.protocol import KernelFault
from gputool.devices.session import Session
from gputool.devices.worker import Worker
from gputool.probes import guards
from gputool.probes.reference import Expectation
from gputool.spec.plan import Plan

# A library's idle threads spin for about a tenth of a second, and would slow what is timed next.
SPIN_DOWN_S = 0.15
# One contender's turn in a round: long enough to warm the caches, short enough that all see the
# same state of the machine.
TURN_S = 0.03
TURN_SAMPLES = 20
# A contender that is this many times slower than the first gets only so many turns.
FAR_BEHIND, TURNS_WHEN_BEHIND = 10, 2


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


def load_inputs(worker: Worker, plan: Plan, expectation: Expectation) -> list[Region]:
    arrays = tuple(array for array in plan.arrays if array.role != "scratch")
    regions = worker.arena.lay_out(arrays, guards.guard_bytes(worker.device))
    guards.stage(worker.arena.memory, regions, expectation)
    worker.upload(regions)
    return regions


@dataclass
class Contender:
    worker: Worker
    plan: Plan
    # Has the inputs. Contenders that share a worker must share it too.
    expectation: Expectation
    # The samples of each round.
    rounds: list[list[float]] = field(default_factory=list)
    fault: KernelFault | None = None

    @property
    def samples(self) -> list[float]:
        return [sample for samples in self.rounds for sample in samples]

    def is_far_behind(self, other: "Contender") -> bool:
        if len(self.rounds) < TURNS_WHEN_BEHIND or not other.rounds:
            return False
        return min(map(min, self.rounds)) > FAR_BEHIND * max(other.rounds[-1])


def race(
    contenders: Sequence[Contender],
    seconds: float,
    max_rounds: int,
    limit_s: float,
    min_rounds: int = 3,
) -> None:
    """Times all in turn, round after round, so that drift in the machine hits each alike."""
    loaded: set[Worker] = set()
    end = time.monotonic() + seconds
    for number in range(max_rounds):
        if number >= min_rounds and time.monotonic() > end:
            break
        shift = number % len(contenders)
        for contender in [*contenders[shift:], *contenders[:shift]]:
            worker, plan = contender.worker, contender.plan
            if contender.fault or contender.is_far_behind(contenders[0]):
                continue
            # A short kernel is warmed again, since the others have pushed it out of the caches.
            warm = (
                worker not in loaded
                or not contender.rounds
                or contender.rounds[-1][-1] < TURN_S * 1e3
            )
            try:
                if worker not in loaded:
                    load_inputs(worker, plan, contender.expectation)
                    loaded.add(worker)
                taken = worker.call(Session.sample, plan, 1, TURN_SAMPLES, TURN_S, limit_s, warm)
                contender.rounds.append(taken)
            except KernelFault as fault:
                contender.fault = fault
                loaded.discard(worker)
            if worker.device.backend == "cpu" and any(
                other.worker is not worker for other in contenders
            ):
                time.sleep(SPIN_DOWN_S)
