"""Holds the parameters that an OpenCL driver reports to those that `kernel.yaml` lists."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.devices.signatures import check_order, mismatch
from gputool.devices.status import KernelFault
from gputool.spec.dtypes import DTYPES, DType, rows_of
from gputool.spec.plan import Formal, Memory
from gputool.spec.structs import is_vector

# The first row that is spelt so.
_DTYPES = {row.opencl: row for row in reversed(DTYPES.values())} | {"int64": DTYPES["int64"]}
_DTYPES |= {"uint64": DTYPES["uint64"]}
_BUILT_IN = re.compile(r"([a-z]+|u?int64)(2|3|4|8|16)?\s*\*?")
_WRONG_WIDTH = "gputool_width_"


@dataclass(frozen=True)
class Parameter:
    """As the OpenCL driver reports it. The type is empty where the driver does not say."""

    name: str
    type: str
    is_local: bool

    @property
    def is_pointer(self) -> bool:
        return self.type.endswith("*")

    @property
    def is_sampler(self) -> bool:
        return self.type == "sampler_t"

    @property
    def element(self) -> tuple[DType, int] | None:
        """The type and its lanes. None for a typedef or a struct."""
        found = _BUILT_IN.fullmatch(self.type.replace("unsigned ", "u"))
        return (_DTYPES[found[1]], int(found[2] or 1)) if found and found[1] in _DTYPES else None


def check_signature(entry: str, parameters: list[Parameter], formals: Sequence[Formal]) -> None:
    # A last __local pointer that is not listed receives the dynamic shared memory.
    listed_locals = sum(formal.memory is Memory.LOCAL for formal in formals)
    unlisted = sum(parameter.is_local for parameter in parameters) - listed_locals
    taken = parameters[:-1] if unlisted > 0 and parameters[-1].is_local else parameters
    shown = (f"{'__local ' * item.is_local}{item.type} {item.name}" for item in parameters)
    declared = f"{entry}({', '.join(shown)})"
    if len(taken) != len(formals):
        advice = ". List each __local pointer with the role local" * (unlisted > 0)
        raise mismatch(f"{len(formals)} are listed, but {declared} takes {len(taken)}{advice}")
    check_order([item.name for item in taken], [formal.name for formal in formals], declared)
    for position, (parameter, formal) in enumerate(zip(taken, formals, strict=True), 1):
        if parameter.type and not _accepts(parameter, formal):
            raise mismatch(f"argument {position} is {formal}, but the source has {declared}")


def _accepts(parameter: Parameter, formal: Formal) -> bool:
    is_image = re.fullmatch(r"image[123]d\w*_t", parameter.type) is not None
    if is_image or formal.memory.is_image:
        return is_image and formal.memory.is_image
    if parameter.is_local != (formal.memory is Memory.LOCAL):
        return False
    if parameter.is_sampler:
        return not formal.is_array and np.dtype(formal.dtype).kind in "iu"
    if formal.is_literal:
        return _takes_literal(parameter, float(formal.name))
    if parameter.is_pointer != formal.is_array:
        return False
    if parameter.element is None:
        return True
    (actual, lanes), dtype = parameter.element, np.dtype(formal.dtype)
    width = actual.itemsize * (4 if lanes == 3 else lanes)
    if not formal.is_array and width != dtype.itemsize:
        return False
    listed = rows_of(dtype)[0]
    # Bytes, structs, and halves held as shorts are often read through another type on purpose.
    if (dtype.names and not is_vector(dtype)) or (
        formal.is_array and 1 in (actual.itemsize, listed.itemsize)
    ):
        return True
    if listed.is_storage and not actual.is_float:
        return formal.is_array or actual.itemsize == listed.itemsize
    return actual is listed or (
        not (actual.is_float or listed.is_float) and actual.itemsize == listed.itemsize
    )


def _takes_literal(parameter: Parameter, number: float) -> bool:
    if parameter.is_pointer or parameter.element is None:
        return number == 0 or not parameter.is_pointer
    row, lanes = parameter.element
    fits = row.is_float or (number % 1 == 0 and row.limits[0] <= number <= row.limits[1])
    return fits and (lanes == 1 or number == 0)


def literal_for(parameter: Parameter, number: float) -> Any:
    """None is a null pointer."""
    if parameter.is_pointer:
        return None
    row, lanes = parameter.element or (DTYPES["int32" if type(number) is int else "float32"], 1)
    return np.full(4 if lanes == 3 else lanes, number, row.numpy)


def opaque_pairs(
    parameters: Sequence[Parameter], formals: Sequence[Formal]
) -> list[tuple[Parameter, Formal]]:
    """Those whose width only the compiler knows: values, and arrays of structs."""
    return [
        (parameter, formal)
        for parameter, formal in zip(parameters, formals, strict=False)
        if parameter.type and parameter.element is None and not formal.memory.is_image
        if not parameter.is_pointer or np.dtype(formal.dtype).names
        if parameter.type != "void*" and not parameter.is_sampler
    ]


def width_checks(pairs: Sequence[tuple[Parameter, Formal]]) -> str:
    """OpenCL C that does not compile if a width differs, and then shows the true one."""
    lines = []
    for i, (parameter, formal) in enumerate(pairs):
        size, listed = f"sizeof({parameter.type.rstrip('*')})", np.dtype(formal.dtype).itemsize
        is_right = f"{size} == {listed}" + f" || {size} == 1" * parameter.is_pointer
        extents = (listed, f"({is_right}) ? {listed} : {size}")
        lines += [f"extern __constant char {_WRONG_WIDTH}{i}[{extent}];" for extent in extents]
    return "\n".join(["", '#line 1 "kernel.yaml"', *lines, ""])


def wrong_width(log: str, pairs: Sequence[tuple[Parameter, Formal]]) -> KernelFault | None:
    if not (found := re.search(rf"'{_WRONG_WIDTH}(\d+)'(?:.*?\[(\d+)\]')?", log)):
        return None
    (parameter, formal), actual = pairs[int(found[1])], found[2] or "another number of"
    theirs = f"{parameter.type.rstrip('*')} in the source has {actual} bytes"
    return mismatch(f"{formal} has {np.dtype(formal.dtype).itemsize} bytes, but {theirs}")
