"""A stand-in for CuPy with two cards, whose kernels run on the emulator. It is no hardware.

It holds CUDA's rules about devices, contexts and streams, and is strict where CUDA is silent.
"""

from types import SimpleNamespace

import numpy as np

from . import cuda

__version__ = "14.0"
uint8 = np.uint8


class ndarray:
    def __init__(self, shape, dtype, memptr, strides=None):
        self.data, self.device = memptr, SimpleNamespace(id=memptr.mem.device_id)
        self._view = np.ndarray(shape, dtype, memptr.bytes, strides=strides)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "strides", "nbytes", "size", "ndim", "flags", "itemsize"):
            return getattr(self._view, name)
        raise AttributeError(name)

    def __getitem__(self, part):
        view = self._view[part]
        offset = self.data.offset + view.ctypes.data - self._view.ctypes.data
        return ndarray(view.shape, view.dtype, cuda.MemoryPointer(self.data.mem, offset))

    def __setitem__(self, part, other):
        cuda.enqueue(lambda: self._view.__setitem__(part, other._view), self.data, other.data)

    def __rmul__(self, factor):
        result = asarray(np.zeros_like(self._view))
        cuda.enqueue(lambda: np.multiply(self._view, factor, out=result._view), self.data)
        return result

    def get(self):
        cuda.card_of(self.data).stream.synchronize()
        return self._view.copy()


def asarray(host):
    """On the current card."""
    array = ndarray(host.shape, host.dtype, cuda.MemoryPointer(cuda.Memory(host.nbytes), 0))
    array._view[...] = host
    return array
