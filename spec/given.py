"""A user's own input arrays, and the problem that they describe."""

import dataclasses
import hashlib
import os
import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gputool.messages.commands import Variable
from gputool.messages.errors import UsageError, unknown
from gputool.spec.dtypes import fields_of, type_of
from gputool.spec.inference import checked_shapes, infer_problem
from gputool.spec.model import ArrayArgument, KernelSpec
from gputool.spec.plan import Array, Value
from gputool.spec.problem import Given, Problem
from gputool.spec.tensors import host_array

# Each an array, or the path of an .npy file.
Inputs = Mapping[str, ArrayLike | str | os.PathLike[str]]
# NumPy reads a header as Python, and passes on what that raises.
_BAD_HEADER = (SyntaxError, tokenize.TokenError, TypeError, RecursionError, LookupError)


def read_array(path: Path) -> NDArray[Any]:
    """Mapped, so that a header cannot ask for more memory than the file has bytes."""
    if not path.is_file():
        raise UsageError(f"{path}: no such file. Name an .npy file.")
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, OSError, EOFError, OverflowError, *_BAD_HEADER) as error:
        advice = "Save one array of numbers with numpy.save, and 8-bit floats as .view('V1')."
        raise UsageError(f"{path}: not an .npy file of numbers: {error}. {advice}") from None


def given_problem(
    spec: KernelSpec,
    inputs: Inputs,
    dtype: str | None,
    options: Mapping[str, Value],
    sizes: Mapping[str, int],
    parameters: Mapping[str, Value],
) -> Problem:
    base = Problem.create(spec, dtype, options, sizes)
    arguments = {array.name: array for array in spec.arrays if array.role != "out"}
    arrays, files = {}, dict[str, str]()
    for name, value in inputs.items():
        if name not in arguments:
            raise UsageError(f"{spec.name}: {unknown('input array', name, arguments)}")
        files[name] = Variable(name)
        if isinstance(value, str | os.PathLike):
            files[name], value = os.fspath(value), read_array(Path(value))
        arrays[name] = _typed(host_array(value, name), base.dtype_of(arguments[name]))
        if not arrays[name].size:
            raise UsageError(f"{spec.name}: {name} is empty, so there is nothing to check.")
    # The caller's strides would otherwise choose a layout.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    problem, found = infer_problem(spec, options, arrays, sizes, dtype, parameters)
    checked_shapes(problem, arrays, found)
    summary, stored = hashlib.sha256(), {}
    for argument, array in zip(problem.array_arguments, problem.arrays, strict=True):
        if array.name in arrays:
            _check_range(problem, argument, arrays[array.name])
            stored[array.name] = _as_stored(arrays[array.name], array)
            summary.update(array.name.encode() + stored[array.name].tobytes())
    return dataclasses.replace(problem, given=Given(stored, files, summary.hexdigest()))


def _typed(array: NDArray[Any], wanted: np.dtype[Any]) -> NDArray[Any]:
    """numpy.save writes bfloat16 and the 8-bit floats as bytes of no type."""
    is_untyped = array.dtype.type is np.void and not array.dtype.names
    return array.view(wanted) if is_untyped and array.itemsize == wanted.itemsize else array


def _as_stored(values: NDArray[Any], array: Array) -> NDArray[Any]:
    memory = np.zeros(array.span if array.strides else array.shape, array.dtype)
    array.view(memory)[...] = values.reshape(array.shape)
    return memory


def _check_range(problem: Problem, argument: ArrayArgument, values: NDArray[Any]) -> None:
    if (domain := problem.domain(argument)) is None:
        return
    for name, field in bounded_fields(values, argument.name).items():
        wide = field.astype(type_of(field).widened.numpy)
        ends = np.array(domain).astype(field.dtype) if type_of(field).is_float else domain
        inside = (wide >= min(domain[0], ends[0])) & (wide <= max(domain[1], ends[1]))
        if not inside.all():
            stray = f"{name} holds {wide[~inside].flat[0]}, outside its range {list(domain)}"
            raise UsageError(f"{problem.spec.name}: {stray}. Widen `range`, or give other values.")


def bounded_fields(array: NDArray[Any], name: str) -> dict[str, NDArray[Any]]:
    """Those that a `range` holds for. In a struct with floats, it leaves the integers free."""
    fields = fields_of(array, name)
    return {name: field for name, field in fields.items() if type_of(field).is_float} or fields
