"""Takes one configuration through all the cases that it is due."""

import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from gputool.devices.machine import available_memory
from gputool.devices.protocol import KernelFault, MachineFault, SignatureMismatch, Unsupported
from gputool.devices.worker import Worker
from gputool.probes import checking
from gputool.probes.checking import FATAL_KINDS, Outcome, Symptom
from gputool.probes.cost import forecast
from gputool.probes.evaluation import Cost
from gputool.probes.oracle import Oracle, OutOfReach
from gputool.probes.shapes import SMALL_WORK, Shapes
from gputool.probes.values import NON_FINITE, PATTERNS, Case, unbounded_inputs
from gputool.spec.errors import UsageError
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem

# Further identical runs of a case that has several work-groups, if it is this quick.
REPEATS = 3
REPEAT_BELOW_MS = 100.0
# Enough to see what the failures have in common.
MAX_FAILURES = 40
MAX_FATAL_FAILURES = 3
# A rung that is forecast to take longer is skipped, and a reference that does is stopped.
RUNG_LIMIT_S = 20.0
THOROUGH_RUNG_LIMIT_S = 600.0


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    thorough: bool = False
    strict: bool = False
    timeout: float | None = None
    # Each of these narrows the cases to the ones that a user asked for.
    case: str | None = None
    scalars: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    problem: Problem
    configuration: Configuration
    # exact   the problem's own sizes, and no others
    # brief   some of the small sizes
    # quick   those, and the problem's own if they are cheap
    # light   every small size, long sizes, and the problem's own if they are cheap
    # full    all of these at any cost, and one size past 2**24 elements
    reach: str = "full"


@dataclass
class Examination:
    job: Job
    outcomes: list[Outcome] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # Set where the device lacks what the kernel needs, or the machine failed under it.
    obstacle: KernelFault | None = None
    seconds: float = 0.0
    sanitizer: str | None = None

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.failed]


class Examiner:
    def __init__(self, worker: Worker, oracle: Oracle, job: Job, settings: Settings) -> None:
        self._oracle = oracle
        self._rung_limit_s = THOROUGH_RUNG_LIMIT_S if settings.thorough else RUNG_LIMIT_S
        self._worker = worker
        self._job = job
        self._settings = settings
        self._shapes = Shapes(job.problem, job.configuration, worker.device.facts, settings.seed)
        self._result = Examination(job)
        self._turn = itertools.count()
        self._cost = Cost()

    def examine(self, stop_at_first: bool = False) -> Examination:
        start = time.monotonic()
        for outcome in self._outcomes():
            self._result.outcomes.append(outcome)
            if outcome.failed and (stop_at_first or self._seen_enough()):
                break
        self._result.seconds = time.monotonic() - start
        return self._result

    def _seen_enough(self) -> bool:
        kinds = [outcome.symptom.kind for outcome in self._result.failures if outcome.symptom]
        fatal = sum(kind in FATAL_KINDS for kind in kinds)
        allowed = MAX_FATAL_FAILURES if self._job.reach == "full" else 1
        return (
            kinds[-1] in ("hang", "build_failure") or fatal >= allowed or len(kinds) >= MAX_FAILURES
        )

    def run(self, case: Case, limit_s: float = 0.0) -> Outcome | None:
        """None if the case cannot be run here, with the reason noted."""
        configuration, device, settings = (
            self._job.configuration,
            self._worker.device,
            self._settings,
        )
        if self._result.obstacle:
            return None
        chosen = case.problem == self._job.problem
        limit_s = settings.timeout or max(limit_s, checking.time_limit(case.problem, None, chosen))
        try:
            plan = checking.plan_for(case, configuration, device)
        except Unsupported as obstacle:
            self._result.obstacle = obstacle
            return None
        except (UsageError, KernelFault) as obstacle:
            return self._skip(case.problem, str(obstacle))
        if reason := checking.host_obstacle(case.problem, device):
            return self._skip(case.problem, reason)
        try:
            expectation = self._oracle.expect(case, None if chosen else self._rung_limit_s)
            tolerance = configuration.variant.tolerance
            self._cost = expectation.cost
            symptom, milliseconds = checking.run_checked(
                self._worker, plan, expectation, tolerance, limit_s, settings.strict
            )
        except (OutOfReach, MemoryError) as error:
            return self._skip(case.problem, str(error) or "memory ran out")
        except (Unsupported, MachineFault) as obstacle:
            self._result.obstacle = obstacle
            return None
        except SignatureMismatch as mismatch:
            raise UsageError(f"{configuration.variant.where}{mismatch}") from None
        except KernelFault as fault:
            if fault.status == "invalid":
                return self._skip(None, fault.message)
            return Outcome(case, configuration, checking.symptom_of(fault))
        return Outcome(case, configuration, symptom, milliseconds)

    def _skip(self, problem: Problem | None, reason: str) -> Outcome | None:
        reason = reason.rstrip(".")
        if not any(earlier.endswith(reason) for earlier in self._result.skipped):
            sizes = " ".join(f"{n}={v}" for n, v in problem.stated.items()) if problem else ""
            self._result.skipped.append(f"{sizes}: {reason}" if sizes else reason)
        return None

    def _cases(
        self, problem: Problem, names: Iterable[str], crossed: bool = False
    ) -> Iterator[Case]:
        """Each pattern with every choice of scalars if `crossed`, else with the next in turn."""
        settings = self._settings
        choices = [{**choice, **settings.scalars} for choice in problem.scalar_choices()]
        choices = list({tuple(choice.items()): choice for choice in choices}.values())
        for name in [settings.case] if settings.case else names:
            for scalars in choices if crossed else [choices[next(self._turn) % len(choices)]]:
                yield Case(problem, name, scalars, settings.seed)

    def _patterns(self) -> list[str]:
        names = [name for name in PATTERNS if name not in NON_FINITE]
        arrays = unbounded_inputs(self._job.problem)
        if self._job.configuration.variant.finite_only:
            return names
        for special in NON_FINITE if self._settings.thorough else ("nan", "inf"):
            names += [f"{special}:{array}" for array in arrays] if len(arrays) > 1 else [special]
        return names

    def _outcomes(self) -> Iterator[Outcome]:
        job, shapes, thorough = self._job, self._shapes, self._settings.thorough
        if job.reach == "exact":
            crossed = job.problem.work <= 16 * SMALL_WORK or self._settings.case is not None
            yield from self._each(self._cases(job.problem, self._patterns(), crossed), repeat=True)
            return
        is_short = job.reach in ("brief", "quick")
        for problem in shapes.small(thorough)[:: 4 if is_short else 1]:
            yield from self._each(self._cases(problem, ["normal"]))
        for problem in shapes.past_a_tile(SMALL_WORK // 4):
            yield from self._each(self._cases(problem, self._patterns(), crossed=not is_short))
        for problem in [] if is_short else shapes.smallest() + shapes.roomy():
            yield from self._each(self._cases(problem, self._patterns()))
        for problem in shapes.past_a_tile() + shapes.past_a_tile(aligned=True):
            yield from self._each(self._cases(problem, ["normal", "fenced"]), repeat=True)
        for problem in shapes.roomy() if job.reach == "quick" else []:
            yield from self._each(self._cases(problem, ["normal"]), repeat=True)
        is_cheap = job.problem.elements <= 2**21 and (
            job.reach == "quick" or (job.reach == "light" and job.problem.work <= 16 * SMALL_WORK)
        )
        if job.reach == "full" or is_cheap or not self._result.outcomes:
            yield from self._each(self._cases(job.problem, ["normal"]), repeat=True)
        if is_short or self._result.failures:
            return
        ladders: list[tuple[tuple[str, ...], int]] = [((name,), 2**16) for name in shapes.free]
        if job.reach == "full":
            ladders += [
                (axes, 2**24) for axes in shapes.axes_of_arrays()[: None if thorough else 1]
            ]
        if job.reach == "full" and thorough:
            ladders += [((name,), 2**24) for name in shapes.free]
            ladders += [(axes, 2**31) for axes in shapes.axes_of_arrays()[:1]]
        for axes, elements in dict.fromkeys(ladders):
            yield from self._climb(axes, elements)
            if self._result.failures:
                return

    def _each(self, cases: Iterable[Case], repeat: bool = False) -> Iterator[Outcome]:
        for case in cases:
            if (outcome := self.run(case)) is None:
                continue
            quick = outcome.milliseconds < REPEAT_BELOW_MS and case.problem.elements <= 2**20
            for _ in range(REPEATS if repeat and quick and not outcome.failed else 0):
                again = self.run(case)
                if again and again.failed and again.symptom:
                    message = f"an identical run was right, but then {again.symptom.message}"
                    outcome = dataclasses.replace(again, symptom=Symptom("race", message))
                    break
            yield outcome

    def _climb(self, axes: tuple[str, ...], elements: int) -> Iterator[Outcome]:
        """Runs a ladder for as long as the rungs so far say that the next is affordable."""
        try:
            rungs = list(self._shapes.ladder(axes, elements))
            # An array can grow with the square of a size. Then it is long before the size is.
            last = next((p for p in rungs if p.elements > max(elements, 2**24)), rungs[-1])
            rungs = [
                p for p in rungs[: rungs.index(last) + 1] if p.elements <= 2 * max(elements, 2**24)
            ]
        except UsageError as error:
            self._skip(None, str(error))
            return
        references: list[Cost] = []
        launches: list[Cost] = []
        for problem in rungs:
            reference, launch = forecast(references), forecast(launches)
            if (
                reference.seconds + launch.seconds > self._rung_limit_s
                or reference.peak_bytes > available_memory() / 3
            ):
                self._skip(
                    rungs[-1], "it would take too much time or memory, to judge by smaller sizes"
                )
                return
            names = ["normal"]
            if problem is rungs[-1] and len(axes) == 1:
                names.append("sparse")
            for case in self._cases(problem, names):
                if (outcome := self.run(case, 10 * launch.seconds)) is None:
                    return
                yield outcome
                if outcome.failed:
                    return
                references.append(self._cost)
                launches.append(Cost(outcome.milliseconds / 1e3))
