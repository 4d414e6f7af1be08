"""A CUtensorMap as an argument: the array that TMA copies boxes of, and their size and layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.emulator.tensor_maps import DATA_TYPES, MAP_BYTES, Tiling
from gputool.messages.errors import OutOfRange
from gputool.spec.expressions import Expression
from gputool.spec.plan import Array, TensorMap

TENSOR_MAP_TYPE = "tensor_map"
TENSOR_MAP = np.dtype([("tensor_map", np.uint8, MAP_BYTES)])


def tiling_of(tensor_map: TensorMap) -> Tiling:
    """A type that the driver lacks is copied as unsigned integers of its size."""
    dtype = np.dtype(tensor_map.array.dtype)
    return Tiling(
        dtype.name if dtype.name in DATA_TYPES else f"uint{8 * dtype.itemsize}",
        tensor_map.array.shape[::-1],
        tensor_map.byte_strides[-2::-1],
        tensor_map.box[::-1],
        tensor_map.swizzle,
    )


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
        if problem := _problem_of(tensor_map):
            raise OutOfRange(f"the tensor map {self.name} {problem}")
        return tensor_map


def _problem_of(tensor_map: TensorMap) -> str | None:
    array = tensor_map.array
    if tensor_map.byte_strides[-1] != np.dtype(array.dtype).itemsize:
        return f"needs the last axis of {array.name} to be contiguous"
    return tiling_of(tensor_map).flaw()
