"""Works out the problem that a call's arrays describe."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from gputool.messages.errors import UsageError, unknown
from gputool.spec.expressions import Expression
from gputool.spec.model import ArrayArgument, KernelSpec
from gputool.spec.plan import Value
from gputool.spec.planning import with_derived
from gputool.spec.problem import Problem
from gputool.spec.structs import describe, is_alike


def check_keywords(spec: KernelSpec, given: Mapping[str, Any]) -> None:
    known = [*(argument.name for argument in spec.arguments), *spec.sizes]
    for name in given:
        if name not in known:
            advice = (
                f" {name} is an option: give it to gputool.load." if name in spec.options else ""
            )
            raise UsageError(
                f"{spec.name}: {unknown('argument', name, dict.fromkeys(known))}{advice}"
            )
    for array in spec.arrays:
        if array.name not in given and array.role != "out" and not array.optional:
            raise UsageError(f"{spec.name}: the array {array.name} is missing. Pass it by keyword.")


def _is_optional(spec: KernelSpec, axis: Expression) -> bool:
    return axis.text in spec.sizes and spec.sizes[axis.text].optional


def _shape(spec: KernelSpec, array: Any) -> tuple[int, ...]:
    return (math.prod(array.shape),) if spec.any_shape else tuple(array.shape)


def _observed(
    spec: KernelSpec, argument: ArrayArgument, array: Any
) -> Iterator[tuple[Expression, int]]:
    """Each expression of the argument's layout, with the value that the array gives it."""
    shape, axes = _shape(spec, array), list(argument.shape)
    if len(shape) != len(axes):
        axes = [axis for axis in axes if not _is_optional(spec, axis)]
    yield from zip(axes, shape, strict=False)
    # An array with other strides than these is copied into the default layout.
    steps = [divmod(stride, array.dtype.itemsize) for stride in array.strides]
    if not array.flags.c_contiguous and all(step > 0 and not rest for step, rest in steps):
        yield from zip(argument.strides, (step for step, _ in steps), strict=False)


def _solve(base: Problem, observed: list[tuple[Expression, int]], found: dict[str, int]) -> None:
    """Adds each size that one extent settles, being the size itself or linear in it."""
    spec = base.spec
    for expression, extent in observed:
        if expression.text in spec.sizes:
            found.setdefault(expression.text, extent)
    for expression, extent in observed * 2:
        lines = {}
        for name in set(spec.sizes) - set(found):
            names = with_derived({**base.names, **found, name: np.arange(1, 4)}, spec.derived)
            first, second, third = np.broadcast_to(expression.values(names), 3)
            if first != third:
                lines[name] = (first, second - first if third - second == second - first else 0)
        for name, (first, slope) in lines.items():
            if len(lines) == 1 and slope > 0 and (extent - first) % slope == 0:
                found[name] = int(1 + (extent - first) // slope)


def infer_problem(
    spec: KernelSpec,
    options: Mapping[str, Value],
    arrays: Mapping[str, Any],
    sizes: Mapping[str, int],
    dtype: str | None,
    parameters: Mapping[str, Value],
) -> tuple[Problem, Collection[str]]:
    """Returns the problem, and the sizes that were told or found."""
    passed = [argument for argument in spec.arrays if argument.name in arrays]
    dtype = dtype or next((arrays[a.name].dtype.name for a in passed if a.type == "real"), None)
    found = dict(sizes)
    observed = [
        pair
        for argument in sorted(passed, key=lambda array: bool(spec.shaping) and array.role == "out")
        for pair in _observed(spec, argument, arrays[argument.name])
    ]
    _solve(Problem.create(spec, dtype, options, sizes).under(parameters), observed, found)
    for name, rule in spec.sizes.items():
        if rule.required and name not in found:
            raise UsageError(f"{spec.name}: the arrays do not tell {name}. Pass it by keyword.")
    empty = {name: 0 for name, extent in found.items() if not extent and name not in sizes}
    problem = Problem.create(spec, dtype, options, {n: found[n] for n in found if n not in empty})
    if not (problem := problem.resized(empty).under(parameters)).is_empty:
        problem.check()
    for name in set(arrays) & set(problem.aliases):
        raise UsageError(
            f"{spec.name}: in place, {problem.aliases[name]} is the output. Omit {name}."
        )
    return problem, found


def checked_shapes(
    problem: Problem, arrays: Mapping[str, Any], found: Collection[str]
) -> dict[str, tuple[int, ...]]:
    """The shape in which the caller expects each array. Those in `arrays` must have it."""
    spec, shapes = problem.spec, {}
    passed = [argument for argument in spec.arrays if argument.name in arrays]
    for argument, array in zip(problem.array_arguments, problem.arrays, strict=True):
        pairs = zip(argument.shape, array.shape, strict=True)
        short = tuple(n for axis, n in pairs if not _is_optional(spec, axis) or axis.text in found)
        shapes[array.name] = tuple(arrays[passed[0].name].shape) if spec.any_shape else short
        # NumPy would make a square of a column and a flat array.
        is_column = spec.any_shape and shapes[array.name][-1:] == (1,) and array.size > 1
        if (given := arrays.get(array.name)) is None:
            continue
        if not is_alike(given.dtype, array.dtype):
            actual, wanted = describe(given.dtype), describe(array.dtype)
            problem_text = f"{array.name} is {actual}, but must be {wanted}"
            raise UsageError(f"{spec.name}: {problem_text}. Convert it with astype.")
        if tuple(given.shape) not in (shapes[array.name], None if is_column else array.shape):
            wanted = f"[{', '.join(map(str, argument.shape))}] = {list(shapes[array.name])}"
            unseen = [name for name in problem.shown_sizes if name not in found]
            advice = (
                f" These sizes can be passed by keyword: {', '.join(unseen)}." if unseen else ""
            )
            shape = list(given.shape)
            advice += " Their numbers of axes differ." * (len(shape) != len(shapes[array.name]))
            raise UsageError(f"{spec.name}: {array.name} has shape {shape}, not {wanted}.{advice}")
    return shapes


def check_complete(problem: Problem, arrays: Collection[str]) -> None:
    for array in problem.arrays:
        if array.name not in arrays and array.size and array.role == "in":
            name = problem.spec.name
            raise UsageError(f"{name}: the array {array.name} is missing. Pass it by keyword.")
