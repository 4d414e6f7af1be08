"""The cases that a configuration is due. They are plain data, and no device is needed."""

import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from gputool.messages.errors import UsageError
from gputool.probes.plan.effort import USUAL, Effort
from gputool.probes.plan.patterns import PATTERNS
from gputool.probes.plan.served import Served
from gputool.probes.plan.sizes import SMALL_WORK, SizeChooser
from gputool.probes.plan.values import Case, inputs_that_get
from gputool.spec.model import Configuration, Variant
from gputool.spec.plan import Value
from gputool.spec.problem import Problem

# Those whose values are spread out, so that more elements meet rarer values.
SPREAD_PATTERNS = ("normal", "wide", "large", "tiny", "ties", "extremes")
# The names of the sizes that grow together.
Axes = tuple[str, ...]


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    effort: Effort = USUAL
    strict: bool = False
    timeout: float | None = None
    # Each of these narrows the cases to the ones that a user asked for.
    case: str | None = None
    scalars: Mapping[str, Value] = field(default_factory=dict)
    # Whether each failure is to come with its arrays.
    saves: bool = False
    # The Unix time at which to stop. Another machine's monotonic clock would not agree.
    deadline: float = math.inf

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()


class Sizing(Enum):
    """Which sizes a job gets."""

    # The problem's own, and no others.
    GIVEN = auto()
    # Some of the small ones.
    SOME_SMALL = auto()
    # Those, and the problem's own if they are cheap.
    SOME_SMALL_AND_OWN = auto()
    # Every small one, long ones, and the problem's own if they are cheap.
    SMALL_AND_LONG = auto()
    # All of these at any cost, and one past 2**24 elements.
    ALL = auto()

    @property
    def has_ladders(self) -> bool:
        return self in (Sizing.SMALL_AND_LONG, Sizing.ALL)


class Part(Enum):
    """Which of a job's cases. Several workers can share one."""

    ALL = auto()
    SMALL = auto()
    # The last ladder takes about as long as all the others.
    LONG = auto()
    LARGEST = auto()


@dataclass(frozen=True)
class Job:
    problem: Problem
    configuration: Configuration
    sizing: Sizing = Sizing.ALL
    # For a configuration of a span, whose sizes it gets besides.
    served: Served | None = None
    # Those at which it has been wrong before.
    suspects: tuple[Problem, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "problem", self.problem.under(self.configuration.parameters))

    @property
    def variant(self) -> Variant:
        return self.problem.spec.variants[self.configuration.variant]

    def shapes(self, device: Mapping[str, Any], seed: int) -> SizeChooser:
        return SizeChooser(self.problem, self.configuration, device, seed)


class Ladder(NamedTuple):
    """Ever larger cases, each run only if all before it passed and it looks affordable."""

    cases: list[Case]
    # Where accesses are observed, the limit on a rung.
    most_steps: int


@dataclass
class CasePlan:
    cases: list[Case] = field(default_factory=list)
    # Those with several work-groups, which are run again to show a race.
    repeated: set[Case] = field(default_factory=set)
    # For when none of `cases` could be run.
    last_resort: list[Case] = field(default_factory=list)
    ladders: list[Ladder] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # For a sanitizer: each kind of values, which it gets where no real device has had them.
    other_values: list[Case] = field(default_factory=list)
    # Where accesses are observed, the one whose traffic is reported.
    counted: Case | None = None
    # There, those that run however many steps the others have taken.
    essential: set[Case] = field(default_factory=set)
    # There, small cases again in other orders and at other addresses, if all else has passed.
    twisted: list[Case] = field(default_factory=list)
    # Whether the largest sizes that the kernel declares are looked at.
    checks_limits: bool = True

    @property
    def rungs(self) -> list[Case]:
        return [case for ladder in self.ladders for case in ladder.cases]

    def keep_rungs(self, is_kept: Callable[[Case], bool]) -> None:
        self.ladders = [
            ladder._replace(cases=list(filter(is_kept, ladder.cases))) for ladder in self.ladders
        ]

    @property
    def size(self) -> int:
        return len(self.cases) + len(self.twisted) + len(self.rungs)

    def only(self, part: Part) -> "CasePlan":
        if part in (Part.LONG, Part.LARGEST):
            ladders = self.ladders[:-1] if part is Part.LONG else self.ladders[-1:]
            return CasePlan(ladders=ladders, checks_limits=False)
        return dataclasses.replace(self, ladders=[]) if part is Part.SMALL else self


def plan_cases(job: Job, device: Mapping[str, Any], settings: Settings) -> CasePlan:
    plan, deal, job_problem = CasePlan(), _Dealer(settings), job.problem
    shapes, patterns = job.shapes(device, settings.seed), _patterns(job)

    def add(cases: list[Case], repeat: bool = False) -> None:
        plan.cases += cases
        plan.repeated.update(cases if repeat else ())

    if job.sizing is Sizing.GIVEN:
        crossed = job_problem.work <= 16 * SMALL_WORK or settings.case is not None
        add(deal([job_problem], patterns, crossed), repeat=True)
        return plan
    is_short = job.sizing in (Sizing.SOME_SMALL, Sizing.SOME_SMALL_AND_OWN)
    leads = job.sizing is Sizing.ALL
    # The first few find most faults, so that a wrong kernel fails early.
    small = shapes.small(settings.effort, leads)[:: 4 if is_short else 1]
    several_groups = shapes.past_a_tile() + shapes.past_a_tile(aligned=True)
    add(deal(small[:1], ["normal"]))
    add(deal(several_groups, ["normal", "fenced"]), repeat=True)
    # A parameter seldom changes how values are handled, so only one job meets them in every way.
    add(deal(shapes.past_a_tile(SMALL_WORK // 4), patterns, crossed=leads))
    add(deal(small[1:], ["normal"]))
    if leads:
        spread = [name for name in patterns if name in SPREAD_PATTERNS]
        add(deal(shapes.smallest(), patterns))
        add(deal(shapes.roomy(), patterns if settings.effort.every_job_leads else spread))
    elif job.sizing is not Sizing.SOME_SMALL:
        add(deal(shapes.roomy(), ["normal"]), repeat=is_short)
    is_cheap = job_problem.elements <= 2**21 and (
        job.sizing is Sizing.SOME_SMALL_AND_OWN
        or (job.sizing is Sizing.SMALL_AND_LONG and job_problem.work <= 16 * SMALL_WORK)
    )
    if job.sizing is Sizing.ALL or is_cheap:
        add(deal([job_problem], ["normal"]), repeat=True)
    else:
        plan.last_resort = _Dealer(settings)([job_problem], ["normal"])
    add(deal(filter(shapes.is_valid, job.suspects), ["normal"]))
    if job.served:
        problems, skipped = job.served.problems(shapes, settings.seed)
        add(deal(problems, ["normal"]))
        plan.skipped += skipped
    plan.cases = list(dict.fromkeys(plan.cases))
    if is_short:
        return plan
    for axes, elements in _ladder_goals(job, shapes, settings.effort):
        try:
            *lower, top = _rungs(shapes, axes, elements)
        except UsageError as error:
            plan.skipped.append(str(error).rstrip("."))
            continue
        # Along one axis, the top also shows elements that a long sum drops.
        at_top = ["normal", "sparse"] if len(axes) == 1 else ["normal"]
        most_steps = settings.effort.minor_rung_steps
        if leads:
            most_steps = _leading_steps(shapes, axes, elements, top, settings.effort)
        plan.ladders.append(Ladder(deal(lower, ["normal"]) + deal([top], at_top), most_steps))
    return plan


def _leading_steps(
    shapes: SizeChooser, axes: Axes, elements: int, top: Problem, effort: Effort
) -> int:
    """Counters have 16 or 24 bits in one configuration as in another, so the leader pays."""
    first = axes[0]
    if len(axes) == 1 and shapes.meets_grid_cap(first, top.sizes[first]):
        # Only there does a block go round its loop a second time.
        return effort.capped_rung_steps
    # A long loop has thresholds of its own, which a wide grid seldom has.
    is_minor = elements == 2**20 and shapes.widens_grid(first)
    return effort.minor_rung_steps if is_minor else effort.rung_steps


def plan_sanitized_cases(job: Job, device: Mapping[str, Any], settings: Settings) -> CasePlan:
    plan, problems, effort = CasePlan(), [job.problem], settings.effort
    if job.sizing is not Sizing.GIVEN:
        shapes, work = job.shapes(device, settings.seed), effort.sanitized_work
        problems = shapes.smallest() + shapes.past_a_tile(work) + shapes.along_each_size(work)
        problems[2:2] = shapes.past_a_tile(work, aligned=True)
        problems = list(dict.fromkeys(problems))[: effort.sanitized_cases]
        problems.sort(key=lambda problem: problem.work)
    small = []
    for problem in problems:
        if problem.work <= effort.most_sanitized_work:
            small.append(problem)
        else:
            plan.skipped.append(f"{problem} is too large for a sanitizer")
    deal = _Dealer(settings, backwards=True)
    plan.cases = deal(small, ["normal"])
    if small and not settings.case:
        plan.other_values = deal([small[len(small) // 2]], _patterns(job)[1:])
    return plan


class _Dealer:
    """Makes cases, with the choices of scalars taking turns among them."""

    def __init__(self, settings: Settings, backwards: bool = False) -> None:
        self._settings = settings
        self._turn = itertools.count(-1, -1) if backwards else itertools.count()

    def __call__(
        self, problems: Iterable[Problem], names: list[str], crossed: bool = False
    ) -> list[Case]:
        """If `crossed`, each pattern gets every choice of scalars."""
        settings, cases = self._settings, []
        for problem in problems:
            choices = [{**choice, **settings.scalars} for choice in problem.scalar_choices()]
            choices = list({tuple(choice.items()): choice for choice in choices}.values())
            for name in [settings.case] if settings.case else names:
                dealt = choices if crossed else [choices[next(self._turn) % len(choices)]]
                cases += [Case(problem, name, scalars, settings.seed) for scalars in dealt]
        return cases


def _patterns(job: Job) -> list[str]:
    names = []
    for name, pattern in PATTERNS.items():
        arrays = inputs_that_get(name, job.problem)
        if (arrays or name == "normal") and (pattern.is_finite or not job.variant.finite_only):
            apart = pattern.one_at_a_time and len(arrays) > 1
            names += [f"{name}:{array}" for array in arrays] if apart else [name]
    return names


def _ladder_goals(job: Job, shapes: SizeChooser, effort: Effort) -> list[tuple[Axes, int]]:
    """The sizes that grow in each ladder, and the number of elements that it ends past."""
    each_size: list[Axes] = [(name,) for name in shapes.free]
    goals = [(axes, 2**16) for axes in each_size]
    if job.sizing is Sizing.ALL:
        each_array = shapes.axes_of_arrays()
        if len(each_size) in (2, 3):
            goals += [(axes, 2**20) for axes in each_size]
        goals += [(axes, 2**24) for axes in each_array[:1]]
        if effort.has_longest_ladders:
            goals += [(axes, 2**24) for axes in (*each_array, *each_size)]
            goals += [(axes, 2**31) for axes in each_array[:1]]
    return list(dict.fromkeys(goals))


def _rungs(shapes: SizeChooser, axes: Axes, elements: int) -> list[Problem]:
    ladder, enough, rungs = list(shapes.ladder(axes, elements)), max(elements, 2**24), []
    for problem in ladder:
        if problem.elements <= 2 * enough:
            rungs.append(problem)
        # An array can grow with the square of a size. Then it is long before the size is.
        if problem.elements > enough:
            break
    if not rungs:
        raise UsageError(f"{ladder[0]} is the smallest long size, and is too large")
    return rungs
