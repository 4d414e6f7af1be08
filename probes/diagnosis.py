"""Makes a failure easy to understand: its smallest form, and what its kin have in common."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence

from gputool.probes.checking import Outcome
from gputool.probes.shapes import Shapes
from gputool.probes.values import NON_FINITE, PATTERNS, Case

SHRINK_SECONDS = 3.0
# Passing cases needed before a rule about them is worth stating.
EVIDENCE = 2
_COUNTER_LIMITS = {2**15: "16-bit", 2**16: "16-bit", 2**24: "24-bit or float", 2**31: "32-bit"}


def shrink(failure: Outcome, shapes: Shapes, run: Callable[[Case], Outcome | None]) -> Outcome:
    """Lowers one size at a time, for as long as the same kind of failure remains."""
    assert failure.symptom is not None
    kind, deadline = failure.symptom.kind, time.monotonic() + SHRINK_SECONDS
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
        if outcome and outcome.symptom and outcome.symptom.kind == kind:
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


def common_ground(
    failed: Sequence[Outcome], passed: Sequence[Outcome], tiles: Sequence[int]
) -> str:
    """One or two sentences on what separates the failing cases from the passing ones."""
    if not passed:
        return "No case passed." if len(failed) > 1 else ""
    patterns = {outcome.case.pattern for outcome in failed}
    if patterns <= set(NON_FINITE):
        return (
            "Only inputs with NaN or infinity fail. If the kernel never meets them, "
            "leave them out with `finite_only: true` in kernel.yaml."
        )
    hints = list(_by_configuration(failed, passed))
    suspects = {outcome.configuration for outcome in failed}
    passed = [outcome for outcome in passed if outcome.configuration in suspects]
    hints += _by_scalars(failed, passed)
    if "normal" not in patterns and any(outcome.case.pattern == "normal" for outcome in passed):
        first = next(pattern for pattern in PATTERNS if pattern in patterns)
        names = ", ".join(pattern for pattern in PATTERNS if pattern in patterns)
        hints.append(f"Normal values pass, and these cases fail: {names}; {PATTERNS[first]}.")
    else:
        ordinary = [outcome for outcome in passed if outcome.case.pattern == "normal"]
        hints.append(next(_by_sizes(failed, ordinary, tiles), ""))
    return " ".join(filter(None, hints))


def _by_configuration(failed: Sequence[Outcome], passed: Sequence[Outcome]) -> Iterator[str]:
    suspects = {outcome.configuration for outcome in failed}
    sound = {outcome.configuration for outcome in passed} - suspects
    for name in failed[0].configuration.parameters:
        bad = {configuration.parameters[name] for configuration in suspects}
        if sound and bad.isdisjoint(configuration.parameters[name] for configuration in sound):
            yield f"It fails only with {name}={' or '.join(sorted(map(str, bad)))}."
            return


def _by_scalars(failed: Sequence[Outcome], passed: Sequence[Outcome]) -> Iterator[str]:
    for name, value in failed[0].case.scalars.items():
        always = all(outcome.case.scalars.get(name) == value for outcome in failed)
        others = sum(outcome.case.scalars.get(name) != value for outcome in passed)
        if always and len(failed) > 4 and others >= EVIDENCE:
            yield f"It fails only with {name}={value}."


def _by_sizes(
    failed: Sequence[Outcome], passed: Sequence[Outcome], tiles: Sequence[int]
) -> Iterator[str]:
    def all_pass(rule: Callable[[Outcome], object]) -> bool:
        """Whether the cases that follow `rule` all passed, and there were enough of them."""
        return not any(map(rule, failed)) and sum(bool(rule(o)) for o in passed) >= EVIDENCE

    def size(outcome: Outcome, name: str) -> int:
        return outcome.case.problem.sizes[name]

    names = list(failed[0].case.problem.stated)
    largest = max(outcome.case.problem.elements for outcome in passed) if passed else 0
    smallest = min(outcome.case.problem.elements for outcome in failed)
    for limit, counter in _COUNTER_LIMITS.items():
        if limit < smallest < 2 * limit and (
            largest < smallest or len(failed) <= 2 * len(names) + 4
        ):
            yield f"It starts past {limit:,} elements: look for a {counter} index."
    partial = "look at how the last partial block is handled"
    for name in names:
        for parameter, value in failed[0].configuration.parameters.items():
            if isinstance(value, int) and all_pass(
                lambda o: size(o, name) % (int(o.configuration.parameters[parameter]) or 1) == 0  # noqa: B023
            ):
                yield f"Every {name} that {parameter} divides passed: {partial}."
    for name in names:
        for tile in tiles:
            if all_pass(lambda o: size(o, name) % tile == 0):  # noqa: B023
                yield f"Every {name} that {tile} divides passed: {partial}."
    for i, name in enumerate(names):
        for other in names[:i]:
            if all_pass(lambda o: size(o, name) == size(o, other) > 1):  # noqa: B023
                yield f"Every case with {other} = {name} passed: look for one used for the other."
    for name in names:
        least = min(size(outcome, name) for outcome in failed)
        if least > 1 and all_pass(lambda o: size(o, name) < least):  # noqa: B023
            yield f"Every case with {name} below {least} passed."
