"""Arguments that are passed by value: numbers, complex numbers, vectors and structs."""

import ast
import numbers
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import OutOfRange, UsageError, unknown
from gputool.spec.dtypes import type_of
from gputool.spec.structs import LANES, describe, is_all_pointers, is_vector

# One value: a leaf, or lists and mappings of them.
Tree = Any
MAX_TEXT = 10_000


def mapped(tree: Tree, change: Callable[[Any], Any]) -> Tree:
    if isinstance(tree, dict):
        return {key: mapped(item, change) for key, item in tree.items()}
    return [mapped(item, change) for item in tree] if isinstance(tree, list) else change(tree)


def leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(item)
    else:
        yield tree


def as_held(value: Any) -> Any:
    """A number, or text that `packed` reads and that is one word on a command line."""
    if isinstance(value, np.generic | np.ndarray):
        return as_held(unpacked(value) if not value.ndim else value.tolist())
    if isinstance(value, numbers.Real | str):
        return value
    plain = mapped(value, lambda leaf: leaf.tolist() if hasattr(leaf, "tolist") else leaf)
    return repr(plain).replace(" ", "").replace("'", '"')


def packed(value: Tree, dtype: np.dtype[Any], name: str, where: str) -> np.generic:
    """The bytes that the kernel is given, with null for each pointer."""
    if isinstance(value, str) and len(value) < MAX_TEXT and dtype.kind in "cV":
        try:
            value = ast.literal_eval(value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            raise UsageError(f"{where}: {name} is {describe(dtype)}, not {value!r}.") from None
    target = np.zeros((), dtype)
    _store(value, target[LANES] if is_vector(dtype) else target, name, where)
    result: np.generic = target[()]  # type: ignore[assignment]
    return result


def _store(value: Tree, target: NDArray[Any], name: str, where: str) -> None:
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = unpacked(value)
    if target.ndim:
        check_length(value, len(target), name, where)
        for i, item in enumerate(value):
            _store(item, target[i, ...], f"{name}[{i}]", where)
    elif target.dtype.kind == "c" and isinstance(value, numbers.Complex):
        target[...] = value
    elif target.dtype.kind == "c":
        _store_fields(value, {"real": target.real, "imag": target.imag}, name, where)
    elif target.dtype.names:
        fields = {field: target[field] for field in _value_fields(target.dtype)}
        for field in target.dtype.names:
            if field not in fields and isinstance(value, Mapping) and field in value:
                problem = f"{name}.{field} is a pointer, which `kernel.yaml` sets"
                raise UsageError(f"{where}: {problem}. Leave it out, and give its array by name.")
        _store_fields(value, fields, name, where)
    else:
        row = type_of(target)
        if not isinstance(value, numbers.Real) or (not row.is_float and value % 1 != 0):
            raise UsageError(f"{where}: {name} is {row.name} and cannot be {value!r}.")
        if not row.is_float and not row.limits[0] <= value <= row.limits[1]:
            raise OutOfRange(f"{where}: {name}={value} does not fit its type, {row.name}.")
        target[...] = float(value) if row.is_float else value


def _store_fields(value: Tree, fields: Mapping[str, NDArray[Any]], name: str, where: str) -> None:
    check_fields(value, fields, name, where)
    for field, target in fields.items():
        _store(value[field], target, f"{name}.{field}", where)


def _value_fields(dtype: np.dtype[Any]) -> list[str]:
    """A value leaves out the pointers."""
    return [field for field in dtype.names or () if not is_all_pointers(dtype[field])]


def check_length(value: Tree, length: int, name: str, where: str) -> None:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != length:
        problem = f"{name} has {length} elements, and cannot be {str(value)[:60]}"
        raise UsageError(f"{where}: {problem}. List them all.")


def check_fields(value: Tree, fields: Collection[str], name: str, where: str) -> None:
    if not isinstance(value, Mapping):
        example = ", ".join(f"{field}: ..." for field in fields)
        raise UsageError(f"{where}: {name} cannot be {str(value)[:60]}. Write it as {{{example}}}.")
    for key in value:
        if key not in fields:
            raise UsageError(f"{where}: {name}: {unknown('field', key, fields)}")
    for field in fields:
        if field not in value:
            raise UsageError(f"{where}: {name} has no value for its field {field}. Add one.")


def unpacked(value: Any) -> Any:
    """As Python functions get it: a number, an array for a vector, and a dict for a struct."""
    if value.dtype.names is None:
        return value.astype(type_of(value).widened.numpy) if value.ndim else value.item()
    if value.ndim:
        return value.copy()
    fields = {name: unpacked(value[name]) for name in _value_fields(value.dtype)}
    return fields.get(LANES, fields)
