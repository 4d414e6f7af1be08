"""A stand-in for CuPy with two cards, whose kernels run on the emulator. It is no hardware.

Its arrays and errors are those of `gputool run`. It adds CUDA's rules about devices, contexts and
streams, and is strict where CUDA is silent.
"""

from types import SimpleNamespace

import numpy as np

from gputool.hosting.python.cupy import arrays, modules

from . import cuda

__version__ = modules.VERSION
uint8 = np.uint8


class ndarray(arrays.ndarray):
    """It lies on one card, and work on it waits in a stream."""

    data = device = None

    def __new__(cls, shape, dtype, memptr, strides=None):
        self = arrays.over(np.ndarray(shape, dtype, memptr.bytes, strides=strides)).view(type=cls)
        self.data, self.device = memptr, SimpleNamespace(id=memptr.mem.device_id)
        return self

    def __getitem__(self, part):
        view = self._host[part]
        offset = self.data.offset + view.ctypes.data - self._host.ctypes.data
        return ndarray(view.shape, view.dtype, cuda.MemoryPointer(self.data.mem, offset))

    def __setitem__(self, part, other):
        cuda.enqueue(lambda: arrays.ndarray.__setitem__(self, part, other), self.data, other.data)

    def __rmul__(self, factor):
        result = asarray(np.zeros_like(self._host))
        cuda.enqueue(lambda: np.multiply(self._host, factor, out=result._host), self.data)
        return result

    def get(self):
        cuda.card_of(self.data).stream.synchronize()
        return super().get()


def asarray(host):
    """On the current card."""
    array = ndarray(host.shape, host.dtype, cuda.MemoryPointer(cuda.Memory(host.nbytes), 0))
    array.set(host)
    return array
