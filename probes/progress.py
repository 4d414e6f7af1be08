"""Tells the user how far a verification is, and of its first failures before they are explained."""

import logging
import math
import threading
import time

from gputool.probes.outcome import Outcome
from gputool.probes.plan.cases import Job
from gputool.spec.model import Variant
from gputool.spec.plan import assignments

# The start of a run gives too little to estimate from.
ESTIMATE_FROM_S, EVERY_S = 3.0, 0.5
_log = logging.getLogger(__name__)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * math.ceil(seconds / 5)} s"
    return f"{round(seconds / 60)} min"


class Meter:
    """Any thread may call it. It counts the parts of jobs, as if each took as long."""

    def __init__(self, parts: int) -> None:
        self._parts, self._cases = parts, 0
        # The share that is done of each part that has begun.
        self._shares: dict[object, float] = {}
        self._start = time.monotonic()
        self._next_report = self._start + EVERY_S
        self._failing: set[Variant] = set()
        self._lock = threading.Lock()

    def ended(self, part: object) -> None:
        with self._lock:
            self._shares[part] = 1

    def ran(self, part: object, share: float, job: Job, outcome: Outcome) -> None:
        with self._lock:
            self._cases += 1
            self._shares[part] = share
            if outcome.status.is_failure and job.variant not in self._failing:
                self._failing.add(job.variant)
                self._show_failure(job, outcome)
            if (now := time.monotonic()) >= self._next_report:
                self._next_report = now + EVERY_S
                self._show_progress(job, now - self._start)

    def _show_failure(self, job: Job, outcome: Outcome) -> None:
        sizes = assignments(outcome.case.problem.shown_sizes)
        what = " ".join(filter(None, (job.problem.spec.name, sizes)))
        first_line = outcome.message.partition("\n")[0]
        _log.info(f"failing: {what}: {first_line}", extra={"is_news": True})

    def _show_progress(self, job: Job, elapsed: float) -> None:
        done = sum(self._shares.values()) / self._parts
        can_estimate = 0 < done < 1 and elapsed >= ESTIMATE_FROM_S
        left = f", about {_duration(elapsed * (1 - done) / done)} left" if can_estimate else ""
        cases = "1 case" if self._cases == 1 else f"{self._cases:,} cases"
        text = f"{done:.0%} done{left}: {cases}, now {job.problem.spec.name}"
        _log.info(f"{text} {job.problem.dtype}", extra={"fraction": done, "is_news": False})
