"""The pointers in a struct that is passed by value. Each names an array, or is null.

A value holds only a struct's other fields, because an address is not known until a launch.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gputool.messages.errors import UsageError
from gputool.spec.plan import Pointer
from gputool.spec.scalars import Tree, check_fields, check_length
from gputool.spec.structs import POINTER, has_pointers, is_all_pointers


def pointers_in(
    value: Tree, dtype: np.dtype[Any], name: str, where: str, offset: int = 0
) -> Iterator[Pointer]:
    """Those that are not null, from a value as `kernel.yaml` has it."""
    if not has_pointers(dtype):
        return
    if dtype.shape:
        check_length(value, dtype.shape[0], name, where)
        element = np.dtype((dtype.base, dtype.shape[1:]))
        for i, item in enumerate(value):
            start = offset + i * element.itemsize
            yield from pointers_in(item, element, f"{name}[{i}]", where, start)
    elif dtype != POINTER:
        assert dtype.fields
        check_fields(value, dtype.fields, name, where)
        for field, (inner, start, *_) in dtype.fields.items():
            yield from pointers_in(value[field], inner, f"{name}.{field}", where, offset + start)
    elif isinstance(value, str) and value.isidentifier():
        yield Pointer(name, offset, value)
    elif value not in (0, "0"):
        problem = f"{name} is a pointer, and cannot be {str(value)[:60]}"
        raise UsageError(f"{where}: {problem}. Name an array, or write 0 for a null pointer.")


def without_pointers(value: Tree, dtype: np.dtype[Any]) -> Tree:
    """The rest of a value that `pointers_in` has accepted."""
    if not has_pointers(dtype):
        return value
    if isinstance(value, list):
        return [without_pointers(item, dtype) for item in value]
    return {
        field: without_pointers(item, dtype[field].base)
        for field, item in value.items()
        if not is_all_pointers(dtype[field])
    }


def with_addresses(
    struct: np.generic, pointers: Iterable[Pointer], address_of: Callable[[str], int]
) -> np.generic:
    memory = np.frombuffer(bytearray(struct.tobytes()), np.uint64)
    for pointer in pointers:
        memory[pointer.offset // POINTER.itemsize] = address_of(pointer.array)
    filled: np.generic = memory.view(struct.dtype)[0]
    return filled
