"""Has NVIDIA's driver encode a CUtensorMap, for which CuPy has no call."""

import ctypes
import functools

import numpy as np

from gputool.devices.cuda.libcuda import LIBCUDA
from gputool.devices.status import KernelFault, Status
from gputool.emulator.tensor_maps import DATA_TYPES, MAP_ALIGNMENT, SWIZZLES
from gputool.spec.plan import TensorMap
from gputool.spec.tensor_maps import TENSOR_MAP, tiling_of

NO_INTERLEAVE, PROMOTE_TO_128_BYTES, FILL_WITH_ZEROS = 0, 2, 0


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL(LIBCUDA)


def encoded(tensor_map: TensorMap, address: int) -> np.generic:
    tiling, axes = tiling_of(tensor_map), len(tensor_map.box)
    room = np.zeros(TENSOR_MAP.itemsize + MAP_ALIGNMENT, np.uint8)
    memory = room[-room.ctypes.data % MAP_ALIGNMENT :][: TENSOR_MAP.itemsize]
    longs, ints = ctypes.c_uint64 * axes, ctypes.c_uint32 * axes
    result = _driver().cuTensorMapEncodeTiled(
        ctypes.c_void_p(memory.ctypes.data),
        DATA_TYPES.index(tiling.type),
        axes,
        ctypes.c_void_p(address),
        longs(*tiling.extents),
        longs(*tiling.byte_strides),
        ints(*tiling.box),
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
