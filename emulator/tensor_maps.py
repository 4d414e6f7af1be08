"""Encodes a CUtensorMap for the engine, within the limits that cuTensorMapEncodeTiled documents."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import MapType

MAP_BYTES, MAP_ALIGNMENT, ALIGNMENT_BYTES = 128, 64, 16
MAX_AXES, MAX_EXTENT, MAX_STRIDE_BYTES, MAX_BOX_EXTENT, MAX_STEP = 5, 2**32, 2**40, 256, 8
# Their widths in bytes, in the driver's order.
SWIZZLES = (0, 32, 64, 128)
# In the order of CUtensorMapDataType: the engine's type, and its bytes.
_TYPES = {
    "uint8": (MapType.MAP_U8, 1),
    "uint16": (MapType.MAP_U16, 2),
    "uint32": (MapType.MAP_U32, 4),
    "int32": (MapType.MAP_S32, 4),
    "uint64": (MapType.MAP_U64, 8),
    "int64": (MapType.MAP_S64, 8),
    "float16": (MapType.MAP_F16, 2),
    "float32": (MapType.MAP_F32, 4),
    "float64": (MapType.MAP_F64, 8),
    "bfloat16": (MapType.MAP_BF16, 2),
    "float32_ftz": (MapType.MAP_F32_FTZ, 4),
    "tfloat32": (MapType.MAP_TF32, 4),
    "tfloat32_ftz": (MapType.MAP_TF32_FTZ, 4),
}
DATA_TYPES = tuple(_TYPES)
# By the numbers of tensormap.replace.
TYPE_NAMES = {int(number): name for name, (number, _) in _TYPES.items()}


@dataclass(frozen=True)
class Tiling:
    """As the driver takes it: the innermost axis comes first, and has no stride."""

    type: str
    extents: Sequence[int]
    byte_strides: Sequence[int]
    box: Sequence[int]
    swizzle: int = 0
    # Empty if each is 1.
    steps: Sequence[int] = ()
    fills_with_nan: bool = False

    def flaw(self, address: int = 0) -> str | None:
        """What the driver needs, and this lacks."""
        if not 1 <= len(self.extents) <= MAX_AXES:
            return f"needs from 1 to {MAX_AXES} axes, not {len(self.extents)}"
        if address % ALIGNMENT_BYTES:
            return f"needs an address that is a multiple of 16, not {address:#x}"
        if not all(1 <= extent <= MAX_EXTENT for extent in self.extents):
            return "needs extents from 1 to 2**32"
        for stride in self.byte_strides:
            if stride % ALIGNMENT_BYTES or not 0 <= stride < MAX_STRIDE_BYTES:
                return f"needs strides that are multiples of 16 bytes, below 2**40, not {stride:,}"
        if self.fills_with_nan and "float" not in self.type:
            return "needs floats, in order to fill with NaN"
        return self._flaw_of_box()

    def _flaw_of_box(self) -> str | None:
        row_bytes, swizzle = self.box[0] * _TYPES[self.type][1], self.swizzle
        if not all(1 <= side <= MAX_BOX_EXTENT for side in self.box):
            return f"needs a box with sides from 1 to {MAX_BOX_EXTENT}"
        if row_bytes % ALIGNMENT_BYTES:
            return f"needs a box whose rows are multiples of 16 bytes, not {row_bytes}"
        if swizzle not in SWIZZLES:
            return f"needs a swizzle of 0, 32, 64 or 128 bytes, not {swizzle}"
        if swizzle and row_bytes > swizzle:
            return f"needs a box whose rows fit its swizzle of {swizzle} bytes, not {row_bytes}"
        if not all(1 <= step <= MAX_STEP for step in self.steps):
            return f"needs element strides from 1 to {MAX_STEP}"
        return None

    def encoded(self, address: int) -> bytes:
        """It must have no flaw."""
        fields = abi.TensorMap(
            address=address,
            extents=tuple(self.extents),
            strides=(0, *self.byte_strides),
            box=tuple(self.box),
            steps=tuple(self.steps or [1] * len(self.box)),
            rank=len(self.extents) - 1,
            type=_TYPES[self.type][0],
            swizzle=SWIZZLES.index(self.swizzle),
            fill=self.fills_with_nan,
        )
        return bytes(fields) + bytes(MAP_BYTES - ctypes.sizeof(fields))
