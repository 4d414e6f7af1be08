"""Checks the arguments, scalars and scratch arrays of a `kernel.yaml`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gputool.messages.errors import UsageError, unknown
from gputool.spec import schema
from gputool.spec.dtypes import Element
from gputool.spec.expressions import Expression
from gputool.spec.languages.language import Language
from gputool.spec.languages.table import LANGUAGES
from gputool.spec.model import ArrayArgument, ScalarArgument
from gputool.spec.plan import Memory, Pointer
from gputool.spec.pointers import pointers_in, without_pointers
from gputool.spec.scalars import leaves, mapped
from gputool.spec.scope import Scope
from gputool.spec.structs import LANES, Types, has_pointers, is_vector
from gputool.spec.tensor_maps import TensorMapRule

# The key that asks for each kind of memory, and what to do in a language that lacks it.
_INSTEAD = {
    Memory.LOCAL: ("role", "Give its bytes as `shared_memory`."),
    Memory.IMAGE: ("image", "Remove it, and pass the array through a pointer."),
    Memory.SYMBOL: ("symbol", "Remove it, and take a __constant pointer."),
}
_INSTEAD[Memory.NORMALIZED] = _INSTEAD[Memory.IMAGE]
_CHANNEL_TYPES = ("float32", "float16", "int8", "int16", "int32", "uint8", "uint16", "uint32")
_NORMALIZED_TYPES = ("int8", "int16", "uint8", "uint16")


def memory_of(item: schema.Argument) -> Memory:
    if item.image:
        return Memory.IMAGE if item.image is True else Memory.NORMALIZED
    return Memory.LOCAL if item.role == "local" else Memory.SYMBOL if item.symbol else Memory.GLOBAL


def check_languages(scope: Scope, item: schema.Argument, languages: Collection[Language]) -> None:
    memory = memory_of(item)
    if item.is_tensor_map and not any(language.has_tensor_maps for language in languages):
        raise _lacks_tensor_maps(scope)
    if not any(language.has(memory) for language in languages):
        key, advice = _INSTEAD[memory]
        others = sorted(name for name, language in LANGUAGES.items() if language.has(memory))
        raise scope.error(key, f"only {' or '.join(others)} has {memory}s. {advice}")


def element_type(scope: Scope, name: str, types: Types, is_array: bool) -> Element:
    if name in schema.GENERIC_TYPES:
        return name
    dtype = types.named(name, f"{scope.prefix}type", schema.GENERIC_TYPES)
    if is_array and is_vector(dtype):
        lane, count = dtype[LANES].base.name, dtype.itemsize // dtype[LANES].base.itemsize
        raise scope.error("type", f"for an array, write {lane}, and add {count} to its shape.")
    if is_array and has_pointers(dtype):
        problem = f"{name} holds a pointer, so it can be passed by value, but not in an array"
        raise scope.error("type", f"{problem}. Give it a `value`, or hold offsets instead.")
    return dtype


def scalar(
    scope: Scope, item: schema.Argument | schema.Scalar, choices: Sequence[Any], types: Types
) -> ScalarArgument:
    dtype = element_type(scope, item.type, types, is_array=False)
    if not isinstance(dtype, str) and is_vector(dtype) and not isinstance(choices[0], list):
        lanes = list(range(1, dtype[LANES].shape[0] + 1))
        listed = [lanes] if isinstance(item, schema.Argument) else lanes
        raise scope.error("value", f"write a vector's value as {listed}.")
    pointers: tuple[Pointer, ...] = ()
    if not isinstance(dtype, str) and has_pointers(dtype):
        pointers = _pointers(scope, item.name, choices, dtype)
        choices = [without_pointers(choice, dtype) for choice in choices]
    values = tuple(mapped(choice, lambda leaf: scope.one("value", leaf)) for choice in choices)
    memory = memory_of(item) if isinstance(item, schema.Argument) else Memory.GLOBAL
    return ScalarArgument(item.name, dtype, values, f"{scope.prefix}value", memory, pointers)


def _pointers(
    scope: Scope, name: str, choices: Sequence[Any], dtype: np.dtype[Any]
) -> tuple[Pointer, ...]:
    """The reference does not get them, so it could not tell choices apart by them."""
    where = f"{scope.prefix}value"
    first, *others = (tuple(pointers_in(choice, dtype, name, where)) for choice in choices)
    if any(pointers != first for pointers in others):
        problem = f"each value of {name} must have the same pointers"
        raise scope.error("value", f"{problem}. For others, add a struct and a launch with `when`.")
    return first


def _lacks_tensor_maps(scope: Scope) -> UsageError:
    able = (name for name, language in LANGUAGES.items() if language.has_tensor_maps)
    return scope.error("type", f"only {' or '.join(able)} has tensor maps. Pass the array itself.")


def tensor_map(
    scope: Scope, item: schema.Typed, arrays: Mapping[str, ArrayArgument], language: Language
) -> TensorMapRule:
    assert item.array and item.box
    if not language.has_tensor_maps:
        raise _lacks_tensor_maps(scope)
    if item.array not in arrays:
        raise scope.error("array", unknown("array", item.array, arrays))
    array = arrays[item.array]
    if array.memory is not Memory.GLOBAL:
        raise scope.error("array", f"{array.name} is a {array.memory}. Make it a plain array.")
    if not isinstance(array.type, str) and (array.type.names or array.type.kind == "c"):
        raise scope.error("array", f"{array.name} must hold real numbers or integers.")
    if len(item.box) != len(array.shape):
        problem = f"give an extent for each of the {len(array.shape)} axes of {array.name}"
        raise scope.error("box", f"{problem}, in the order of its `shape`.")
    box, swizzle = scope.many("box", item.box), scope.one("swizzle", item.swizzle)
    return TensorMapRule(item.name, array.name, box, swizzle)


def scratch(scope: Scope, item: schema.Scratch, types: Types) -> ArrayArgument:
    dtype, shape = element_type(scope, item.type, types, True), scope.many("shape", item.shape)
    initial = scope.optional("initial", item.initial)
    return ArrayArgument(item.name, dtype, shape, "scratch", initial=initial)


def argument(
    scope: Scope, item: schema.Argument, kernel: schema.Kernel, types: Types
) -> ScalarArgument | ArrayArgument:
    if item.shape is None or item.role is None:
        return scalar(scope, item, item.value or (), types)
    if item.image:
        _check_image(scope, item, kernel.dtypes)
    return ArrayArgument(
        item.name,
        element_type(scope, item.type, types, is_array=True),
        scope.many("shape", item.shape),
        item.role,
        scope.many("range", item.range or ()),
        item.optional,
        scope.many("strides", item.strides or ()),
        _in_place(scope, item, kernel.arguments),
        memory_of(item),
        item.unordered,
    )


def _check_image(scope: Scope, item: schema.Argument, dtypes: Sequence[str]) -> None:
    allowed = _CHANNEL_TYPES if item.image is True else _NORMALIZED_TYPES
    for name in set(dtypes if item.type == "real" else [item.type]) - set(allowed):
        raise scope.error("type", unknown(f"type for a {memory_of(item)}", name, allowed))


def _in_place(
    scope: Scope, item: schema.Argument, others: Sequence[schema.Argument]
) -> tuple[str, Expression] | None:
    if not item.in_place:
        return None
    alike = [
        other.name
        for other in others
        if (other.role, other.type, other.shape, other.strides, memory_of(other))
        == ("in", item.type, item.shape, None, Memory.GLOBAL)
    ]
    if item.in_place.of not in alike:
        problem = unknown("input of the same type and shape", item.in_place.of, alike)
        raise scope.error("in_place.of", problem)
    return item.in_place.of, scope.one("in_place.when", item.in_place.when)


def expressions_of(item: ScalarArgument | ArrayArgument) -> Iterator[Expression]:
    if isinstance(item, ScalarArgument):
        yield from leaves(list(item.values))
    else:
        yield from (*item.shape, *item.range, *item.strides)
        yield from [item.in_place[1]] if item.in_place else []


def first_number_type(dtype: np.dtype[Any]) -> str:
    return first_number_type(dtype[0].base) if dtype.names else dtype.name
