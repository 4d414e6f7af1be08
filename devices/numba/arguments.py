"""How a Numba kernel takes an array."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Pointer = TypeVar("Pointer")


def array_words(
    pointer: Pointer, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> list[Pointer | np.int64]:
    """The first two are for an array that Python owns. Strides are in bytes."""
    before, after = (0, 0, math.prod(shape), itemsize), (*shape, *strides)
    return [*map(np.int64, before), pointer, *map(np.int64, after)]


def number_words(number: NDArray[Any] | np.generic) -> list[Any]:
    return [number.real, number.imag] if number.dtype.kind == "c" else [number]
