"""Tells apart the causes of a failure that depends on the values, or on precision."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.status import Status
from gputool.messages.errors import UsageError
from gputool.probes.explain.grouping import Run
from gputool.probes.judge.symptoms import judge_outputs
from gputool.probes.outcome import Outcome
from gputool.probes.plan.patterns import PATTERNS
from gputool.probes.plan.values import Case, inputs_that_get
from gputool.probes.reference.expectation import largest_finite
from gputool.probes.reference.nudging import float_fields
from gputool.probes.reference.oracle import Oracle
from gputool.spec.dtypes import fields_of, has_floats, rows_of, type_of
from gputool.spec.model import Configuration
from gputool.spec.plan import Arrays
from gputool.spec.problem import Given, Problem

# Runs a case with a configuration. None if it cannot be run.
Experiment = Callable[[Configuration, Case], Outcome | None]
WRONG_NUMBERS = (Status.WRONG_VALUE, Status.NAN)
# An expected value below this share of the largest may be 0 from a mere approximation.
NEGLIGIBLE_SHARE = 1e-3
# A finite stand-in for NaN or an infinity is this many times the largest other value.
OUTLIER_FACTOR = 2
_FINITE_ONLY = "If the kernel never meets them, say so with `finite_only: true`."


class ValueCauses:
    def __init__(
        self,
        failure: Run,
        runs: Sequence[Run],
        larger: Sequence[Problem],
        experiment: Experiment,
        oracle: Oracle,
    ) -> None:
        """`runs` are all that were made. A `larger` problem has too many elements for luck."""
        self._failure, self._case = failure, failure.case
        self._experiment, self._oracle = experiment, oracle
        self._failures = [
            run
            for run in runs
            if run.job.variant is failure.job.variant and run.outcome.status.is_failure
        ]
        problem = self._case.problem
        if larger and not problem.given:
            problem = problem.resized(larger[0].sizes)
        self._larger = dataclasses.replace(self._case, problem=problem)
        self._types = {row.name for array in problem.arrays for row in rows_of(array.dtype)}

    def narrow_arithmetic(self) -> str:
        """The advice to declare a 16-bit accumulator, if the results are right with one."""
        status, tolerance = self._failure.outcome.status, self._failure.job.variant.tolerance
        # A language may have given this advice already.
        is_advised = "accumulator:" in self._failure.outcome.message
        if status.kind not in ("wrong_value", "precision") or tolerance.accumulator or is_advised:
            return ""
        if not self._case.problem.spec.has_independent_reference:
            return ""
        # The shrunk case alone may be near its bound by luck.
        names = (self._case.name, "normal")
        alike = [run for run in self._failures if run.outcome.status is status]
        runs = [self._failure, *_largest_of_each([run for run in alike if run.case.name in names])]
        for name in sorted(self._types & {"float16", "bfloat16"}, reverse=True):
            declared = "real" if name == self._case.problem.dtype else name
            if all(self._is_right_with(run, declared) for run in runs):
                return (
                    f"It is within the bound for arithmetic in {name}. Compute in float32, or "
                    f"allow that with `tolerance: {{accumulator: {declared}}}`."
                )
        return ""

    def _is_right_with(self, run: Run, accumulator: str) -> bool:
        tolerance = run.job.variant.tolerance.model_copy(update={"accumulator": accumulator})
        with contextlib.suppress(UsageError):
            expectation = self._oracle.expect(run.case)
            if expectation.want and (outputs := self._outputs(run)):
                status, _ = judge_outputs(outputs, expectation, tolerance, False, False)
                return status is Status.RIGHT
        return False

    def hint(self) -> str:
        """For a failure that ordinary values cure."""
        pattern, array = PATTERNS[self._case.pattern], self._case.name.partition(":")[2]
        holder = f"here {array} has" if array else "these inputs have"
        finding = f"It passes on ordinary values, and {holder} {pattern.holds}"
        if (
            not self._case.problem.spec.has_independent_reference
            and self._failure.outcome.status in WRONG_NUMBERS
            and self._case.pattern != "fenced"
        ):
            # These causes take the expected values to be the right ones.
            return f"{finding}."
        # A reference may refuse an experiment's inputs, or be out of reach.
        with contextlib.suppress(UsageError):
            if not pattern.is_finite and self._failure.outcome.status in WRONG_NUMBERS:
                return finding + self._of_special_values()
            if guess := self._guess():
                return f"{finding}: look for {guess}."
        return f"{finding}."

    def _guess(self) -> str:
        name, status = self._case.pattern, self._failure.outcome.status
        pattern = PATTERNS[name]
        if name == "fenced":
            return pattern.suggests
        if status is Status.NEVER_WRITTEN:
            return "a branch that skips the write"
        if status.kind in ("crash", "out_of_bounds", "input_changed"):
            return "an index that is computed from the values"
        if (blames_integers := self._blames_integers()) is None:
            return ""
        if name == "negative":
            return self._of_negative_values(blames_integers)
        if blames_integers:
            return pattern.suggests_of_integers or pattern.suggests
        if name in ("wide", "large"):
            return self._of_large_floats()
        if name == "tiny" and "float16" in self._types:
            return f"a float16 intermediate that underflows, or {pattern.suggests}"
        return pattern.suggests

    def _blames_integers(self) -> bool | None:
        """Whether it is the integer inputs whose values matter. None if that cannot be told."""
        inputs = self._inputs(self._larger)
        names = inputs_that_get(self._case.pattern, self._case.problem)
        integers = [name for name in names if not has_floats(inputs[name].dtype)]
        if len(integers) in (0, len(names)):
            return bool(integers)
        if self._passes(self._larger) is not False:
            return None
        ordinary = self._inputs(dataclasses.replace(self._larger, name="normal"))
        return self._passes(_with_inputs(self._larger, inputs | {k: ordinary[k] for k in integers}))

    def _of_large_floats(self) -> str:
        if not (results := self._results(self._failure)):
            return ""
        if not any(_shows_overflow(got, want) for got, want in results):
            approximation = PATTERNS["wide"].suggests
            is_half = "float16" in self._types
            return f"a float16 overflow, or {approximation}" if is_half else approximation
        if "float16" in self._types:
            return "overflow, in a float16 intermediate (past 65,504) or in exp()"
        return PATTERNS["large"].suggests

    def _of_negative_values(self, blames_integers: bool) -> str:
        """These values are large too, so their sign is blamed only if other large values pass."""
        positive = self._made_positive()
        trials = [self._passes(positive) if positive else None]
        if not blames_integers and self._passes(dataclasses.replace(self._larger, name="normal")):
            trials.append(self._passes(dataclasses.replace(self._larger, name="large")))
        if False in trials:
            return "a sum that overflows" if blames_integers else self._of_large_floats()
        return "" if None in trials else PATTERNS["negative"].suggests

    def _made_positive(self) -> Case | None:
        """The failing case with every value positive, if the inputs' ranges allow that."""
        problem, inputs = self._case.problem, self._inputs(self._case)
        names = inputs_that_get("negative", problem)
        for argument in (item for item in problem.array_arguments if item.name in names):
            low, high = problem.domain(argument) or (-np.inf, np.inf)
            for field in fields_of(inputs[argument.name]).values():
                if low < 0 and (type_of(field).is_float or field.dtype.kind == "i"):
                    if field.size and -float(field.min()) > high:
                        return None
                    field[...] = np.abs(field)
        return None if problem.spec.inputs else _with_inputs(self._case, inputs)

    def _of_special_values(self) -> str:
        """The rest of the hint for NaN or an infinity."""
        if False in self._with_outliers(self._failure):
            return ". A finite outlier in that place fails too: look for an element that is missed."
        guess, results = PATTERNS[self._case.pattern].suggests, self._results(self._failure)
        if self._loses_a_finite_answer(self._failure):
            return f". The right answer is finite all the same: look for {guess}."
        if not any(np.isnan(got[~np.isnan(want)]).any() for got, want in results):
            # The kernel makes no NaN of its own, so it drops the special value.
            is_nan = self._case.pattern == "nan"
            guess = "fmax or a test that drops it" if is_nan else "a clamp or a finite sentinel"
        return f": look for {guess}. {_FINITE_ONLY if self._finite_only_is_safe() else ''}".rstrip()

    def _finite_only_is_safe(self) -> bool:
        """Whether all that it would silence is how NaN and infinity are passed on."""
        silenced = [run for run in self._failures if not PATTERNS[run.case.pattern].is_finite]
        return all(run.outcome.status in WRONG_NUMBERS for run in silenced) and all(
            not self._loses_a_finite_answer(run) and all(self._with_outliers(run))
            for run in _largest_of_each(silenced)
        )

    def _loses_a_finite_answer(self, run: Run) -> bool:
        return any(_is_lost(got, want).any() for got, want in self._results(run))

    def _with_outliers(self, run: Run) -> Iterator[bool | None]:
        """Whether it passes with a high, and a low, finite value in place of each special one."""
        for sign in (1, -1):
            inputs = self._inputs(run.case)
            for field in float_fields(inputs.values()):
                outlier = min(OUTLIER_FACTOR * largest_finite(field) + 1, type_of(field).limits[1])
                field[~np.isfinite(field)] = sign * outlier
            yield self._passes(_with_inputs(run.case, inputs), run.job.configuration)

    def _passes(self, case: Case, configuration: Configuration | None = None) -> bool | None:
        outcome = self._experiment(configuration or self._failure.job.configuration, case)
        return outcome.status.is_right if outcome else None

    def _inputs(self, case: Case) -> Arrays:
        return {name: array.copy() for name, array in self._oracle.expect(case).inputs.items()}

    def _outputs(self, run: Run) -> Arrays:
        """Those of a large run were not kept."""
        if run.outcome.outputs:
            return run.outcome.outputs
        again = self._experiment(run.job.configuration, run.case)
        return again.outputs if again else {}

    def _results(self, run: Run) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """What each float output is, and what it should be. A `check` is taken to want zeros."""
        want = self._oracle.expect(run.case).want
        return [
            (got.astype(np.float64), want.get(name, np.zeros(got.size)))
            for name, got in self._outputs(run).items()
            if type_of(got).is_float
        ]


def _with_inputs(case: Case, inputs: Arrays) -> Case:
    problem = dataclasses.replace(case.problem, given=Given(inputs, files={}, digest=""))
    return dataclasses.replace(case, problem=problem)


def _largest_of_each(runs: Sequence[Run]) -> list[Run]:
    """One run for each kind of values."""
    by_size = sorted(runs, key=lambda run: run.case.problem.work)
    return list({run.case.name: run for run in by_size}.values())


def _is_lost(got: NDArray[Any], want: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(want) & ~np.isfinite(got))


def _shows_overflow(got: NDArray[Any], want: NDArray[Any]) -> bool:
    """An overflow leaves an infinity or NaN, or a 0 if it was divided by."""
    vanished = (got == 0) & (np.abs(want) > NEGLIGIBLE_SHARE * largest_finite(want))
    return bool((_is_lost(got, want) | vanished).any())
