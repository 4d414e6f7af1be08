"""The kinds of values that inputs are given."""

from collections.abc import Callable
from dataclasses import dataclass

from gputool.spec.dtypes import DType

Domain = tuple[float, float] | None
# The documented scale. What fails only outside it is a warning.
SMALLEST, LARGEST = 1e-7, 1e3


def _any(dtype: DType, domain: Domain) -> bool:
    return True


def _float(dtype: DType, domain: Domain) -> bool:
    return dtype.is_float


def _unbounded_float(dtype: DType, domain: Domain) -> bool:
    return dtype.is_float and domain is None


def _signed_float(dtype: DType, domain: Domain) -> bool:
    return dtype.is_float and (domain is None or domain[0] < 0 <= domain[1])


def _infinite(dtype: DType, domain: Domain) -> bool:
    return dtype.has_infinity and domain is None


def _unbounded_integer(dtype: DType, domain: Domain) -> bool:
    return dtype.numpy.kind in "iu" and domain is None


def _far_out(dtype: DType, domain: Domain) -> bool:
    return dtype.is_float and (domain is None or max(map(abs, domain)) > 10 * LARGEST)


def _far_in(dtype: DType, domain: Domain) -> bool:
    return dtype.is_float and (domain is None or 0 < min(map(abs, domain)) < SMALLEST**2)


@dataclass(frozen=True)
class Pattern:
    # What the inputs hold, and what it suggests when ordinary values pass at the same sizes.
    holds: str
    suggests: str = ""
    # The inputs that get it. The others get ordinary values.
    applies_to: Callable[[DType, Domain], bool] = _any
    # Whether each of those inputs gets a case of its own, as `nan:x`.
    one_at_a_time: bool = False
    is_finite: bool = True
    # Whether it is outside the documented scale.
    is_extreme: bool = False
    # Whether values sit on thresholds on purpose, so that either side will not do.
    is_exact: bool = False
    # In place of `suggests`, where it is the integer inputs that matter.
    suggests_of_integers: str = ""


_ZERO = "0/0, or a test that mishandles 0"
_INTEGER_ZERO = "how zeros or repeats are handled"
_SIGN = "a test such as x < 0 that misses the sign of -0.0"
PATTERNS = {
    "normal": Pattern("ordinary values"),
    "wide": Pattern(
        "values about ten times as large",
        "an approximation or a clamp that only holds near zero",
        suggests_of_integers="an intermediate that overflows, or a narrower type",
    ),
    "large": Pattern(
        "large values",
        "overflow, as in exp() before the maximum is subtracted",
        suggests_of_integers="an intermediate that overflows, or one that is a float",
    ),
    "negative": Pattern("only negative values", "a maximum that starts from 0"),
    "tiny": Pattern(
        "very small values",
        "an epsilon or a threshold that is too large",
        suggests_of_integers=_INTEGER_ZERO,
    ),
    "zero": Pattern("only zeros", _ZERO, is_exact=True, suggests_of_integers=_INTEGER_ZERO),
    "half-zero": Pattern("many zeros", _ZERO, is_exact=True, suggests_of_integers=_INTEGER_ZERO),
    "fenced": Pattern("NaN just outside them", "a read out of bounds"),
    "sparse": Pattern("a few small integers among zeros", is_exact=True),
    "ties": Pattern("exact halves and repeats", "how a tie is broken", _float, is_exact=True),
    "equal": Pattern(
        "one value throughout",
        "how a tie is broken, or a spread of 0",
        suggests_of_integers="how a tie is broken, or updates that collide",
    ),
    "signed-zero": Pattern("-0.0", _SIGN, _signed_float),
    "negative-zero": Pattern("only negative values and -0.0", _SIGN, _signed_float),
    "ends": Pattern(
        "the ends of their ranges",
        "a test or a formula that breaks at an end",
        lambda _, domain: bool(domain),
        suggests_of_integers="an off-by-one",
    ),
    "full-width": Pattern(
        "an integer that needs all its bits", "a narrower or signed type", _unbounded_integer, True
    ),
    "nan": Pattern(
        "a NaN", "0 * NaN, or a read that the answer does not need", _unbounded_float, True, False
    ),
    "inf": Pattern("an infinity", "inf - inf, or 0 * inf", _infinite, True, False),
    "negative-inf": Pattern("-inf", "inf - inf, or 0 * inf", _infinite, True, False),
    "masked": Pattern("-inf over part of each row", "-inf minus -inf", _infinite, True, False),
    "offset": Pattern("a mean of 1e4 and a spread of 1", "cancellation", _far_out, is_extreme=True),
    "huge": Pattern("floats near the largest", "overflow", _far_out, is_extreme=True),
    "minute": Pattern(
        "floats near the smallest", "a reciprocal that overflows", _far_in, is_extreme=True
    ),
    "extremes": Pattern(
        "integers up to their extremes",
        "overflow, or a sentinel",
        _unbounded_integer,
        is_extreme=True,
    ),
}
