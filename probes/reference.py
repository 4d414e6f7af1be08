"""The right answer for a case, and how much rounding could move it."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.probes.evaluation import Arrays, Cost, inputs_from, outputs_of, widened
from gputool.probes.values import Case, make_inputs
from gputool.spec.dtypes import type_of
from gputool.spec.errors import UsageError
from gputool.spec.functions import PythonFunction

# Larger than one rounding, so that a threshold within rounding of an input is soon crossed.
NUDGE_ROUNDINGS = 4
# A nudge of one float64 rounding would drown in the reference's own error.
SMALLEST_NUDGE = 2.0**-40
# Runs a task of `evaluation` on a user's function and further arguments.
Call = Callable[..., tuple[Arrays, Cost]]


class Expectation:
    """A case's inputs and the reference's outputs. All outputs here are flat."""

    def __init__(self, case: Case, call: Call, turn: AbstractContextManager[object]) -> None:
        self.case, self._call, self._turn = case, call, turn
        problem = case.problem
        scalars = {name: value.item() for name, value in problem.scalars(case.scalars).items()}
        self._keywords = {**problem.options, **scalars}
        self._spreads: dict[float, _Spread] = {}
        self.inputs = make_inputs(case)
        if generator := problem.spec.inputs:
            keywords = {**problem.names, "rng": case.random("inputs"), "case": case.pattern}
            self.inputs, _ = call(inputs_from, generator, keywords, self.inputs)
        arrays = (array for array in problem.arrays if array.role != "out")
        self.views = {array.name: array.view(self.inputs[array.name]) for array in arrays}
        self.want, self.cost = self.evaluate(problem.spec.reference, self.views)

    def evaluate(
        self, function: PythonFunction, arrays: Arrays, fully: bool = True
    ) -> tuple[Arrays, Cost]:
        problem = self.case.problem
        outputs = [array for array in problem.arrays if array.role != "in"]
        wanted = (outputs, problem.aliases, str(problem))
        with self._turn:
            return self._call(outputs_of, function, self._keywords, arrays, fully, *wanted)

    @functools.cached_property
    def largest_input(self) -> float:
        floats = [array for array in self.inputs.values() if type_of(array).is_float]
        return max(map(largest_finite, floats), default=0.0)

    @functools.cached_property
    def own_error(self) -> dict[str, float]:
        """The largest error of the reference itself when it computes in float32."""
        if all(row.computed_in is row.widened for row in map(type_of, self.inputs.values())):
            return dict.fromkeys(self.want, 0.0)
        try:
            results, _ = self.evaluate(self.case.problem.spec.reference, self.views, fully=False)
        except UsageError:
            # It was promised float64, and may insist.
            return dict.fromkeys(self.want, 0.0)
        with np.errstate(invalid="ignore"):
            return {
                name: largest_finite(np.subtract(results[name], want, dtype=np.float64))
                for name, want in self.want.items()
            }

    @functools.cached_property
    def _declared_scale(self) -> Arrays | None:
        function = self.case.problem.spec.error_scale
        return self.evaluate(function, self.views)[0] if function else None

    def sensitivity(self, name: str, roundoff: float, rounds: int) -> NDArray[Any]:
        """The RMS change of an output for a unit relative change of the inputs."""
        with self._turn:
            if self._declared_scale is not None:
                return self._declared_scale[name]
            nudge = max(NUDGE_ROUNDINGS * roundoff, SMALLEST_NUDGE)
            if nudge not in self._spreads:
                self._spreads[nudge] = _Spread(self.case, nudge)
            return self._spreads[nudge].after(rounds, self)[name]


class _Spread:
    """Runs the reference on nudged inputs, no more often than it is asked to."""

    def __init__(self, case: Case, nudge: float) -> None:
        self._nudge = nudge
        self._rng = case.random("nudges")
        self._rounds = 0
        self._norms: Arrays = {}
        self._largest: Arrays = {}

    def after(self, rounds: int, expectation: Expectation) -> Arrays:
        while self._rounds < rounds:
            self._rounds += 1
            with np.errstate(all="ignore"):
                self._add_round(expectation)
        return self._largest

    def _add_round(self, expectation: Expectation) -> None:
        problem = expectation.case.problem
        arrays = {name: widened(array) for name, array in expectation.views.items()}
        for argument in problem.array_arguments:
            array = arrays.get(argument.name)
            if array is not None and type_of(array).is_float:
                array += array * (self._nudge * self._rng.standard_normal(array.shape, np.float32))
                if domain := problem.domain(argument):
                    np.clip(array, *domain, out=array)
        for name, result in expectation.evaluate(problem.spec.reference, arrays)[0].items():
            change = np.subtract(result, expectation.want[name], dtype=np.float64) / self._nudge
            change[~np.isfinite(change)] = 0
            # Squares would underflow for float64 results below 1e-154.
            norm = self._norms[name] = np.hypot(self._norms.get(name, 0), change)
            # Never falls, so a verdict does not depend on which kernel asked first.
            if self._rounds > 1 and self._rounds & (self._rounds - 1) == 0:
                estimate = norm / np.sqrt(self._rounds)
                self._largest[name] = np.maximum(self._largest.get(name, 0), estimate)


def largest_finite(array: NDArray[Any]) -> float:
    finite = np.isfinite(array)
    return max(
        float(array.max(where=finite, initial=0)), -float(array.min(where=finite, initial=0))
    )
