"""Decides, from the rungs of a ladder that have passed, whether the next one is run."""

from collections.abc import Sequence

from gputool.devices.machine import available_memory
from gputool.probes.judge.tolerance import reduction_depth
from gputool.probes.outcome import Outcome
from gputool.probes.plan.effort import Effort
from gputool.probes.plan.forecast import next_amount, next_cost
from gputool.probes.reference.oracle import Oracle

# A term that a sum of so few drops shows on ordinary values, and needs no sparse ones.
SHORT_SUM = 64
# A rung of so many elements is quick to measure, and long enough to show a long sum.
SAMPLED_ELEMENTS = range(2**11, 2**17)


def steps_of(outcomes: Sequence[Outcome]) -> list[int]:
    return [outcome.observation.steps for outcome in outcomes if outcome.observation]


def next_launch_s(rungs: Sequence[Outcome]) -> float:
    return next_amount([rung.milliseconds / 1e3 for rung in rungs])


def affords_next(rungs: Sequence[Outcome], most_steps: int, effort: Effort) -> bool:
    reference = next_cost([rung.reference for rung in rungs], rungs[-1].case.problem.elements)
    return (
        reference.seconds + next_launch_s(rungs) <= effort.rung_s
        and next_amount(steps_of(rungs)) <= most_steps
        and reference.peak_bytes <= available_memory() / 3
    )


def has_long_sums(rungs: Sequence[Outcome], oracle: Oracle, effort: Effort) -> bool:
    """Whether many inputs may feed one output."""
    top = rungs[-1].case.problem
    if top.spec.depth is not None:
        return reduction_depth(top) > SHORT_SUM
    sampled = [rung.case for rung in rungs if rung.case.problem.elements in SAMPLED_ELEMENTS]
    if not (sampled and top.spec.reference) or effort.has_longest_ladders:
        return True
    expectation = oracle.expect(sampled[0], effort.rung_s)
    return any(expectation.measured_depth(name) > SHORT_SUM for name in expectation.want)
