"""Checks a call's index arrays, which a kernel would follow out of bounds without a word."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from gputool.messages.errors import UsageError
from gputool.spec.dtypes import has_floats
from gputool.spec.model import ArrayArgument
from gputool.spec.problem import Problem


def _holds_indices(argument: ArrayArgument) -> bool:
    """A range of plain numbers only says what `verify` should try."""
    return any(end.names for end in argument.range)


def arrays_to_check(problem: Problem) -> list[str]:
    return [
        argument.name
        for argument in problem.array_arguments
        if argument.role == "in" and not has_floats(problem.dtype_of(argument))
        if problem.spec.precondition or _holds_indices(argument)
    ]


def check_preconditions(problem: Problem, arrays: Mapping[str, NDArray[Any]]) -> None:
    spec = problem.spec
    for argument in spec.arrays:
        values = arrays.get(argument.name)
        if (
            values is not None
            and values.size
            and _holds_indices(argument)
            and not values.dtype.names
        ):
            domain, low, high = problem.domain(argument), values.min(), values.max()
            if domain and (low < domain[0] or high > domain[1]):
                raise UsageError(
                    f"{spec.name}: {argument.name} runs from {low} to {high}, outside its range "
                    f"[{', '.join(map(str, argument.range))}] = {list(domain)}."
                )
    if spec.precondition and (complaint := spec.precondition(**{**problem.names, **arrays})):
        raise UsageError(f"{spec.name}: {complaint}.")
