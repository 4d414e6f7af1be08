"""Holds the arguments of a raw kernel to its parameters' types, which CuPy does not do."""

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from gputool.hosting.python.cupy.arrays import ndarray
from gputool.hosting.python.cupy.memory import MemoryPointer
from gputool.scaffolding.types import number_type
from gputool.spec.dtypes import DTYPES

_CUPYS = {
    **{"thrust::complex<float>": "complex64", "thrust::complex<double>": "complex128"},
    **{"float16": "float16", "__half2": "float16", "__nv_bfloat162": "bfloat16"},
    **{"__nv_bfloat16": "bfloat16", "signed char": "int8", "long": "int64"},
}


class Parameter(NamedTuple):
    name: str
    # As C++ spells it.
    spelling: str
    nbytes: int

    @property
    def is_pointer(self) -> bool:
        return self.spelling.endswith("*")

    def __str__(self) -> str:
        return f"`{' '.join(self.spelling.split()).replace(' *', '*')} {self.name}`"


@functools.cache
def _element(spelling: str) -> tuple[np.dtype[Any], int] | None:
    """Its type and its lanes. None for a struct."""
    if "*" in spelling:
        return np.dtype(np.uint64), 1
    number = (_CUPYS[spelling], 1) if spelling in _CUPYS else number_type(spelling)
    return (np.dtype(DTYPES[number[0]].numpy), number[1]) if number else None


def _part_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


@functools.lru_cache(1024)
def _can_point_to(spelling: str, given: np.dtype[Any]) -> bool:
    target = re.sub(r"\s*\*$", "", spelling).strip()
    if target in ("void", "char") or given.names or not (element := _element(target)):
        return True
    declared, lanes = element
    # Kernels copy anything as vectors of integers.
    if declared.kind in "iu" and lanes > 1:
        return True
    if given.kind in "biu" and (declared.kind in "biu" or declared.kind == "V"):
        return declared.itemsize == given.itemsize
    return _part_of(declared) == _part_of(given)


def _fits(number: int, declared: np.dtype[Any]) -> bool:
    if declared.kind == "b":
        return number in (0, 1)
    # As in C, -1 stands for the largest of an unsigned type.
    bits = 8 * declared.itemsize
    return -(1 << bits - 1) <= number < 1 << bits - (declared.kind == "i")


def _described(value: Any) -> str:
    if isinstance(value, ndarray):
        return f"a CuPy array of {value._host.dtype}"
    if isinstance(value, np.generic | np.ndarray):
        return f"a NumPy {value.dtype}"
    if isinstance(value, int | float | complex):
        return f"a Python {type(value).__name__}, which CuPy passes as {np.asarray(value).dtype}"
    return "a pointer"


def mismatch(parameter: Parameter, value: Any) -> str | None:
    """What is wrong with this argument, and how to mend it."""
    if parameter.is_pointer:
        advice = _for_a_pointer(parameter, value)
    else:
        advice = _for_a_value(parameter, value)
    return advice and f"{parameter} is given {_described(value)}. {advice}"


def _for_a_pointer(parameter: Parameter, value: Any) -> str | None:
    if isinstance(value, ndarray):
        if _can_point_to(parameter.spelling, value._host.dtype):
            return None
        return "The kernel takes its bytes for the other type. Convert it with `astype`"
    if value is None or isinstance(value, MemoryPointer | int | np.int64 | np.uint64):
        return None
    return "Pass it a CuPy array"


def _for_a_value(parameter: Parameter, value: Any) -> str | None:
    element = _element(parameter.spelling.strip())
    is_address = element and element[0].kind in "iu" and parameter.nbytes == 8
    if value is None or isinstance(value, MemoryPointer):
        return None if is_address else "Pass it a number"
    if isinstance(value, ndarray):
        is_meant = is_address and value._host.size > 1
        return None if is_meant else "The kernel gets its address. Pass `.item()` as a NumPy number"
    given = np.asarray(value)
    if not element or element[1] > 1 or given.dtype.names:
        is_enum = given.dtype.kind in "iu" and given.nbytes >= parameter.nbytes
        if is_enum or given.nbytes == parameter.nbytes:
            return None
        return f"That has {given.nbytes} bytes, and the parameter has {parameter.nbytes}"
    declared = element[0]
    if declared.kind in "biu" and given.dtype.kind in "biu" and given.nbytes >= parameter.nbytes:
        # A card takes the first bytes, which are the low ones.
        if given.nbytes == parameter.nbytes or _fits(int(given.item()), declared):
            return None
        return f"{given.item():,} does not fit it"
    return None if given.dtype == declared else f"Pass `numpy.{declared.name}(...)`"
