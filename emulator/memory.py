"""Global memory, as the launches of one run see it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputool.emulator.engine.abi import Role, Taint

Bytes = NDArray[np.uint8]


@dataclass(eq=False)
class Array:
    name: str
    data: Bytes
    # For messages, and for how finely it is watched.
    itemsize: int = 1
    role: Role = Role.SCRATCH
    starts_unwritten: bool = False

    def __post_init__(self) -> None:
        self.granule_bits = min(self.itemsize & -self.itemsize, 4).bit_length() - 1
        # It lasts from launch to launch, so that each may read what the last wrote.
        self.taint = np.zeros(0 if self.role is Role.READ_ONLY else self.cells, np.uint8)
        if self.starts_unwritten:
            self.taint.fill(Taint.UNWRITTEN)

    @property
    def cells(self) -> int:
        return (self.data.size >> self.granule_bits) + 1
