"""Has NVIDIA's driver encode a CUtensorMap, for which CuPy has no call."""

import ctypes
import functools

import numpy as np

from gputool.devices.cuda.libcuda import LIBCUDA
from gputool.devices.status import KernelFault, Status
from gputool.spec.plan import TensorMap
from gputool.spec.tensor_maps import SWIZZLES, TENSOR_MAP

# In the order of CUtensorMapDataType. Any other type is copied as unsigned integers of its size.
DATA_TYPES = (
    *("uint8", "uint16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64", "bfloat16"),
)
NO_INTERLEAVE, PROMOTE_TO_128_BYTES, FILL_WITH_ZEROS = 0, 2, 0
MAP_ALIGNMENT = 64


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL(LIBCUDA)


def encoded(tensor_map: TensorMap, address: int) -> np.generic:
    """The driver takes the innermost axis first, and no stride for that."""
    dtype, axes = np.dtype(tensor_map.array.dtype), len(tensor_map.box)
    type_name = dtype.name if dtype.name in DATA_TYPES else f"uint{8 * dtype.itemsize}"
    room = np.zeros(TENSOR_MAP.itemsize + MAP_ALIGNMENT, np.uint8)
    memory = room[-room.ctypes.data % MAP_ALIGNMENT :][: TENSOR_MAP.itemsize]
    longs, ints = ctypes.c_uint64 * axes, ctypes.c_uint32 * axes
    result = _driver().cuTensorMapEncodeTiled(
        ctypes.c_void_p(memory.ctypes.data),
        DATA_TYPES.index(type_name),
        axes,
        ctypes.c_void_p(address),
        longs(*reversed(tensor_map.array.shape)),
        longs(*reversed(tensor_map.byte_strides[:-1])),
        ints(*reversed(tensor_map.box)),
        ints(*[1] * axes),
        NO_INTERLEAVE,
        SWIZZLES.index(tensor_map.swizzle),
        PROMOTE_TO_128_BYTES,
        FILL_WITH_ZEROS,
    )
    if result:
        problem = f"the driver refused the tensor map {tensor_map.name}, with error {result}"
        raise KernelFault(Status.LAUNCH_FAILED, problem)
    value: np.generic = memory.view(TENSOR_MAP)[0]
    return value
