"""Turns what a Triton kernel is called with into the words that its PTX takes."""

import ctypes
import functools
import importlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputool.emulator.errors import Unsupported
from gputool.emulator.tensor_maps import SWIZZLES, TYPE_NAMES, Tiling
from gputool.hosting.python.session import Session
from gputool.hosting.python.views import View
from gputool.hosting.server.heap import Buffer

_FLOATS: dict[str, Callable[[float], bytes]] = {
    "fp64": struct.Struct("<d").pack,
    "fp32": lambda value: bytes(ctypes.c_float(value)),
    "f32": lambda value: bytes(ctypes.c_float(value)),
    "fp16": lambda value: np.float16(value).tobytes(),
    "bf16": lambda value: bytes(ctypes.c_float(value))[2:],
}
# An integer below this is not taken for a pointer.
LEAST_POINTER = 2**32


class Parameter(NamedTuple):
    name: str
    # Triton's, such as *fp32 or i32.
    type: str
    # Its place among the arguments, and then in each tuple.
    path: tuple[int, ...]


def _flattened(name: str, kind: Any, path: tuple[int, ...]) -> Iterator[Parameter]:
    if isinstance(kind, tuple):
        for i, item in enumerate(kind):
            yield from _flattened(f"{name}[{i}]", item, (*path, i))
    elif kind != "constexpr":
        yield Parameter(name, kind, path)


def parameters_of(signature: dict[str, Any]) -> list[Parameter]:
    return [
        parameter
        for i, (name, kind) in enumerate(signature.items())
        for parameter in _flattened(str(name), kind, (i,))
    ]


@functools.cache
def _sides() -> Any:
    """Triton works without PyTorch, so this waits for a tensor."""
    return importlib.import_module("gputool.hosting.python.pytorch.sides")


class Arguments:
    """Those of one launch."""

    def __init__(
        self,
        owner: Session,
        parameters: Sequence[Parameter],
        given: Any,
        descriptors: Sequence[Any],
    ) -> None:
        """`descriptors` is what Triton has chosen for the tensor map of each, if they have maps."""
        chosen = iter(descriptors)
        self._tensors, self.parameters, self.given = owner.tensors, parameters, given
        self.values: list[int | bytes] = []
        self.views: list[View] = []
        # The storages that it is given real addresses of, in a table or as integers.
        self.indirect: list[Buffer] = []
        for parameter in parameters:
            value = given
            for index in parameter.path:
                value = value[index]
            if parameter.type[0] == "*":
                self.values.append(self._pointer(parameter, value))
            elif parameter.type.startswith("tensordesc") and descriptors:
                tensor_map = self._tensor_map(parameter, value, next(chosen))
                self.values += [tensor_map, *value.shape, *value.strides]
            elif parameter.type.startswith("tensordesc"):
                self.values += self._descriptor(parameter, value)
            else:
                self.values.append(self._scalar(parameter, value))

    def _descriptor(self, parameter: Parameter, descriptor: Any) -> list[int]:
        """Before sm_90 it is a pointer and numbers. Later versions of Triton have more flags."""
        extents = [*descriptor.shape, *descriptor.strides]
        flags = [descriptor.padding == "nan"] if hasattr(descriptor, "padding") else []
        flags += [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
        return [self._pointer(parameter, descriptor.base), *extents, *flags, *extents]

    def _tensor_map(self, parameter: Parameter, descriptor: Any, chosen: dict[str, Any]) -> bytes:
        if chosen["fp4_padded"] or chosen.get("is_im2col"):
            raise Unsupported("tensor descriptors of 4-bit floats, or for im2col")
        is_rounded = getattr(descriptor, "round_f32_to_tf32", False)
        tiling = Tiling(
            "tfloat32" if is_rounded else TYPE_NAMES[chosen["elem_type"]],
            list(descriptor.shape)[::-1],
            [stride * chosen["elem_size"] for stride in descriptor.strides[:-1]][::-1],
            chosen["block_size"][::-1],
            SWIZZLES[chosen["swizzle"]],
            fills_with_nan=getattr(descriptor, "padding", "") == "nan",
        )
        address = self._pointer(parameter, descriptor.base)
        if flaw := tiling.flaw(address):
            raise RuntimeError(f"Triton Error [CUDA]: invalid argument: {parameter.name} {flaw}")
        return tiling.encoded(address)

    def add_scratch(self, tensor: Any) -> None:
        """Where a kernel keeps the tensor maps that it makes."""
        self.values.append(self._pointer(Parameter("Triton's scratch", "*i8", ()), tensor))

    def _scalar(self, parameter: Parameter, value: Any) -> int | bytes:
        if pack := _FLOATS.get(parameter.type):
            return pack(value)
        if parameter.type[0] not in "iu":
            raise Unsupported(f"an argument of the type {parameter.type}")
        if value >= LEAST_POINTER and (buffer := self._tensors.reach_by_real_address(value)):
            self.indirect.append(buffer)
        return int(value) % 2**64

    def _pointer(self, parameter: Parameter, value: Any) -> int:
        pointer = value or 0 if value is None or isinstance(value, int) else value.data_ptr()
        # `triton.reinterpret` wraps a tensor.
        tensor = getattr(value, "base", value)
        if not hasattr(tensor, "__torch_function__"):
            if place := self._tensors.place_of(pointer):
                self.indirect.append(place[0])
            return place[1] if place else pointer
        if not pointer:
            return 0
        place = self._tensors.place_of(pointer, tensor.element_size())
        if not place or not _sides().can_be_reached(tensor):
            raise ValueError(
                f"Pointer argument {parameter.name} cannot be accessed from Triton (cpu tensor?)"
            )
        self.views.append(View(parameter.name, tensor, *place))
        if parameter.type in ("*i64", "*u64"):
            self.indirect += self._tensors.follow_tables([place[0]])
        return place[1]
