"""Decides whether an output is right. docs/verify.md gives the bound and the reasons for it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.probes.reference import Expectation, largest_finite
from gputool.spec.dtypes import DTYPES, DType, type_of
from gputool.spec.problem import Problem
from gputool.spec.schema import Tolerance

SAFETY = 16
# How many times the reference's own float32 error a kernel may have, and only be warned.
OWN_ERROR_FACTOR = 4
# Rounds of nudging after which the bound is tried again.
ROUNDS = (2, 4, 8, 16, 32)
# Nudging is slow past this many elements. There it is not spent on warnings, nor to the end on
# an output that is wrong in more places than bad luck explains.
LARGE_ELEMENTS = 2**20
UNLUCKY_ELEMENTS = 16
# Temporaries of this length stay in the cache.
CHUNK = 2**15
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Miss:
    """The worst element of an output that is not within the bound."""

    index: int
    count: int
    # The error as a multiple of the bound. Infinite for integers, NaN and infinities.
    excess: float
    is_warning: bool = False


def reduction_depth(problem: Problem) -> int:
    if problem.spec.depth is not None:
        return max(1, problem.spec.depth.integer(problem.names))
    smallest_output = min(array.size for array in problem.arrays if array.role != "in")
    return max(problem.elements // smallest_output, *problem.sizes.values(), 1)


def unit_roundoff(problem: Problem, tolerance: Tolerance) -> float:
    """That of the coarsest float array. float16 is storage, summed in float32 unless declared."""
    roundoffs = [type_of(array).computed_in.roundoff for array in problem.arrays]
    coarsest = max(roundoffs) or DTYPES["float32"].roundoff
    return DTYPES[tolerance.accumulator].roundoff if tolerance.accumulator else coarsest


class Judge:
    """Compares one output of one case with the reference."""

    def __init__(self, expectation: Expectation, name: str, tolerance: Tolerance) -> None:
        self._expectation = expectation
        self._name = name
        self._tolerance = tolerance
        self._want = expectation.want[name]
        problem = expectation.case.problem
        self._depth = reduction_depth(problem)
        self._roundoff = unit_roundoff(problem, tolerance)
        # A float64 reference rounds as much as a float64 kernel does.
        self._safety = SAFETY * (2 if self._roundoff < 2**-50 else 1)
        self._is_large = problem.elements > LARGE_ELEMENTS
        self._floor = largest_finite(self._want) if tolerance.normwise else 0.0

    def compare(self, got: NDArray[Any], strict: bool = False) -> Miss | None:
        with np.errstate(all="ignore"):
            if type_of(got).is_float:
                return self._compare_floats(got, strict)
            return self._compare_integers(got)

    def _bound(self, want: NDArray[Any], sensitivity: Any, row: DType) -> NDArray[Any]:
        magnitude, storage = np.abs(want), row.info
        rounding = self._roundoff * (sensitivity + np.maximum(magnitude, self._floor))
        smallest = float(row.computed_in.info.smallest_normal)
        bound = self._safety * (math.sqrt(self._depth) * rounding + smallest)
        relative, absolute = self._tolerance.relative, self._tolerance.absolute
        if row.is_storage:
            relative += float(storage.eps)
            absolute += float(storage.smallest_subnormal)
        return np.asarray(
            bound + (relative * magnitude + absolute) if relative or absolute else bound
        )

    def _errors(self, got: NDArray[Any], want: NDArray[Any]) -> NDArray[Any]:
        """Zero where NaN meets NaN or an infinity its like, and infinite where they do not."""
        error: NDArray[Any] = np.abs(got - want)
        odd = np.flatnonzero(~np.isfinite(error))
        if odd.size:
            largest = float(type_of(got).info.max)
            got, want = got[odd].astype(np.float64), want[odd]
            # A right result may overflow the output's type, so infinity counts as its largest.
            overflowed = np.isinf(got) & np.isfinite(want) & (np.abs(want) > largest / 2)
            gap = np.abs(np.clip(got, -largest, largest) - np.clip(want, -largest, largest))
            same = (got == want) | (np.isnan(got) & np.isnan(want))
            error[odd] = np.where(same, 0, np.where(overflowed, gap, np.inf))
        return error

    def _suspects(self, got: NDArray[Any]) -> Indices:
        """The elements that miss the bound before the costly sensitivity is added to it."""
        # No bound is less than this share of the expected value, and most elements are within it.
        share, found = (
            self._safety * math.sqrt(self._depth) * self._roundoff,
            [np.empty(0, np.intp)],
        )
        for start in range(0, got.size, CHUNK):
            want, own = self._want[start : start + CHUNK], got[start : start + CHUNK]
            if (doubtful := np.flatnonzero(~(np.abs(own - want) < share * np.abs(want)))).size:
                want, error = want[doubtful], self._errors(own[doubtful], want[doubtful])
                missed = (error > self._bound(want, 0.0, type_of(got))) | (error == np.inf)
                found.append(start + doubtful[missed])
        return np.concatenate(found)

    def _compare_floats(self, got: NDArray[Any], strict: bool) -> Miss | None:
        places = self._suspects(got)
        if not places.size:
            return None
        error = self._errors(got[places], self._want[places])
        if (hopeless := places[error == np.inf]).size:
            return Miss(int(hopeless[0]), hopeless.size, math.inf)
        scale = max(1.0, self._expectation.largest_input, largest_finite(self._want))
        cancellation = self._safety * self._roundoff * scale
        if self._is_large and not strict:
            serious = error > np.maximum(cancellation, self._drift(places, 0.0))
            places, error = places[serious], error[serious]
        for rounds in ROUNDS:
            if not places.size or (
                self._is_large and rounds > 4 and places.size > UNLUCKY_ELEMENTS
            ):
                break
            sensitivity = self._expectation.sensitivity(self._name, self._roundoff, rounds)[places]
            sensitivity = np.nan_to_num(np.abs(sensitivity), posinf=0)
            excess = error / self._bound(self._want[places], sensitivity, type_of(got))
            missed = excess > 1
            places, error, excess, sensitivity = (
                array[missed] for array in (places, error, excess, sensitivity)
            )
        if not places.size:
            return None
        serious = error > np.maximum(cancellation, self._drift(places, sensitivity))
        if serious.any():
            serious &= error > OWN_ERROR_FACTOR * self._expectation.own_error[self._name]
        if serious.any():
            worst = int(np.where(serious, excess, 0).argmax())
            return Miss(int(places[worst]), int(serious.sum()), float(excess[worst]))
        return Miss(int(places[excess.argmax()]), places.size, float(excess.max()), is_warning=True)

    def _drift(self, places: Indices, sensitivity: Any) -> NDArray[Any]:
        """The most that a long serial sum can be off, when every rounding goes the same way."""
        want = self._want[places]
        drift = min(self._depth * self._roundoff, 0.5) * (np.abs(want) + sensitivity)
        if self._expectation.case.pattern == "sparse":
            # Sums of a few small integers do not round at all.
            drift[(want == np.rint(want)) & (np.abs(want) * self._roundoff < 0.5)] = 0
        return np.asarray(drift)

    def _compare_integers(self, got: NDArray[Any]) -> Miss | None:
        want = self._want
        if want.dtype.kind == "f":
            # What the type cannot hold has no right answer.
            limits = type_of(got).info
            wrong = (got != np.rint(want)) & (want >= limits.min) & (want <= limits.max)
        else:
            wrong = got != want.astype(got.dtype)
        places = np.flatnonzero(wrong)
        if not places.size:
            return None
        error = np.abs(got[places] - want[places].astype(np.float64))
        serious = error > self._tolerance.absolute if self._tolerance.absolute else error >= 0
        if not serious.any():
            return None
        has_floats = any(type_of(array).is_float for array in self._expectation.inputs.values())
        if has_floats and self._expectation.case.pattern not in ("sparse", "zero", "half-zero"):
            # A float within rounding of a bin's edge may rightly fall on either side.
            sensitivity = self._expectation.sensitivity(self._name, self._roundoff, 8)[places]
            serious &= error > self._safety * self._roundoff * sensitivity
            if not serious.any():
                return Miss(int(places[0]), places.size, math.inf, is_warning=True)
        return Miss(int(places[serious][0]), int(serious.sum()), math.inf)
