"""Decides whether an output is right. docs/verify.md gives the bound and the reasons for it."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import UsageError
from gputool.probes.plan.patterns import PATTERNS
from gputool.probes.reference.expectation import (
    KEPT_ELEMENTS,
    MEASURABLE_OUTPUTS,
    Expectation,
    largest_finite,
)
from gputool.probes.reference.nudging import NEARLY_INFINITE, UNLUCKY_ELEMENTS
from gputool.spec.dtypes import DTYPES, DType, has_floats, rows_of, type_of
from gputool.spec.problem import Problem
from gputool.spec.schema import Tolerance

SAFETY = 16
# It has 10 bits of fraction, and a tensor core drops the rest without rounding.
TF32_ROUNDOFF = 2**-10
# How many times the reference's own float32 error a kernel may have, and only be warned.
OWN_ERROR_FACTOR = 4
# Rounds of nudging after which the bound is tried again. A large case stops by itself.
ROUNDS, LARGE_ROUNDS = (2, 8, 32), (16,)
# Rounding the reference's steps is several times slower, so a larger case gets it only
# where it would fail without.
STEP_ROUNDS, STEP_ELEMENTS = 8, 2**21
TIE_ROUNDS = 40
# For the depth of a few elements.
MOST_DRAWS = 8
SLOW_REFERENCE_S = 0.002
# Where values sit on a threshold on purpose, a change past this share of the output is a jump.
JUMP_SHARE = 2**-8
# Temporaries of this length stay in the cache.
CHUNK = 2**15
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Miss:
    """The worst element of an output that is not within the bound."""

    index: int
    # All that are as bad.
    places: Indices
    # The error as a multiple of the bound. Infinite for integers, NaN and infinities.
    excess: float
    is_warning: bool = False


def reduction_depth(problem: Problem) -> int:
    """The declared one, or else the most that it could be."""
    if problem.spec.depth is not None:
        return max(1, problem.spec.depth.integer(problem.names))
    smallest_output = min(array.size for array in problem.outputs)
    extents = (n for array in problem.arrays for field in array.fields for n in field.shape)
    return max(problem.elements // smallest_output, *problem.sizes.values(), *extents, 1)


def unit_roundoff(problem: Problem, tolerance: Tolerance) -> float:
    """That of the coarsest float array. Small floats are summed in float32 unless declared."""
    roundoffs = [
        row.computed_in.roundoff for array in problem.arrays for row in rows_of(array.dtype)
    ]
    coarsest = max(roundoffs) or DTYPES["float32"].roundoff
    named = problem.dtype if tolerance.accumulator == "real" else tolerance.accumulator
    summed = (DTYPES[named].roundoff if named else 0) or coarsest
    # TF32 rounds each factor once, so its error must not grow with the depth as the bound does.
    return (
        max(summed, TF32_ROUNDOFF / math.sqrt(reduction_depth(problem)))
        if tolerance.tf32
        else summed
    )


def _wider(tolerance: Tolerance, other: Tolerance) -> Tolerance:
    keys = ("relative", "absolute", "normwise")
    return tolerance.model_copy(
        update={key: max(getattr(tolerance, key), getattr(other, key)) for key in keys}
    )


class Judge:
    """Compares one output of one case with the reference."""

    def __init__(
        self, expectation: Expectation, name: str, tolerance: Tolerance, has_warned: bool = False
    ) -> None:
        """If the kernel `has_warned` already, a slow reference is not run to learn that again."""
        self._expectation = expectation
        self._seeks_warnings = not (has_warned and expectation.cost.seconds > SLOW_REFERENCE_S)
        self._name = name
        self._tolerance = tolerance
        self._want = expectation.want[name]
        problem = expectation.case.problem
        self._pattern = PATTERNS[expectation.case.pattern]
        # An undeclared depth is only measured once an element needs more than 1.
        self._depth = 1.0 if problem.spec.depth is None else reduction_depth(problem)
        self._roundoff = unit_roundoff(problem, tolerance)
        if own := expectation.own_tolerance:
            self._roundoff = max(self._roundoff, unit_roundoff(problem, own))
            self._tolerance = tolerance = _wider(tolerance, own)
        # The default configuration rounds as much as another, and so does a float64 reference.
        self._safety = SAFETY * (2 if own or self._roundoff < 2**-50 else 1)
        self._stored_ulps = 2 if own else 1
        self._floor = largest_finite(self._want) if tolerance.normwise else 0.0
        self._nudges_steps = problem.elements <= STEP_ELEMENTS

    def compare(self, got: NDArray[Any]) -> Miss | None:
        with np.errstate(all="ignore"):
            if type_of(got).is_float:
                self._want = self._unsaturated(got) if got.itemsize == 1 else self._want
                return self._compare_floats(got)
            return self._compare_integers(got)

    def _bound(self, want: NDArray[Any], sensitivity: Any, row: DType) -> NDArray[Any]:
        magnitude, storage = np.abs(want), row.info
        rounding = self._roundoff * (sensitivity + np.maximum(magnitude, self._floor))
        smallest = float(row.computed_in.info.smallest_normal)
        bound = self._safety * (math.sqrt(self._depth) * rounding + smallest)
        relative, absolute = self._tolerance.relative, self._tolerance.absolute
        if row.is_storage:
            relative += self._stored_ulps * float(storage.eps)
            absolute += self._stored_ulps * float(storage.smallest_subnormal)
        return np.asarray(
            bound + (relative * magnitude + absolute) if relative or absolute else bound
        )

    def _errors(self, got: NDArray[Any], want: NDArray[Any]) -> NDArray[Any]:
        """Zero where NaN meets NaN or an infinity its like, and infinite where they do not."""
        error: NDArray[Any] = np.abs(got - want)
        odd = np.flatnonzero(~np.isfinite(error))
        if odd.size:
            largest = type_of(got).limits[1]
            got, want = got[odd].astype(np.float64), want[odd]
            # A right result may overflow the output's type, so infinity counts as its largest.
            overflowed = np.isinf(got) & np.isfinite(want) & (np.abs(want) > largest / 2)
            gap = np.abs(np.clip(got, -largest, largest) - np.clip(want, -largest, largest))
            same = (got == want) | (np.isnan(got) & np.isnan(want))
            error[odd] = np.where(same, 0, np.where(overflowed, gap, np.inf))
        return error

    def _unsaturated(self, got: NDArray[Any]) -> NDArray[Any]:
        """Past its largest, an 8-bit float may stay there, or be infinite or NaN. All will do."""
        want, largest = self._want, type_of(got).limits[1]
        stays = (np.abs(want) > largest) & (got == np.copysign(largest, want))
        is_lost = (np.abs(want) > largest) & np.isnan(got) & (not type_of(got).has_infinity)
        return np.where(stays | is_lost, got.astype(np.float64), want)

    def _suspects(self, got: NDArray[Any]) -> Indices:
        """The elements that miss the bound before the costly sensitivity is added to it."""
        # No bound is less than this share of the expected value, and most elements are within it.
        share, found = (
            self._safety * math.sqrt(self._depth) * self._roundoff,
            [np.empty(0, np.intp)],
        )
        for start in range(0, got.size, CHUNK):
            want, got_chunk = self._want[start : start + CHUNK], got[start : start + CHUNK]
            if (
                doubtful := np.flatnonzero(~(np.abs(got_chunk - want) < share * np.abs(want)))
            ).size:
                want, error = want[doubtful], self._errors(got_chunk[doubtful], want[doubtful])
                missed = (error > self._bound(want, 0.0, type_of(got))) | (error == np.inf)
                found.append(start + doubtful[missed])
        return np.concatenate(found)

    def _compare_floats(self, got: NDArray[Any]) -> Miss | None:
        expectation, name, row = self._expectation, self._name, type_of(got)
        if not (places := self._suspects(got)).size:
            return None
        error = self._errors(got[places], self._want[places])
        if self._pattern.is_extreme:
            # What the type cannot hold has no right answer.
            fits = np.abs(self._want[places]) < row.limits[1]
            places, error = places[fits], error[fits]
        if self._pattern.is_extreme and (own_errors := expectation.own_errors):
            # Out here, a kernel need do no better than the reference does in the kernel's type.
            worse = error > OWN_ERROR_FACTOR * own_errors[name][places]
            places, error = places[worse], error[worse]
        unlike = places[error == np.inf]
        if (hopeless := unlike[~self._may_be_infinite(got, unlike)]).size:
            return Miss(int(hopeless[0]), hopeless, math.inf)
        miss = self._past_bound(places[error < np.inf], error[error < np.inf], row)
        if miss is None and unlike.size:
            return Miss(int(unlike[0]), unlike, math.inf, is_warning=True)
        return miss

    def _may_be_infinite(self, got: NDArray[Any], places: Indices) -> NDArray[np.bool_]:
        """Where the reference's NaN is 0 * inf, one rounding in that 0 makes it an infinity."""
        excused = np.isinf(got[places]) & np.isnan(self._want[places])
        if not (excused.any() and (limits := self._expectation.limits)):
            return np.zeros(places.size, bool)
        limit = limits[self._name][places]
        # An answer that grows with the input leaves only the infinity of its own sign.
        agrees = np.sign(limit) == np.sign(got[places].astype(np.float64))
        return np.asarray(excused & (agrees | (np.abs(limit) < math.sqrt(NEARLY_INFINITE))))

    def _past_bound(self, places: Indices, error: NDArray[Any], row: DType) -> Miss | None:
        """For finite errors. The bound is raised only by what the reference is seen to need."""
        expectation, name = self._expectation, self._name
        cancellation = self._safety * self._roundoff * expectation.usual_magnitude(name)
        if self._pattern.is_extreme or not self._seeks_warnings:
            places, error = places[error > cancellation], error[error > cancellation]
        if places.size and (problem := expectation.case.problem).spec.depth is None:
            measured = min(reduction_depth(problem), expectation.measured_depth(name))
            self._depth = max(self._depth, measured)
        unit = self._safety * math.sqrt(self._depth) * self._roundoff
        rest = self._bound(self._want[places], 0.0, row)
        sensitivity = self._sensitivity(places, (error - rest) / unit)
        excess = error / (rest + unit * sensitivity)
        places, error, excess, sensitivity, rest = (
            x[excess > 1] for x in (places, error, excess, sensitivity, rest)
        )
        if not places.size:
            return None
        serious = error > np.maximum(cancellation, self._drift(places, sensitivity))
        if serious.any() and (own_errors := expectation.own_errors):
            serious &= error > OWN_ERROR_FACTOR * largest_finite(own_errors[name])
        if serious.any() and self._deepen(places[serious], error[serious], sensitivity[serious]):
            return self._past_bound(places, error, row)
        if serious.any() and not self._nudges_steps:
            sensitivity = np.maximum(sensitivity, self._of_steps(places, (error - rest) / unit))
            excess = error / (rest + unit * sensitivity)
            places, excess, serious = (x[excess > 1] for x in (places, excess, serious))
        if serious.any():
            worst = int(np.where(serious, excess, 0).argmax())
            return Miss(int(places[worst]), places[serious], float(excess[worst]))
        if self._pattern.is_extreme or not places.size:
            return None
        return Miss(int(places[excess.argmax()]), places, float(excess.max()), is_warning=True)

    def _deepen(self, places: Indices, error: NDArray[Any], sensitivity: NDArray[Any]) -> bool:
        """The measured depth is a mean, and in a scatter a few elements may get all the terms."""
        deepest, before = reduction_depth(self._expectation.case.problem), self._depth
        roundings = max(deepest, self._safety * math.sqrt(deepest))
        most = roundings * self._roundoff * (np.abs(self._want[places]) + sensitivity)
        if 2 * before < deepest and (error <= most).all():
            draws = min(MOST_DRAWS, -(-MEASURABLE_OUTPUTS // places.size))
            self._depth = min(deepest, self._expectation.depth_at(self._name, places, draws))
        self._depth = self._depth if self._depth > 2 * before else before
        return self._depth > before

    def _sensitivity(self, places: Indices, enough: NDArray[Any]) -> NDArray[Any]:
        """It is measured only until each element has `enough`, and cheaply first."""
        expectation, problem, name = self._expectation, self._expectation.case.problem, self._name
        found, jump = np.zeros(places.size), math.inf
        if not (enough > 0).any():
            return found
        if (declared := expectation.declared_scale) is not None:
            return np.nan_to_num(np.abs(declared[name][places]), posinf=0)
        is_float = type_of(problem.output_fields[name]).is_float
        if self._pattern.is_exact:
            jump = JUMP_SHARE * expectation.usual_magnitude(name) if is_float else 0.0
        ways = [
            (False, n, jump)
            for n in (ROUNDS if problem.elements <= KEPT_ELEMENTS else LARGE_ROUNDS)
        ]
        ways += [(True, STEP_ROUNDS, math.inf)] if self._nudges_steps else []
        # An integer on a tie stays put in every other round, so some of many are unlucky for long.
        ways += [] if is_float else [(True, TIE_ROUNDS, math.inf)]
        for in_steps, rounds, largest in ways:
            if not (left := np.flatnonzero(found < enough)).size:
                break
            if rounds == ROUNDS[-1] and left.size > UNLUCKY_ELEMENTS:
                continue
            if rounds == TIE_ROUNDS and left.size > max(UNLUCKY_ELEMENTS, places.size / 2):
                continue
            how = {"in_steps": in_steps, "rounds": rounds, "largest_change": largest}
            try:
                more = expectation.sensitivity(
                    name, places[left], enough[left], roundoff=self._roundoff, **how
                )
            except UsageError:
                # Not every reference can take a subclass of ndarray.
                if not in_steps:
                    raise
                break
            found[left] = np.maximum(found[left], np.nan_to_num(more, posinf=0))
        return found

    def _of_steps(self, places: Indices, enough: NDArray[Any]) -> NDArray[Any]:
        """The sensitivity to the reference's own steps alone."""
        how = {"in_steps": True, "rounds": STEP_ROUNDS, "largest_change": math.inf}
        if self._expectation.declared_scale is None:
            # Not every reference can take a subclass of ndarray.
            with contextlib.suppress(UsageError):
                found = self._expectation.sensitivity(
                    self._name, places, enough, roundoff=self._roundoff, **how
                )
                return np.asarray(np.nan_to_num(found, posinf=0))
        return np.zeros(places.size)

    def _drift(self, places: Indices, sensitivity: Any) -> NDArray[Any]:
        """The most that a long serial sum can be off, when every rounding goes the same way."""
        want = self._want[places]
        if not self._expectation.may_drift(self._depth * self._roundoff):
            return np.zeros(places.size)
        drift = min(self._depth * self._roundoff, 0.5) * (np.abs(want) + sensitivity)
        if self._expectation.case.pattern == "sparse":
            # Sums of a few small integers do not round at all.
            drift[(want == np.rint(want)) & (np.abs(want) * self._roundoff < 0.5)] = 0
        return np.asarray(drift)

    def _compare_integers(self, got: NDArray[Any]) -> Miss | None:
        want = self._want
        if want.dtype.kind == "f":
            # What the type cannot hold has no right answer.
            least, most = type_of(got).limits
            wrong = (got != np.rint(want)) & (want >= least) & (want <= most)
        else:
            wrong = got != want.astype(got.dtype)
        places = np.flatnonzero(wrong)
        if not places.size:
            return None
        error = np.abs(got[places] - want[places].astype(np.float64))
        serious = error > self._tolerance.absolute if self._tolerance.absolute else error >= 0
        if not serious.any():
            return None
        problem = self._expectation.case.problem
        if problem.spec.has_independent_reference and (
            self._expectation.float_inputs
            or any(has_floats(scalar.dtype) for scalar in problem.scalars().values())
        ):
            # A float within rounding of a tie or a bin's edge may rightly fall on either side.
            unit = self._safety * self._roundoff
            if want.dtype.kind == "f":
                is_unrounded = want[places] % 1 != 0
                error = np.where(is_unrounded, error - 0.5 - unit * np.abs(want[places]), error)
            needed = np.where(serious, error / unit, 0)
            serious &= self._sensitivity(places, needed) < needed
            if not serious.any():
                return Miss(int(places[0]), places, math.inf, is_warning=True)
        return Miss(int(places[serious][0]), places[serious], math.inf)
