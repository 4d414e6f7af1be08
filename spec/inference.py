"""Works out the problem that a call's arrays describe."""

from collections.abc import Mapping
from typing import Any

from gputool.spec.errors import UsageError, unknown
from gputool.spec.model import ArrayArgument, KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem

# The shape and the dtype's name of each array that was passed.
Described = Mapping[str, tuple[tuple[int, ...], str]]


def check_keywords(spec: KernelSpec, given: Mapping[str, Any]) -> None:
    known = [*(argument.name for argument in spec.arguments), *spec.sizes]
    for name in given:
        if name not in known:
            advice = f" {name} is an option: give it to gputool.load." * (name in spec.options)
            raise UsageError(
                f"{spec.name}: {unknown('argument', name, dict.fromkeys(known))}{advice}"
            )
    for array in spec.arrays:
        if array.name not in given and array.role != "out" and not array.optional:
            raise UsageError(f"{spec.name}: the array {array.name} is missing. Pass it by keyword.")


def _is_optional(spec: KernelSpec, axis: str) -> bool:
    return axis in spec.sizes and spec.sizes[axis].optional


def _axes(spec: KernelSpec, array: ArrayArgument, rank: int) -> list[str]:
    """The expression for each axis of a passed array, which may lack the optional ones."""
    axes = [extent.text for extent in array.shape]
    return axes if rank == len(axes) else [axis for axis in axes if not _is_optional(spec, axis)]


def infer_problem(
    spec: KernelSpec,
    options: Mapping[str, Value],
    arrays: Described,
    sizes: Mapping[str, int],
    dtype: str | None,
) -> tuple[Problem, dict[str, tuple[int, ...]]]:
    """Returns the problem, and the shape in which the caller expects each array."""
    passed = [array for array in spec.arrays if array.name in arrays]
    dtype = dtype or next((arrays[array.name][1] for array in passed if array.type == "real"), None)
    found = dict(sizes)
    for argument in passed:
        shape = arrays[argument.name][0]
        for axis, extent in zip(_axes(spec, argument, len(shape)), shape, strict=False):
            if axis in spec.sizes:
                found.setdefault(axis, extent)
    problem = Problem.create(spec, dtype, options, found)
    problem.check()
    shapes = {}
    for argument, array in zip(spec.arrays, problem.arrays, strict=True):
        pairs = zip(argument.shape, array.shape, strict=True)
        short = tuple(
            n for axis, n in pairs if not _is_optional(spec, axis.text) or axis.text in found
        )
        shapes[array.name] = short
        if array.name not in arrays:
            continue
        shape, actual = arrays[array.name]
        if actual != array.dtype:
            raise UsageError(f"{spec.name}: {array.name} is {actual}, but must be {array.dtype}.")
        if shape not in (short, array.shape):
            wanted = f"[{', '.join(map(str, argument.shape))}] = {list(short)}"
            unseen = [name for name in problem.stated if name not in found]
            advice = f" These sizes can be passed by keyword: {', '.join(unseen)}." * bool(unseen)
            raise UsageError(
                f"{spec.name}: {array.name} has shape {list(shape)}, not {wanted}.{advice}"
            )
    return problem, shapes
