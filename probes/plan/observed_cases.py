"""Fits a job's cases to a device that observes every access, as the emulator does."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gputool.messages.errors import UsageError
from gputool.probes.plan.cases import SPREAD_PATTERNS, CasePlan, Job, Settings, Sizing, plan_cases
from gputool.probes.plan.values import Case
from gputool.spec.conditions import Twist
from gputool.spec.plan import Plan, Value, assignments
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

# Up to this much work a case runs unoptimised, which is about so many times slower.
UNOPTIMISED_WORK, UNOPTIMISED_COST = 2**18, 8
# An optimiser can hide a fault, so the smallest size runs without one even up to this.
MOST_UNOPTIMISED_WORK = 2**25
MANY_VALUES = 2**15
# The case whose traffic is counted gets this part of a job's work.
COUNTED_SHARE = 1 / 4
Traits = frozenset[object]


def plan_observed_cases(job: Job, device: Mapping[str, Any], settings: Settings) -> CasePlan:
    """No case is repeated, as a race is found whether or not it goes wrong."""
    full, effort = plan_cases(job, device, settings), settings.effort
    share = effort.leading_share if job.sizing is Sizing.ALL else 1
    work = effort.observed_work * share
    counted = _counted_case(job, device, settings, COUNTED_SHARE * work)

    least = min((case.problem.work for case in full.cases), default=0)
    unoptimised_work = max(UNOPTIMISED_WORK, least if least <= MOST_UNOPTIMISED_WORK else 0)
    cases = [
        dataclasses.replace(case, is_optimised=_is_optimised(case, unoptimised_work))
        for case in full.cases
        # Where the job's own sizes had to be halved, the counted case stands for them.
        if case.problem != job.problem or counted.problem == job.problem
    ]
    affordable = _cheapest(cases, work)
    plan = CasePlan(
        cases=[case for case in affordable if not (case == counted and case.is_optimised)],
        ladders=full.ladders,
        skipped=full.skipped,
        counted=counted,
        essential=full.repeated,
    )
    plan.keep_rungs(lambda case: case.problem.work <= work)
    if dropped := [case.problem for case in full.rungs if case.problem.work > work]:
        sizes = assignments(min(dropped, key=lambda problem: problem.work).shown_sizes)
        plan.skipped.append(f"{sizes} and larger: past the emulator's budget of work")
    if lost := len(cases) - len(affordable):
        plan.skipped.append(
            f"the emulator's budget of work leaves out the {lost} costliest of {len(cases)} cases"
        )
    if specialisation := job.variant.language.specialisation:
        traits = _traits_by_case(plan, job, device, specialisation)
        _limit_builds(plan, traits, effort.builds * share, job.variant.language.name)
    if counted.problem != job.problem:
        sizes = assignments(job.problem.shown_sizes)
        plan.skipped.append(f"{sizes}: the emulator's budget of work runs smaller sizes instead")
    plan.twisted = _twisted_cases(plan, job, settings)
    return plan


def _is_optimised(case: Case, unoptimised_work: float) -> bool:
    """Other values than ordinary ones have met the unoptimised code at a smaller size."""
    is_for_rare_values = case.pattern in SPREAD_PATTERNS[1:] and case.problem.elements > MANY_VALUES
    return is_for_rare_values or case.problem.work > unoptimised_work


def _twisted_cases(plan: CasePlan, job: Job, settings: Settings) -> list[Case]:
    """Of the first case with several blocks, and of the largest that is still small."""
    candidates = [case for case in plan.cases if case.name == (settings.case or "normal")]
    candidates = candidates or list(filter(None, [plan.counted]))
    small = [case for case in candidates if case.problem.work <= UNOPTIMISED_WORK]
    if small:
        several_blocks = [case for case in small if case in plan.essential]
        bases = [*several_blocks[:1], max(small, key=lambda case: case.problem.work)]
    else:
        bases = [min(candidates, key=lambda case: case.problem.work)]
    twists = [Twist.REVERSED, Twist.SHUFFLED, Twist.SPLIT]
    if job.problem.spec.any_alignment and not job.variant.tensor_maps:
        twists.append(Twist.MISALIGNED)
    if job.variant.autotuning:
        twists.append(Twist.AUTOTUNED)
    return [
        dataclasses.replace(base, twist=twist) for base in dict.fromkeys(bases) for twist in twists
    ]


def _counted_case(job: Job, device: Mapping[str, Any], settings: Settings, work: float) -> Case:
    problem = job.problem if job.sizing is Sizing.GIVEN else _halved(job, device, settings, work)
    scalars = {**problem.scalar_choices()[0], **settings.scalars}
    return Case(problem, settings.case or "normal", scalars, settings.seed)


def _halved(job: Job, device: Mapping[str, Any], settings: Settings, work: float) -> Problem:
    """The job's own sizes, each halved in turn until they are cheap, which keeps them aligned."""
    shapes, problem = job.shapes(device, settings.seed), job.problem
    sizes = dict(problem.sizes)
    while problem.work > work and shapes.free:
        longest = max(shapes.free, key=lambda name: sizes[name])
        if sizes[longest] <= 1:
            break
        sizes[longest] //= 2
        problem = shapes.nearest(sizes)
    return problem


def _cost(case: Case) -> float:
    return case.problem.work * (1 if case.is_optimised else UNOPTIMISED_COST)


def _cheapest(cases: Sequence[Case], work: float) -> list[Case]:
    """As many as that work pays for, and at least one, in their order."""
    kept: set[int] = set()
    for index in sorted(range(len(cases)), key=lambda index: _cost(cases[index])):
        work -= _cost(cases[index])
        if work >= 0 or not kept:
            kept.add(index)
    return [case for index, case in enumerate(cases) if index in kept]


def _traits_by_case(
    plan: CasePlan, job: Job, device: Mapping[str, Any], specialisation: Callable[[Plan], Traits]
) -> dict[Case, Traits]:
    @functools.cache
    def traits_of(problem: Problem, *scalars: tuple[str, Value]) -> Traits:
        try:
            return specialisation(make_plan(problem, job.configuration, device, dict(scalars)))
        except UsageError:
            return Traits()

    cases = filter(None, (*plan.cases, *plan.rungs, plan.counted))
    return {case: traits_of(case.problem, *case.scalars.items()) for case in cases}


def _limit_builds(
    plan: CasePlan, traits: Mapping[Case, Traits], builds: float, language: str
) -> None:
    """A build costs far more than a case. Those kept have the most new traits, or cases."""
    counts = Counter(traits.values())
    kept = {traits[case] for case in (plan.counted, *plan.cases[:1]) if case}
    kept.add(counts.most_common(1)[0][0])
    while len(kept) < min(builds, len(counts)):
        seen = Traits().union(*kept)
        worth = {build: (len(build - seen), counts[build]) for build in counts if build not in kept}
        kept.add(max(worth, key=worth.__getitem__))
    if len(kept) < len(counts):
        every = f"{language.capitalize()}'s {len(counts)} builds"
        plan.skipped.append(f"the emulator's budget covers {len(kept)} of {every}")
    # Such a compiler has no unoptimised build.
    plan.cases = [
        dataclasses.replace(case, is_optimised=True) for case in plan.cases if traits[case] in kept
    ]
    plan.keep_rungs(lambda case: traits[case] in kept)
