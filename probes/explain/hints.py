"""Finds what a failure depends on, by changing one thing and running it again."""

import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gputool.devices.status import Status
from gputool.probes.explain.grouping import Run
from gputool.probes.explain.value_causes import WRONG_NUMBERS, Experiment, ValueCauses
from gputool.probes.outcome import Outcome
from gputool.probes.plan.patterns import PATTERNS
from gputool.probes.plan.sizes import SizeChooser
from gputool.probes.plan.values import Case
from gputool.probes.reference.oracle import Oracle
from gputool.spec.model import Configuration

COUNTER_LIMITS = {2**15: "16-bit", 2**16: "16-bit", 2**24: "24-bit or float", 2**31: "32-bit"}
# A vector has at most this many elements.
WIDEST_VECTOR = 16


def size_limit(failed: Sequence[Case], built: Sequence[Case]) -> str:
    """For a configuration that only some sizes build."""
    if not (failed and built):
        return ""
    for name in failed[0].problem.sizes:
        most = max(case.problem.sizes[name] for case in built)
        if all(case.problem.sizes[name] > most for case in failed):
            return (
                f"It builds at {name}={most}, the largest other that was tried. "
                f"If the kernel is not meant for more, give {name} a `max`."
            )
    return ""


class Investigation:
    def __init__(
        self,
        failure: Run,
        runs: Sequence[Run],
        shapes: SizeChooser,
        experiment: Experiment,
        oracle: Oracle,
        seconds: float,
    ) -> None:
        """`runs` are all that were made."""
        self._failure, self._case, self._job = failure.outcome, failure.case, failure.job
        self._shapes, self._experiment = shapes, experiment
        self._deadline = time.monotonic() + seconds
        self._larger = shapes.roomy() or shapes.past_a_tile()
        self._causes = ValueCauses(failure, runs, self._larger, self._run_in_time, oracle)

    def hint(self, sound: Sequence[Configuration]) -> str:
        """Each sentence is a change that made it pass. `sound` configurations passed every case."""
        # One run that passes says nothing about a fault that comes and goes.
        if self._failure.status in (Status.RACE, Status.BAD_ACCESS, Status.HUNG, Status.STALLED):
            return ""
        # Any change can cure an error that is near its bound, and would mislead.
        if advice := self._causes.narrow_arithmetic():
            return advice
        values = next(self._values(), "")
        # Other sizes bring other values, so they say nothing of a fault that needs rare ones.
        is_any_value = not (values or self._case.problem.given) and self._fails_on_other_draws()
        sizes = next(self._sizes(), "") if is_any_value else ""
        found = (values, sizes, next(self._choices(), ""), next(self._parameters(sound), ""))
        return " ".join(filter(None, found))

    def _run_in_time(self, configuration: Configuration, case: Case) -> Outcome | None:
        return self._experiment(configuration, case) if time.monotonic() <= self._deadline else None

    def _passes(self, configuration: Configuration | None = None, **changes: object) -> bool | None:
        """None if it could not be tried, or only turned the failure into a warning."""
        case = dataclasses.replace(self._case, **changes)  # type: ignore[arg-type]
        outcome = self._run_in_time(configuration or self._job.configuration, case)
        return outcome.status.is_right if outcome and not outcome.status.is_mild else None

    def _cures(self, configuration: Configuration | None = None, **changes: Any) -> bool:
        """A shrunk case has so few elements that any change can make it pass by luck."""
        if not self._passes(configuration, **changes):
            return False
        problem = changes.get("problem", self._case.problem)
        larger = [] if problem.given else self._larger
        outcomes = (
            self._passes(configuration, **changes | {"problem": problem.resized(run.sizes)})
            for run in larger
        )
        return False not in outcomes

    def _fails_on_other_draws(self) -> bool:
        return all(self._passes(seed=abs(self._case.seed) + draw) is False for draw in (1, 2))

    def _passes_at(self, **extents: int) -> bool | None:
        problem = self._shapes.nearest({**self._case.problem.sizes, **extents})
        is_as_asked = problem.sizes == {**self._case.problem.sizes, **extents}
        return self._passes(problem=problem) if is_as_asked else None

    def _values(self) -> Iterator[str]:
        pattern, seed = PATTERNS[self._case.pattern], self._case.seed
        # With few elements, one draw of ordinary values can pass by luck.
        if (
            self._case.pattern != "normal"
            and not pattern.is_extreme
            and all(self._passes(name="normal", seed=seed + draw) for draw in range(3))
        ):
            yield self._causes.hint()

    def _sizes(self) -> Iterator[str]:
        sizes, elements = self._case.problem.sizes, self._case.problem.elements
        for name, extent in sizes.items():
            if extent == 0 and self._passes_at(**{name: 1}):
                yield f"It passes at {name}=1: look at what is left undone when {name} is 0."
            for limit, counter in COUNTER_LIMITS.items():
                below = limit * extent // elements
                if limit < elements < 1.01 * limit and below and self._passes_at(**{name: below}):
                    yield f"It passes up to {limit:,} elements: look for a {counter} index."
        yield from self._divisors()
        if len(free := self._shapes.free) > 1 and len({sizes[name] for name in free}) > 1:
            side, ranked = max(sizes[name] for name in free), sorted(free, key=sizes.__getitem__)
            # It must be their equality that cures it, and not their growth.
            unequal = {name: side + rank for rank, name in enumerate(ranked)}
            if self._passes_at(**unequal) is False and all(
                self._passes_at(**dict.fromkeys(free, side + more)) for more in (0, 1, 2)
            ):
                yield f"It passes where {' = '.join(free)}: look for one used in place of another."

    def _divisors(self) -> Iterator[str]:
        """The smallest that cures it says the most."""
        sizes, parameters = self._case.problem.sizes, self._job.configuration.parameters

        def cures(name: str, extents: Iterable[int], but_not: int) -> bool:
            passes = all(self._passes_at(**{name: extent}) for extent in extents)
            return passes and self._passes_at(**{name: but_not}) is False

        for tile, (name, extent) in itertools.product(self._shapes.tiles, sizes.items()):
            whole = -(-extent // tile) * tile
            if whole != extent and cures(name, range(whole, whole + 3 * tile, tile), extent + tile):
                parameter = next((key for key, value in parameters.items() if value == tile), None)
                is_vector = tile <= WIDEST_VECTOR and not parameter
                suspect = "a vector's alignment or tail" if is_vector else "the last partial block"
                yield f"It passes where {parameter or tile} divides {name}: look at {suspect}."
        for name, extent in sizes.items():
            power = 2 ** extent.bit_length()
            if extent.bit_count() > 1 and cures(name, (power, 2 * power, 4 * power), 3 * power):
                yield f"It passes where {name} is a power of two: look at a loop that halves."

    def _choices(self) -> Iterator[str]:
        problem, scalars = self._case.problem, self._case.scalars
        for name, chosen in problem.options.items():
            for value in (choice for choice in problem.spec.options[name] if choice != chosen):
                other = dataclasses.replace(problem, options={**problem.options, name: value})
                if self._cures(problem=other):
                    overwritten = ", ".join(
                        set(problem.aliases.values()) - {*other.aliases.values()}
                    )
                    cause = f": in place, look for a read of {overwritten} after a write over it"
                    yield f"It passes with {name}={value}{cause if overwritten else ''}."
        for name, scalar in scalars.items():
            listed = dict.fromkeys(
                choice[name] for choice in problem.scalar_choices() if name in choice
            )
            for number in (choice for choice in listed if choice != scalar):
                if self._cures(scalars={**scalars, name: number}):
                    yield f"It passes with {name}={number}."

    def _parameters(self, sound: Sequence[Configuration]) -> Iterator[str]:
        if not self._case.problem.spec.has_independent_reference:
            # The default's values pass whether or not they are the right ones.
            sound = [] if self._failure.status in WRONG_NUMBERS else sound
        configuration = self._job.configuration
        for name, value in configuration.parameters.items():
            others = (
                configuration.parameters[name]
                for configuration in sound
                if configuration.parameters[name] != value
            )
            if (other := next(others, None)) is not None and self._cures(
                Configuration(configuration.variant, {**configuration.parameters, name: other})
            ):
                yield f"It passes with {name}={other}."
