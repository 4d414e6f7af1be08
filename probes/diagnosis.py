"""Makes a failure easy to understand: the group that it belongs to, and its smallest form."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputool.devices.status import Status
from gputool.probes.cases import Job
from gputool.probes.examination import VARYING
from gputool.probes.harness import Outcome
from gputool.probes.hints import COUNTER_LIMITS
from gputool.probes.patterns import PATTERNS
from gputool.probes.shapes import Shapes
from gputool.probes.values import Case

SHRINK_SECONDS = 3.0
# Runs of a failing case that tell a steady fault from a race.
CONFIRMATIONS = 3
# A case with special values is preferred to one that is larger than this.
QUICK_ELEMENTS = 2**17


class Run(NamedTuple):
    outcome: Outcome
    job: Job

    @property
    def case(self) -> Case:
        return self.outcome.case

    @property
    def is_special(self) -> bool:
        return self.case.pattern == "fenced" or not PATTERNS[self.case.pattern].is_finite


Rerun = Callable[[Case], Outcome | None]


def group(runs: Sequence[Run]) -> list[list[Run]]:
    """One group for each variant and kind of symptom, with its plainest member first."""
    groups = defaultdict(list)
    for run in runs:
        if kind := run.outcome.status.kind:
            groups[run.job.variant, kind].append(run)
    for (variant, kind), members in list(groups.items()):
        others = [key for key in groups if key[0] is variant and key[1] != kind]
        others = [key for key in others if not groups[key][0].outcome.status.is_mild]
        if members[0].outcome.status.is_mild and others:
            # The same fault, seen on values for which it does not count.
            del groups[variant, kind]
        elif kind == "nan" and others and all(run.is_special for run in members):
            # A wrong element is as wrong when the inputs hold NaN. That is no second fault.
            first = others[0]
            if first[1] == "wrong_value" and not all(run.is_special for run in groups[first]):
                groups[first] += groups.pop((variant, kind))
    return [sorted(own, key=_intricacy) for own in groups.values()]


def _intricacy(run: Run) -> tuple[bool, bool, bool, float]:
    problem = run.case.problem
    return (
        problem.elements > QUICK_ELEMENTS,
        run.case.pattern != "normal",
        run.is_special,
        problem.work,
    )


def plainest(failure: Outcome, shapes: Shapes | None, run: Rerun) -> Outcome:
    """Tells a race from a steady fault, and shrinks the latter if there are `shapes` to try."""
    failure = _race_or_steady(failure, run)
    if not shapes or failure.status.kind in ("hang", "race"):
        return failure
    smallest = _shrink(failure, shapes, run)
    return smallest if smallest is failure else _race_or_steady(smallest, run)


def _race_or_steady(failure: Outcome, run: Rerun) -> Outcome:
    is_value = failure.status in (Status.WRONG_VALUE, Status.NAN)
    for _ in range(CONFIRMATIONS if is_value and failure.case.problem.elements <= 2**22 else 0):
        if (again := run(failure.case)) and again.message != failure.message:
            if again.status.is_failure and failure.case.problem.spec.results_vary:
                continue
            other = again.message if again.status.is_failure else "it was right"
            message = f"{failure.message}\nIn an identical run, {other}\n{VARYING}"
            return dataclasses.replace(failure, status=Status.RACE, message=message)
    return failure


def _shrink(failure: Outcome, shapes: Shapes, run: Rerun) -> Outcome:
    """Lowers one size at a time, for as long as the same kind of failure remains."""
    kind, deadline = failure.status.kind, time.monotonic() + SHRINK_SECONDS
    tried = {failure.case.problem}

    def fails_at(name: str, extent: int) -> bool:
        nonlocal failure
        current = failure.case.problem
        problem = shapes.nearest({**current.sizes, name: extent})
        smaller = sum(problem.sizes.values()) < sum(current.sizes.values())
        if problem in tried or not smaller or time.monotonic() > deadline:
            return False
        tried.add(problem)
        outcome = run(dataclasses.replace(failure.case, problem=problem))
        if outcome and outcome.status.kind == kind:
            failure = outcome
        return failure is outcome

    before = None
    while before is not failure:
        before = failure
        for name in failure.case.problem.sizes:
            extent = failure.case.problem.sizes[name]
            edges = {edge + 1 for edge in (*shapes.tiles, *COUNTER_LIMITS)}
            guesses = sorted(guess for guess in {0, 1, 2, 3, *edges} if guess < extent)
            # Large runs are slow, so where one is needed the largest guess is the best bet.
            guesses = guesses[-1:] if extent > 2**24 else guesses
            any(fails_at(name, guess) for guess in guesses)
            low, high = 0, failure.case.problem.sizes[name]
            if fails_at(name, high - 1):
                while (high := failure.case.problem.sizes[name]) - low > 1:
                    if not fails_at(name, middle := (low + high) // 2):
                        low = middle
    return failure
