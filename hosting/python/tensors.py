"""Gives the emulator the storages of PyTorch, CuPy and Numba, over their own bytes.

Each has a window of its own, so a stray index does not land in its neighbour. Pointers are
translated on their way in. Views of one storage share its records, so they race with each other.
"""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from gputool.hosting.python.arrays.storages import STORAGES
from gputool.hosting.python.pytorch.allocator import allocator
from gputool.hosting.server.heap import Buffer, Heap

# The heap and the mapped files of a 64-bit Linux process lie between these.
LOWEST_POINTER, HIGHEST_POINTER = 2**22, 2**47
# A larger array is not searched for pointers.
LARGEST_TABLE = 2**19
# An address this near a storage has strayed from it.
GAP = 256
WRITABLE = 0x200


def _allocators() -> Sequence[Any]:
    return (allocator(), STORAGES) if "torch" in sys.modules else (STORAGES,)


class Tensors:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        # By their real addresses.
        self._buffers: dict[int, Buffer] = {}
        self._in_tables: set[int] = set()

    def forget_freed(self) -> None:
        for source in _allocators() if self._buffers else ():
            while start := source.take_freed():
                if start in self._in_tables:
                    self._in_tables.remove(start)
                    self._heap.space.give_back(start)
                self._heap.drop(self._buffers.pop(start))

    def place_of(self, pointer: int, itemsize: int = 1) -> tuple[Buffer, int] | None:
        """The storage that a real address is in, and the address that it has on the emulator."""
        if buffer := self._buffers.get(pointer):
            return buffer, buffer.address
        for source in _allocators() if LOWEST_POINTER <= pointer < HIGHEST_POINTER else ():
            if start := source.start_of(pointer):
                buffer = self._buffers.get(start) or self._adopt(source, start, itemsize)
                return buffer, buffer.address + pointer - start
        return None

    def _adopt(self, source: Any, start: int, itemsize: int) -> Buffer:
        nbytes = source.adopt(start)
        data = np.ndarray(nbytes, np.uint8, _memory_at(start, nbytes, WRITABLE))
        self._buffers[start] = self._heap.add_tensor(data, itemsize)
        return self._buffers[start]

    def translated(self, value: Any) -> Any:
        """Each pointer in a call's arguments."""
        if isinstance(value, tuple | list):
            return tuple(map(self.translated, value))
        place = self.place_of(value) if isinstance(value, int) else None
        return place[1] if place else value

    def translated_words(self, arguments: bytes) -> bytes:
        """For a CUDA kernel, whose pointers may be anywhere in a struct."""
        whole = len(arguments) // 8 * 8
        words = self.translated(np.frombuffer(arguments[:whole], np.uint64).tolist())
        self.follow_tables(list(filter(None, map(self._heap.near, words))))
        return np.array(words, np.uint64).tobytes() + arguments[whole:]

    def follow_tables(self, tables: Sequence[Buffer]) -> list[Buffer]:
        """Lets a kernel use the real addresses that these hold. Returns what they point to."""
        found: list[Buffer] = []
        for table in tables:
            if table.allocation and table.nbytes <= LARGEST_TABLE and table.nbytes % 8 == 0:
                words = table.allocation.data.view(np.uint64)
                pointers = words[(words >= LOWEST_POINTER) & (words < HIGHEST_POINTER)]
                found += filter(None, map(self.reach_by_real_address, set(pointers.tolist())))
        return found

    def reach_by_real_address(self, pointer: int) -> Buffer | None:
        if not (place := self.place_of(pointer)):
            return None
        buffer, address = place
        if (start := pointer - (address - buffer.address)) not in self._in_tables:
            self._in_tables.add(start)
            self._heap.space.add_host_range(start, buffer.nbytes, GAP, buffer.index)
        return buffer


# A ctypes array would need a new type for each length.
_memory_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
