"""Fits a job's cases to the emulator, and sums up what it saw of them."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from gputool.probes.cases import CasePlan, Job, Settings, Sizing, plan_cases
from gputool.probes.cost import forecast
from gputool.probes.evaluation import Cost
from gputool.probes.harness import Outcome
from gputool.probes.values import Case
from gputool.spec.errors import UsageError
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem
from gputool.spec.quotations import lines_of

# Up to this much work a case runs unoptimised, which is about so many times slower.
UNOPTIMISED_WORK, UNOPTIMISED_COST = 2**18, 8
# For all of a job's cases but its ladders, and for the top of a ladder.
JOB_WORK, RUNG_WORK = 2**26, 2**26
# Instructions of a warp in one rung, which take about a second, and in a job's other cases.
RUNG_STEPS, JOB_STEPS = 2**25, 2**28
# The job that leads a variant gets more, and `thorough` more again.
LEADING_SHARE, THOROUGH_SHARE = 2, 64
# For each job, and twice that for one that leads.
TRITON_BUILDS = 6
# For the case whose traffic is counted.
COUNTED_WORK = 2**25


def _cost(case: Case) -> float:
    return case.problem.work * (1 if case.is_optimised else UNOPTIMISED_COST)


def _halved(job: Job, device: Mapping[str, Any], settings: Settings, work: float) -> Problem:
    """The job's own sizes, each halved in turn until they are cheap, which keeps them aligned."""
    shapes, problem = job.shapes(device, settings.seed), job.problem
    sizes = dict(problem.sizes)
    while (
        problem.work > work
        and shapes.free
        and sizes[longest := max(shapes.free, key=sizes.__getitem__)] > 1
    ):
        sizes[longest] //= 2
        problem = shapes.nearest(sizes)
    return problem


def plan_emulated_cases(job: Job, device: Mapping[str, Any], settings: Settings) -> CasePlan:
    """No case is repeated, as a race is found whether or not it goes wrong."""
    full, own = plan_cases(job, device, settings), job.problem
    share = (
        THOROUGH_SHARE if settings.thorough else LEADING_SHARE if job.sizing is Sizing.ALL else 1
    )
    if job.sizing is not Sizing.GIVEN:
        own = _halved(job, device, settings, COUNTED_WORK * share / LEADING_SHARE)
    counted = Case(
        own,
        settings.case or "normal",
        {**own.scalar_choices()[0], **settings.scalars},
        settings.seed,
    )
    # An optimiser can hide a fault, so the smallest size runs without, even if that is not small.
    least = min((case.problem.work for case in full.cases), default=0)
    plain_work = max(UNOPTIMISED_WORK, least if least <= COUNTED_WORK else 0)
    cases = [
        dataclasses.replace(case, is_optimised=case.problem.work > plain_work)
        for case in full.cases
        if own == job.problem or case.problem != job.problem
    ]
    # The cheapest are kept, in their order. The first is never left out.
    left, kept = float(JOB_WORK * share), set[int]()
    for i in sorted(range(len(cases)), key=lambda i: _cost(cases[i])):
        if (left := left - _cost(cases[i])) >= 0 or not kept:
            kept.add(i)
    plan = CasePlan([case for i, case in enumerate(cases) if i in kept], skipped=full.skipped)
    plan.cases = [case for case in plan.cases if not (case == counted and case.is_optimised)]
    plan.counted, plan.essential = counted, full.repeated
    if lost := len(cases) - len(kept):
        plan.skipped.append(
            f"the emulator's budget of work leaves out the {lost} costliest of {len(cases)} cases"
        )
    for ladder in full.ladders:
        plan.ladders.append([case for case in ladder if case.problem.work <= RUNG_WORK * share])
    return (
        _with_few_builds(plan, job, device, settings) if job.variant.language == "triton" else plan
    )


def _traits(case: Case, job: Job, device: Mapping[str, Any]) -> frozenset[object]:
    """What Triton builds apart for: each constant, and whether an integer is 1 or aligned."""
    try:
        plan = make_plan(case.problem, job.configuration, device, case.scalars)
    except UsageError:
        return frozenset()
    whole = {name: int(one) for name, one in plan.scalars.items() if one.dtype.kind in "iu"}
    classes = ((name, one == 1, one % 16 == 0) for name, one in whole.items())
    return frozenset((*plan.program.constants, *classes))


def _with_few_builds(
    plan: CasePlan, job: Job, device: Mapping[str, Any], settings: Settings
) -> CasePlan:
    """A build costs far more than a case. Those kept have the most new traits, or cases."""
    rungs = [case for ladder in plan.ladders for case in ladder]
    traits = {
        case: _traits(case, job, device) for case in (*plan.cases, *rungs, plan.counted) if case
    }
    counts = Counter(traits.values())
    kept = {traits[case] for case in (plan.counted, *plan.cases[:1]) if case}
    kept.add(counts.most_common(1)[0][0])
    allowed = len(counts) if settings.thorough else TRITON_BUILDS * (1 + (job.sizing is Sizing.ALL))
    while len(kept) < min(allowed, len(counts)):
        seen = frozenset[object]().union(*kept)
        others = (one for one in counts if one not in kept)
        kept.add(max(others, key=lambda one: (len(one - seen), counts[one])))
    if len(kept) < len(counts):
        plan.skipped.append(
            f"the emulator's budget covers {len(kept)} of Triton's {len(counts)} builds"
        )
    # Triton has one kind of build.
    plan.cases = [
        dataclasses.replace(one, is_optimised=True) for one in plan.cases if traits[one] in kept
    ]
    plan.ladders = [[one for one in ladder if traits[one] in kept] for ladder in plan.ladders]
    return plan


def is_ahead_of_budget(done: Sequence[Outcome], progress: float, settings: Settings) -> bool:
    """Work does not count the padding of tiles. Where that is large, cases are thinned evenly."""
    spent = sum(one.observation.steps for one in done if one.observation)
    return spent > JOB_STEPS * (THOROUGH_SHARE if settings.thorough else 1) * (1 + progress) / 2


def is_past_budget(rungs: Sequence[Outcome], settings: Settings) -> bool:
    """Whether the next rung of a ladder would be. Unlike times, steps are the same everywhere."""
    steps = [Cost(one.observation.steps) for one in rungs if one.observation]
    return forecast(steps).seconds > RUNG_STEPS * (THOROUGH_SHARE if settings.thorough else 1)


def notes_of(outcomes: Sequence[Outcome]) -> list[str]:
    notes: dict[str, str] = {}
    for outcome in outcomes:
        notes = outcome.observation.notes | notes if outcome.observation else notes
    return [notes[key] for key in sorted(notes)]


def unreached(outcomes: Sequence[Outcome], source: str) -> dict[str, str]:
    """The text of each line that has code, and that none of these runs reached."""
    seen = [outcome.observation for outcome in outcomes if outcome.observation]
    missed = set().union(*(one.lines for one in seen)).difference(*(one.reached for one in seen))
    return {
        place: text
        for place, text in lines_of(source).items()
        if place in missed and text.strip("{}; ")
    }
