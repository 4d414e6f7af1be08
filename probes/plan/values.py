"""A test case, and the input values that it stands for."""

import dataclasses
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import UsageError, unknown
from gputool.probes.plan.patterns import LARGEST, PATTERNS, Domain
from gputool.spec.conditions import Twist
from gputool.spec.dtypes import DType, fields_of, rows_of, type_of
from gputool.spec.given import bounded_fields
from gputool.spec.plan import Array, Arrays, Value
from gputool.spec.problem import Problem

_FLOAT_SCALES = {"wide": 8.0, "large": 200.0, "tiny": 1e-7}
# Past 2**24, an integer that passes through float32 changes.
_INTEGER_SCALES = {"wide": 1000, "large": 2**25, "tiny": 2}
_SPARSE_PLACES = 28
# A long array repeats its values after so many, as drawing them takes longer than most kernels.
# It is a prime, so that an index which is off by a power of two or by a row gets another value.
PERIOD = 1_048_573
_SPECIALS = {"nan": np.nan, "inf": np.inf, "negative-inf": -np.inf}


@dataclass(frozen=True)
class Case:
    problem: Problem
    # A pattern, or `nan:x` to put the special value in the array x alone.
    name: str = "normal"
    scalars: Mapping[str, Value] = field(default_factory=dict)
    seed: int = 0
    # For the emulator, whose unoptimised builds hide less but run several times slower.
    is_optimised: bool = field(default=True, compare=False)
    twist: Twist = field(default=Twist.NONE, compare=False)

    def __hash__(self) -> int:
        return hash((self.problem, self.name, *self.scalars.values(), self.seed))

    @property
    def pattern(self) -> str:
        return self.name.partition(":")[0]

    def under(self, parameters: Mapping[str, Value]) -> "Case":
        problem = self.problem.under(parameters)
        return self if problem is self.problem else dataclasses.replace(self, problem=problem)

    def random(self, purpose: str) -> np.random.Generator:
        """The same numbers for the same sizes and pattern, whatever else was run."""
        label = f"{purpose} {self.name} {list(self.problem.sizes.values())}"
        return np.random.default_rng([abs(self.seed), zlib.crc32(label.encode())])


def inputs_that_get(pattern: str, problem: Problem) -> list[str]:
    # A fence lies outside an array, so it suits the user's own too.
    given = problem.given.arrays if problem.given and pattern != "fenced" else {}
    applies = PATTERNS[pattern].applies_to
    return [
        item.name
        for item in problem.array_arguments
        if item.role != "out" and item.name not in given
        if any(applies(row, problem.domain(item)) for row in rows_of(problem.dtype_of(item)))
    ]


def check_case_name(name: str, problem: Problem) -> None:
    pattern, _, array = name.partition(":")
    if pattern not in PATTERNS:
        raise UsageError(f"`case=`: {unknown('case', pattern, PATTERNS)}")
    if array and array not in (known := inputs_that_get(pattern, problem)):
        raise UsageError(f"`case=`: {unknown('array', array, known)}")


def _as_stored(array: Array) -> Array:
    return Array(array.name, array.dtype, (array.span,), array.role) if array.strides else array


def make_inputs(case: Case) -> Arrays:
    """A strided array comes as the whole flat span of memory that it lies in."""
    problem = case.problem
    given = problem.given.arrays if problem.given else {}
    return {
        array.name: given[array.name]
        if array.name in given
        else _array(case, _as_stored(array), problem.domain(argument))
        for argument, array in zip(problem.array_arguments, problem.arrays, strict=True)
        if array.role != "out"
    }


def _array(case: Case, array: Array, domain: Domain) -> NDArray[Any]:
    pattern = case.pattern if case.name.partition(":")[2] in ("", array.name) else "normal"
    if array.fields[0].name == array.name:
        return _values(case, pattern, array, domain)
    whole = np.zeros(array.shape, array.dtype)
    views, bounded = fields_of(whole, array.name), bounded_fields(whole, array.name)
    for part in array.fields:
        field_domain, row = domain if part.name in bounded else None, type_of(part)
        if whole.dtype.names and not row.is_float:
            # They are mostly packed bits, of which every one counts.
            field_domain = field_domain or row.limits
        views[part.name][...] = _values(case, pattern, part, field_domain)
    return whole


def _values(case: Case, pattern: str, array: Array, domain: Domain) -> NDArray[Any]:
    if pattern == "normal" and array.size > 2 * PERIOD:
        period = _values(case, pattern, Array(array.name, array.dtype, (PERIOD,), "in"), domain)
        values: NDArray[Any] = np.empty(array.size, period.dtype)
        for start in range(0, array.size, PERIOD):
            values[start : start + PERIOD] = period[: array.size - start]
        return values.reshape(array.shape)
    rng, dtype = case.random(array.name), type_of(array)
    if not PATTERNS[pattern].applies_to(dtype, domain):
        pattern = "normal"
    if pattern == "zero" or not array.size:
        values = np.zeros(array.size, dtype.computed_in.numpy)
    elif pattern == "sparse":
        values = _sparse(case, array, rng).reshape(-1)
    else:
        values = (_floats if dtype.is_float else _integers)(pattern, array.size, dtype, rng, domain)
        _place_specials(values.reshape(-1, max(array.shape[-1:], default=1)), pattern, dtype, rng)
    if domain is not None:
        low, high = _representable(domain, dtype)
        if pattern == "ends" and array.size:
            values[0], values[-1] = low, high
        np.clip(values, low, high, out=values, casting="unsafe")
    return values.astype(dtype.numpy, copy=False).reshape(array.shape)


def _place_specials(
    rows: NDArray[Any], pattern: str, dtype: DType, rng: np.random.Generator
) -> None:
    flat, length = rows.reshape(-1), rows.shape[1]
    if pattern == "half-zero":
        flat[rng.random(flat.size) < 0.5] = 0
    elif pattern == "equal":
        flat[:] = flat[0]
    elif pattern == "signed-zero":
        flat *= rng.random(flat.size) < 0.5
    elif pattern == "negative-zero":
        # Here -0.0 is the maximum, which among other values it never is. The first element is not
        # zero, so that a running maximum of one element starts below it.
        flat[:] = -np.abs(flat)
        flat[1:] *= rng.random(flat.size - 1) < 0.5
    elif pattern in _SPECIALS:
        flat[rng.integers(flat.size) if pattern == "nan" else -1] = _SPECIALS[pattern]
    elif pattern == "masked":
        # As in attention: the start of a row or its end, in turn, and never all of it.
        cuts = rng.integers(length // 2, length, (len(rows), 1))
        mask = np.arange(length) < cuts
        mask[1::2] = mask[1::2, ::-1]
        rows[mask] = -np.inf
    elif pattern == "full-width":
        # Only one, and short of the extremes, so that a sum does not overflow.
        top = int(dtype.info.max)
        flat[rng.integers(flat.size)] = rng.integers(top // 2 + 1, top // 4 * 3, dtype=dtype.numpy)
    elif pattern == "extremes":
        flat[:] = rng.integers(dtype.info.min, dtype.info.max, flat.size, dtype.numpy, True)
        flat[rng.random(flat.size) < 0.2] = dtype.info.min
        flat[rng.random(flat.size) < 0.2] = dtype.info.max


def _floats(
    pattern: str,
    count: int,
    dtype: DType,
    rng: np.random.Generator,
    domain: tuple[float, float] | None,
) -> NDArray[Any]:
    drawn: Any = dtype.computed_in.numpy
    values: NDArray[Any] = rng.standard_normal(count, drawn)
    if pattern == "negative":
        # Low enough that exp() underflows in float64 too.
        values = np.maximum(-800 - 40 * np.abs(values), -LARGEST)
    elif pattern == "ties":
        # Halves of each power of two that a quantiser might use. Clipping makes maxima repeat.
        halves = (rng.integers(-3, 3, count) + 0.5) * 2.0 ** rng.integers(-8, 3, count)
        values = np.clip(halves, -2.5, 2.5)
    elif pattern == "offset":
        values += 10 * LARGEST
    elif pattern == "huge":
        # With room for a sum of thousands, in any order.
        values *= min(
            dtype.limits[1] / 8,
            dtype.computed_in.limits[1] / 2**12,
            max(map(abs, domain or [math.inf])) / 4,
        )
    elif pattern == "minute":
        values = np.copysign(1 + np.abs(values), values) * (2 * float(dtype.info.smallest_normal))
    elif pattern in _FLOAT_SCALES:
        values *= max(_FLOAT_SCALES[pattern], 16 * float(dtype.info.smallest_normal))
        np.clip(values, -LARGEST, LARGEST, out=values)
    if dtype.is_storage:
        np.clip(values, *dtype.limits, out=values)
    if domain is not None:
        low, high = _representable(domain, dtype)
        if low >= 0 or high <= 0:
            values = np.copysign(values, 1 if low >= 0 else -1)
        outside = np.flatnonzero((values < low) | (values > high))
        start = max(low, min(high, 0) - LARGEST)
        values[outside] = rng.uniform(start, min(high, max(start, 0) + LARGEST), outside.size)
    return values


def _integers(
    pattern: str,
    count: int,
    dtype: DType,
    rng: np.random.Generator,
    domain: tuple[float, float] | None,
) -> NDArray[Any]:
    scale = _INTEGER_SCALES.get(pattern, 100)
    low, high = _representable(domain or (-scale, scale), dtype)
    if pattern == "negative" and low < 0:
        high = min(high, -1)
    return rng.integers(low, high, count, dtype.numpy, endpoint=True)


def _representable(domain: tuple[float, float], dtype: DType) -> tuple[Any, Any]:
    """The ends of the domain, moved inwards to values that the type can hold."""
    if not dtype.is_float:
        least, most = dtype.limits
        low, high = math.ceil(max(domain[0], least)), math.floor(min(domain[1], most))
        if low > high:
            raise UsageError(f"range: {list(domain)} holds no {dtype.name} value. Widen it.")
        return low, high
    largest = float(dtype.info.max)
    first, last = (dtype.numpy.type(min(max(end, -largest), largest)) for end in domain)
    top = dtype.numpy.type(largest)
    inner_first = np.nextafter(first, top) if float(first) < domain[0] else first
    inner_last = np.nextafter(last, -top) if float(last) > domain[1] else last
    ends = (inner_first, inner_last) if inner_first <= inner_last else (first, last)
    return float(ends[0]), float(ends[1])


def _sparse(case: Case, array: Array, rng: np.random.Generator) -> NDArray[Any]:
    """Small integers at both ends of the longest axis and a few places between, so sums are exact.

    The places are the same in every array, so that products of two arrays are not all zero.
    """
    values = np.zeros(array.shape or (1,), type_of(array).computed_in.numpy)
    lengthwise = np.moveaxis(values, int(np.argmax(values.shape)), 0)
    length = len(lengthwise)
    between = case.random("places").integers(length, size=_SPARSE_PLACES)
    places = np.unique(np.array([0, 1, -2, -1, *between]) % length)
    lengthwise[places] = rng.integers(1, 4, lengthwise[places].shape)
    return values
