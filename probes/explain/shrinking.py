"""Finds a failure's smallest form, and tells a race from a steady fault."""

import dataclasses
import time
from collections.abc import Callable

from gputool.devices.status import Status
from gputool.probes.explain.hints import COUNTER_LIMITS
from gputool.probes.job_runner import VARYING
from gputool.probes.outcome import Outcome
from gputool.probes.plan.sizes import SizeChooser
from gputool.probes.plan.values import Case

# Runs of a failing case that tell a steady fault from a race, up to so many elements.
CONFIRMATIONS, MOST_CONFIRMED = 3, 2**22


Rerun = Callable[[Case], Outcome | None]


def plainest(failure: Outcome, shapes: SizeChooser | None, rerun: Rerun, seconds: float) -> Outcome:
    """Tells a race from a steady fault, and shrinks the latter if there are `shapes` to try."""
    failure = _race_or_steady(failure, rerun)
    if not shapes or failure.status.kind in ("hang", "race"):
        return failure
    smallest = _Shrinker(failure, shapes, rerun, seconds).shrink()
    return smallest if smallest is failure else _race_or_steady(smallest, rerun)


def _race_or_steady(failure: Outcome, rerun: Rerun) -> Outcome:
    problem = failure.case.problem
    if failure.status not in (Status.WRONG_VALUE, Status.NAN) or problem.elements > MOST_CONFIRMED:
        return failure
    for _ in range(CONFIRMATIONS):
        again = rerun(failure.case)
        if not again or again.message == failure.message:
            continue
        if again.status.is_failure and problem.spec.results_vary:
            continue
        other = again.message if again.status.is_failure else "it was right"
        failure = failure.saying(f"In an identical run, {other}\n{VARYING}")
        return dataclasses.replace(failure, status=Status.RACE)
    return failure


class _Shrinker:
    """Lowers one size at a time, for as long as the same kind of failure remains."""

    def __init__(self, failure: Outcome, shapes: SizeChooser, rerun: Rerun, seconds: float) -> None:
        self._smallest, self._shapes, self._rerun = failure, shapes, rerun
        self._deadline = time.monotonic() + seconds
        self._tried = {failure.case.problem}

    def shrink(self) -> Outcome:
        before = None
        while before is not self._smallest:
            before = self._smallest
            for name in before.case.problem.sizes:
                self._try_edges(name)
                self._bisect(name)
        return self._smallest

    def _extent(self, name: str) -> int:
        return self._smallest.case.problem.sizes[name]

    def _try_edges(self, name: str) -> None:
        edges = {edge + 1 for edge in (*self._shapes.tiles, *COUNTER_LIMITS)}
        guesses = sorted(guess for guess in {0, 1, 2, 3, *edges} if guess < self._extent(name))
        if self._extent(name) > 2**24:
            # Large runs are slow, so where one is needed the largest guess is the best bet.
            guesses = guesses[-1:]
        for guess in guesses:
            if self._shrinks_to(name, guess):
                return

    def _bisect(self, name: str) -> None:
        if not self._shrinks_to(name, self._extent(name) - 1):
            return
        passing = 0
        while self._extent(name) - passing > 1:
            middle = (passing + self._extent(name)) // 2
            if not self._shrinks_to(name, middle):
                passing = middle

    def _shrinks_to(self, name: str, extent: int) -> bool:
        """Keeps that size if it still fails there."""
        case = self._smallest.case
        problem = self._shapes.nearest({**case.problem.sizes, name: extent})
        is_smaller = sum(problem.sizes.values()) < sum(case.problem.sizes.values())
        if problem in self._tried or not is_smaller or time.monotonic() > self._deadline:
            return False
        self._tried.add(problem)
        outcome = self._rerun(dataclasses.replace(case, problem=problem))
        if not outcome or outcome.status.kind != self._smallest.status.kind:
            return False
        self._smallest = outcome
        return True
