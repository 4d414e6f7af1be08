"""Makes a failure easy to understand: its smallest form, and what its kin have in common."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from gputool.devices.status import Status
from gputool.probes.cases import Job
from gputool.probes.harness import Outcome
from gputool.probes.shapes import Shapes
from gputool.probes.values import NON_FINITE, PATTERNS, Case

SHRINK_SECONDS = 3.0
# Passing cases needed before a rule about them is worth stating.
EVIDENCE = 2
# Scalars take turns, so a few failing cases can share one by chance.
COINCIDENCE = 7
_COUNTER_LIMITS = {2**15: "16-bit", 2**16: "16-bit", 2**24: "24-bit or float", 2**31: "32-bit"}
# Runs of a failing case that tell a steady fault from a race.
CONFIRMATIONS = 3


class Run(NamedTuple):
    outcome: Outcome
    job: Job

    @property
    def case(self) -> Case:
        return self.outcome.case

    @property
    def is_special(self) -> bool:
        return self.case.pattern in (*NON_FINITE, "fenced")


Rule = Callable[[Run], bool]
Rerun = Callable[[Case], Outcome | None]


def group(runs: Sequence[Run]) -> list[list[Run]]:
    """One group for each variant and kind of symptom, with its plainest member first."""
    groups = defaultdict(list)
    for run in runs:
        if kind := run.outcome.status.kind:
            groups[run.job.variant, kind].append(run)
    for (variant, kind), members in list(groups.items()):
        others = [key for key in groups if key[0] is variant and key[1] not in (kind, "precision")]
        if kind == "precision" and others:
            # The same fault, seen on values too small for it to count.
            del groups[variant, kind]
        elif kind == "nan" and others and all(run.is_special for run in members):
            # A wrong element is as wrong when the inputs hold NaN. That is no second fault.
            first = others[0]
            if first[1] == "wrong_value" and not all(run.is_special for run in groups[first]):
                groups[first] += groups.pop((variant, kind))
    return [
        sorted(own, key=lambda r: (r.case.pattern != "normal", r.is_special, r.case.problem.work))
        for own in groups.values()
    ]


def plainest(failure: Outcome, shapes: Shapes | None, run: Rerun) -> Outcome:
    """Tells a race from a steady fault, and shrinks the latter if there are `shapes` to try."""
    is_value = failure.status in (Status.WRONG_VALUE, Status.NAN)
    for _ in range(CONFIRMATIONS if is_value and failure.case.problem.elements <= 2**20 else 0):
        if (again := run(failure.case)) and again.message != failure.message:
            other = again.message if again.status.is_failure else "it was right"
            message = f"{failure.message}\nIn an identical run, {other}"
            return dataclasses.replace(failure, status=Status.RACE, message=message)
    is_steady = failure.status.kind not in ("hang", "race")
    return _shrink(failure, shapes, run) if shapes and is_steady else failure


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
            edges = {edge + 1 for edge in (*shapes.tiles, *_COUNTER_LIMITS)}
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


def common_ground(failed: Sequence[Run], passed: Sequence[Run], tiles: Sequence[int]) -> str:
    """One or two sentences on what separates the failing cases from the passing ones."""
    if not passed:
        return "No case passed." if len(failed) > 1 else ""
    patterns = {run.case.pattern for run in failed}
    if patterns <= set(NON_FINITE):
        return (
            "Only inputs with NaN or infinity fail. If the kernel never meets them, "
            "leave them out with `finite_only: true` in kernel.yaml."
        )
    hints = list(_by_configuration(failed, passed))
    suspects = {run.job.configuration for run in failed}
    passed = [run for run in passed if run.job.configuration in suspects]
    hints += _by_scalars(failed, passed)
    if "normal" not in patterns and any(run.case.pattern == "normal" for run in passed):
        first = next(pattern for pattern in PATTERNS if pattern in patterns)
        names = ", ".join(pattern for pattern in PATTERNS if pattern in patterns)
        hints.append(f"Normal values pass, and these cases fail: {names}; {PATTERNS[first]}.")
    else:
        ordinary = [run for run in passed if run.case.pattern == "normal"]
        hints.append(_by_sizes(failed, ordinary, tiles))
    return " ".join(filter(None, hints))


def _by_configuration(failed: Sequence[Run], passed: Sequence[Run]) -> Iterator[str]:
    suspects = {run.job.configuration for run in failed}
    sound = {run.job.configuration for run in passed} - suspects
    for name in failed[0].job.configuration.parameters:
        bad = {configuration.parameters[name] for configuration in suspects}
        if sound and bad.isdisjoint(configuration.parameters[name] for configuration in sound):
            yield f"It fails only with {name}={' or '.join(sorted(map(str, bad)))}."
            return


def _by_scalars(failed: Sequence[Run], passed: Sequence[Run]) -> Iterator[str]:
    for name, value in failed[0].case.scalars.items():
        always = all(run.case.scalars.get(name) == value for run in failed)
        others = sum(run.case.scalars.get(name) != value for run in passed)
        if always and len({run.case for run in failed}) > COINCIDENCE and others >= EVIDENCE:
            yield f"It fails only with {name}={value}."


def _by_sizes(failed: Sequence[Run], passed: Sequence[Run], tiles: Sequence[int]) -> str:
    smallest = min(run.case.problem.elements for run in failed)
    for limit, counter in _COUNTER_LIMITS.items():
        if limit < smallest < 2 * limit:
            return f"It starts past {limit:,} elements: look for a {counter} index."
    # Of the rules that no failing case follows, the one that explains the most passing cases.
    evidence = {
        hint: sum(map(follows, passed))
        for hint, follows in _size_rules(failed, tiles)
        if not any(map(follows, failed))
    }
    best = max(evidence, key=evidence.__getitem__, default="")
    return best if evidence.get(best, 0) >= EVIDENCE else ""


def _size_rules(failed: Sequence[Run], tiles: Sequence[int]) -> Iterator[tuple[str, Rule]]:
    def divides(divisor: str | int, name: str, run: Run) -> bool:
        value = run.job.configuration.parameters[divisor] if isinstance(divisor, str) else divisor
        return isinstance(value, int) and value > 1 and run.case.problem.sizes[name] % value == 0

    def equal(name: str, other: str, run: Run) -> bool:
        return run.case.problem.sizes[name] == run.case.problem.sizes[other]

    def below(name: str, least: int, run: Run) -> bool:
        return run.case.problem.sizes[name] < least

    names = list(failed[0].case.problem.sizes)
    divisors: list[str | int] = [*failed[0].job.configuration.parameters, *tiles]
    for name in names:
        least = min(run.case.problem.sizes[name] for run in failed)
        small = partial(below, name, least)
        for divisor in divisors:
            advice = "look at how the last partial block is handled"
            whole = partial(divides, divisor, name)
            yield f"Every case where {divisor} divides {name} passed: {advice}.", whole
            # A loop that drops its tail is often right while it has no whole block at all.
            if least > 1:
                yield (
                    f"Every case where {divisor} divides {name}, or {name} is below {least}, "
                    f"passed: {advice}.",
                    partial(_either, whole, small),
                )
        for other in names[: names.index(name)]:
            advice = "look for one used in place of the other"
            yield f"Every case with {other} = {name} passed: {advice}.", partial(equal, name, other)
        yield f"Every case with {name} below {least} passed.", small


def _either(first: Rule, second: Rule, run: Run) -> bool:
    return first(run) or second(run)
