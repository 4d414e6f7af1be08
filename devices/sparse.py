"""Memory that is far larger than the host's, of which only the pages in use exist."""

import mmap
import sys

import numpy as np

from gputool.spec.plan import Bytes

# Python names it only from 3.13 on.
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


def sparse_zeros(nbytes: int) -> Bytes:
    if sys.platform == "win32":
        return np.zeros(nbytes, np.uint8)
    memory = mmap.mmap(-1, max(nbytes, 1), mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.frombuffer(memory, np.uint8, nbytes)
