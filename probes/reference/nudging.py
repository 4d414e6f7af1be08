"""Runs in the reference's process: how far rounding, in its inputs or its steps, moves it."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.probes.reference.child import Invocation, widened
from gputool.spec.dtypes import fields_of, type_of
from gputool.spec.languages.python.functions import PythonFunction
from gputool.spec.plan import Arrays

Domains = Mapping[str, tuple[float, float] | None]
# Larger than one rounding, so that a threshold within rounding of an input is soon crossed.
NUDGE_ROUNDINGS, STEP_ROUNDINGS = 4, 2
# A nudge of one float64 rounding would drown in the reference's own error.
SMALLEST_NUDGE = 2.0**-40
# With more elements unexplained than this after a few rounds, bad luck is not the cause.
UNLUCKY_ELEMENTS, FEW_ROUNDS = 16, 4
# Unless each round still explains more than the rest of this share of them.
STUCK_SHARE = 0.8
# These only pick or move values.
_EXACT = {"absolute", "fabs", "negative", "positive", "copysign", "sign", "clip"}
_EXACT |= {"maximum", "minimum", "fmax", "fmin", "rint", "floor", "ceil", "trunc"}
# The first share of the inputs that is made NaN, and its step while too many outputs follow.
FIRST_SHARE, SHARE_STEP, SATURATED = 1 / 8, 32, 0.7
# Stands in for an infinity. It is far past any input, and its powers still fit in float64.
NEARLY_INFINITE = 2.0**60


def spread(
    function: PythonFunction,
    call: Invocation,
    name: str,
    places: NDArray[np.intp] | slice,
    want: NDArray[Any],
    *,
    in_steps: bool,
    roundoff: float,
    domains: Domains,
    rounds: int,
    largest_change: float,
    enough: NDArray[Any] | None,
    rng: np.random.Generator,
) -> NDArray[Any]:
    """The RMS change of an output at `places`, for a unit relative change of what is nudged.

    A change past `largest_change` is a jump, and does not count. It stops early once each element
    has `enough`.
    """
    nudge = max((STEP_ROUNDINGS if in_steps else NUDGE_ROUNDINGS) * roundoff, SMALLEST_NUDGE)
    norm, estimate = np.zeros(want.shape), np.zeros(want.shape)
    left = math.inf
    for done in range(1, rounds + 1):
        arrays = {key: widened(array) for key, array in call.arrays.items()}
        if in_steps:
            with _rounding_steps(nudge, rng) as wrap:
                result = call.outputs(function, {key: wrap(array) for key, array in arrays.items()})
        else:
            for key, array in arrays.items():
                # A struct's small floats are not widened, and too coarse to nudge.
                for field in (
                    field for field in float_fields([array]) if not type_of(field).is_storage
                ):
                    _nudge(field, nudge, rng, domains[key])
            result = call.outputs(function, arrays)
        change = np.abs(np.subtract(result[name][places], want, dtype=np.float64))
        # Squares would underflow for float64 results below 1e-154.
        norm = np.hypot(norm, np.where(change < largest_change, change, 0) / nudge)
        if done > 1:
            estimate = np.maximum(estimate, norm / math.sqrt(done))
            before, left = left, math.inf if enough is None else int(np.sum(estimate < enough))
            is_stuck = done >= FEW_ROUNDS and max(UNLUCKY_ELEMENTS, STUCK_SHARE * before) < left
            if not left or (is_stuck and enough is not None):
                break
    return estimate


def limits(function: PythonFunction, call: Invocation, rng: np.random.Generator) -> Arrays:
    """The outputs with a very large number in place of each infinite input."""
    arrays = {key: widened(array) for key, array in call.arrays.items()}
    for field in float_fields(arrays.values()):
        infinite = np.isinf(field)
        # They differ, so that the difference of two infinities does not seem to be 0.
        sizes = NEARLY_INFINITE * rng.uniform(1, 2, np.count_nonzero(infinite))
        field[infinite] = np.sign(field[infinite]) * sizes
    return call.outputs(function, arrays)


def float_fields(arrays: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
    return [
        field for whole in arrays for field in fields_of(whole).values() if type_of(field).is_float
    ]


def _noise(rng: np.random.Generator, size: float, shape: tuple[int, ...]) -> NDArray[Any]:
    """Uniform, with a standard deviation of `size`. Bytes are several times quicker than floats."""
    steps = rng.integers(-127, 128, shape, np.int8)
    return np.asarray(steps * (size / 73.6) + 1)


def _nudge(
    array: NDArray[Any], size: float, rng: np.random.Generator, domain: tuple[float, float] | None
) -> None:
    array *= _noise(rng, size, array.shape)
    if domain:
        np.clip(array, *domain, out=array)


@contextlib.contextmanager
def _rounding_steps(size: float, rng: np.random.Generator) -> Iterator[Callable[[Any], Any]]:
    """Gives a function that wraps an array, so that every inexact result from it is nudged."""

    class Rounding(np.ndarray[Any, Any]):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
            keywords = {key: plain(value) for key, value in keywords.items()}
            result = getattr(ufunc, method)(*map(plain, inputs), **keywords)
            is_wide = getattr(result, "dtype", None) in (np.float64, np.complex128)
            if is_wide and ufunc.__name__ not in _EXACT:
                for part in fields_of(result := np.asarray(result)).values():
                    # Whole numbers and short fractions come out the same in any type.
                    is_exact = part == part.astype(np.float32)
                    part *= np.where(is_exact, 1, _noise(rng, size, part.shape))
            return wrap(result)

        def __array_function__(self, function: Any, *arguments: Any) -> Any:
            return wrap(super().__array_function__(function, *arguments))

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return value.view(np.ndarray) if isinstance(value, Rounding) else value

    def wrap(value: Any) -> Any:
        return value.view(Rounding) if type(value) is np.ndarray else value

    def wrapping(maker: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return wrap(maker(*arguments, **keywords))

    # Positions and angles start from these, not from an input. The process is gputool's own.
    makers = {name: getattr(np, name) for name in ("arange", "linspace", "indices")}
    vars(np).update({name: functools.partial(wrapping, maker) for name, maker in makers.items()})
    try:
        yield wrap
    finally:
        vars(np).update(makers)


def inputs_per_output(
    function: PythonFunction,
    call: Invocation,
    name: str,
    places: NDArray[Any],
    draws: int,
    rng: np.random.Generator,
) -> float:
    """Makes a share of the inputs NaN, and sees what share of these outputs follows."""
    share, total = FIRST_SHARE, sum(field.size for field in float_fields(call.arrays.values()))

    def draw() -> float:
        arrays = {key: widened(array) for key, array in call.arrays.items()}
        for field in (field for field in float_fields(arrays.values()) if field.size):
            field.flat[rng.integers(field.size, size=rng.binomial(field.size, share))] = np.nan
        return float(np.isnan(call.outputs(function, arrays)[name][places]).mean())

    while share * total >= 8:
        if (followed := sum(draw() for _ in range(draws)) / draws) < SATURATED:
            return -math.log1p(-followed) / share
        share /= SHARE_STEP
    return math.inf
