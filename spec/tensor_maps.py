"""A CUtensorMap as an argument: the array that TMA copies boxes of, and their size and layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.messages.errors import OutOfRange
from gputool.spec.expressions import Expression
from gputool.spec.plan import Array, TensorMap

TENSOR_MAP_TYPE = "tensor_map"
TENSOR_MAP = np.dtype([("tensor_map", np.uint8, 128)])
# The limits that cuTensorMapEncodeTiled documents.
MAX_AXES, MAX_EXTENT, MAX_STRIDE_BYTES, MAX_BOX_EXTENT = 5, 2**32, 2**40, 256
ALIGNMENT_BYTES = 16
SWIZZLES = (0, 32, 64, 128)


@dataclass(frozen=True)
class TensorMapRule:
    name: str
    array: str
    box: tuple[Expression, ...]
    swizzle: Expression

    def evaluated(self, arrays: Sequence[Array], names: Mapping[str, Any]) -> TensorMap:
        """Raises OutOfRange where the driver would refuse it."""
        array = next(array for array in arrays if array.name == self.array)
        box = tuple(extent.integer(names) for extent in self.box)
        tensor_map = TensorMap(self.name, array, box, self.swizzle.integer(names))
        if problem := _array_problem(tensor_map) or _box_problem(tensor_map):
            raise OutOfRange(f"the tensor map {self.name} {problem}")
        return tensor_map


def _array_problem(tensor_map: TensorMap) -> str | None:
    array, (*outer, innermost) = tensor_map.array, tensor_map.byte_strides
    if not all(1 <= extent <= MAX_EXTENT for extent in array.shape):
        return f"needs extents from 1 to 2**32, and {array.name} has the shape {array.shape}"
    if innermost != np.dtype(array.dtype).itemsize:
        return f"needs the last axis of {array.name} to be contiguous"
    for stride in outer:
        if stride % ALIGNMENT_BYTES or stride >= MAX_STRIDE_BYTES:
            wanted = f"strides that are multiples of {ALIGNMENT_BYTES} bytes, below 2**40"
            return f"needs {wanted}, and {array.name} has one of {stride:,}"
    return None


def _box_problem(tensor_map: TensorMap) -> str | None:
    box, swizzle = tensor_map.box, tensor_map.swizzle
    row_bytes = box[-1] * np.dtype(tensor_map.array.dtype).itemsize
    if not all(1 <= extent <= MAX_BOX_EXTENT for extent in box):
        return f"needs a box with extents from 1 to {MAX_BOX_EXTENT}, not {box}"
    if swizzle not in SWIZZLES:
        return f"needs a swizzle of 0, 32, 64 or 128 bytes, not {swizzle}"
    if row_bytes % ALIGNMENT_BYTES:
        return f"needs a box whose rows are multiples of {ALIGNMENT_BYTES} bytes, not {row_bytes}"
    if swizzle and row_bytes > swizzle:
        return f"needs a box whose rows fit its swizzle of {swizzle} bytes, not {row_bytes}"
    return None
