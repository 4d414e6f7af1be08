"""The right answer for a case, and how much rounding could move it."""

import functools
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.probes.cost import measured
from gputool.probes.values import Arrays, Case, make_inputs
from gputool.spec.errors import UsageError
from gputool.spec.sources import PythonFunction

# Larger than one rounding, so that a threshold within rounding of an input is soon crossed.
NUDGE_ROUNDINGS = 4
# A nudge of one float64 rounding would drown in the reference's own error.
SMALLEST_NUDGE = 2.0**-40
CACHED_ELEMENTS = 2**17
# A user's reference need not be thread-safe.
_ONE_AT_A_TIME = threading.RLock()


class Expectation:
    """A case's inputs and the reference's outputs. All outputs here are flat."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.scalars = {
            name: value.item() for name, value in case.problem.scalars(case.scalars).items()
        }
        self.outputs = [array for array in case.problem.arrays if array.role != "in"]
        self._spreads: dict[float, _Spread] = {}
        with _ONE_AT_A_TIME:
            self.inputs = make_inputs(case)
            arrays = (array for array in case.problem.arrays if array.role != "out")
            self._views = {array.name: array.view(self.inputs[array.name]) for array in arrays}
            self.want, self.cost = measured(
                lambda: self.evaluate(case.problem.spec.reference, self.widened())
            )

    def widened(self) -> Arrays:
        """Always copies, because a reference may work in place."""
        return {
            name: array.astype(np.float64 if array.dtype.kind == "f" else array.dtype, order="C")
            for name, array in self._views.items()
        }

    def evaluate(self, function: PythonFunction, arrays: Arrays) -> Arrays:
        with _ONE_AT_A_TIME, np.errstate(all="ignore"):
            returned = function(**{**self.case.problem.options, **self.scalars, **arrays})
        names = [array.name for array in self.outputs]
        if isinstance(returned, dict):
            returned = {self.case.problem.aliases.get(k, k): v for k, v in returned.items()}
        elif len(names) == 1:
            returned = {names[0]: returned}
        if not isinstance(returned, dict) or set(returned) != set(names):
            found = list(returned) if isinstance(returned, dict) else type(returned).__name__
            problem = f"must return a dict with the keys {names}, not {found}"
            raise UsageError(f"{function.where}: {function.name} {problem}.")
        flat = {}
        for array in self.outputs:
            value = returned[array.name]
            try:
                result = np.asarray(value)
            except ValueError:
                result = np.array(None)
            if result.dtype.kind not in "biuf":
                problem = f"returned {str(value)[:40]} for {array.name}. Return real numbers"
                raise UsageError(f"{function.where}: {function.name} {problem}.")
            if np.squeeze(result).shape != tuple(extent for extent in array.shape if extent != 1):
                raise UsageError(
                    f"{function.where}: {function.name} returned shape {list(result.shape)} for "
                    f"{array.name}, which has shape {list(array.shape)} in {self.case.problem}. "
                    "Correct the reference or the shape."
                )
            is_float = array.dtype.startswith("float")
            flat[array.name] = np.asarray(result, np.float64 if is_float else None).reshape(-1)
        return flat

    @functools.cached_property
    def largest_input(self) -> float:
        floats = [array for array in self.inputs.values() if array.dtype.kind == "f"]
        return max(map(largest_finite, floats), default=0.0)

    @functools.cached_property
    def own_error(self) -> dict[str, float]:
        """The largest error of the reference itself when it computes in float32."""
        if all(array.dtype not in (np.float16, np.float32) for array in self.inputs.values()):
            return dict.fromkeys(self.want, 0.0)
        narrow = {
            name: array.astype(np.float32 if array.dtype == np.float16 else array.dtype, order="C")
            for name, array in self._views.items()
        }
        try:
            results = self.evaluate(self.case.problem.spec.reference, narrow)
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
        return self.evaluate(function, self.widened()) if function else None

    def sensitivity(self, name: str, roundoff: float, rounds: int) -> NDArray[Any]:
        """The RMS change of an output for a unit relative change of the inputs."""
        with _ONE_AT_A_TIME:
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
        problem, arrays = expectation.case.problem, expectation.widened()
        for argument in problem.array_arguments:
            array = arrays.get(argument.name)
            if array is not None and array.dtype.kind == "f":
                array += array * (self._nudge * self._rng.standard_normal(array.shape, np.float32))
                if domain := problem.domain(argument):
                    np.clip(array, *domain, out=array)
        for name, result in expectation.evaluate(problem.spec.reference, arrays).items():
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


_small_expectation = functools.lru_cache(256)(Expectation)


def expect(case: Case) -> Expectation:
    """Small cases are kept, since many configurations share them."""
    return (_small_expectation if case.problem.elements <= CACHED_ELEMENTS else Expectation)(case)
