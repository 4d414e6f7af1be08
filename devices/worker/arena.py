"""Memory that parent and worker share, through which arrays cross.

It is a file with no name, so nothing is left behind after `kill -9`, and the small /dev/shm of a
container does not limit it.
"""

import ctypes
import mmap
import os
import sys
import tempfile
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputool.spec.dtypes import grain_of
from gputool.spec.plan import Array, Bytes

MFD_CLOEXEC = 1


@dataclass(frozen=True)
class Region:
    """Where an array lies in the arena, with `guard` bytes on each side of it."""

    array: Array
    offset: int
    guard: int

    @property
    def nbytes(self) -> int:
        return self.array.nbytes + 2 * self.guard

    def whole(self, memory: Bytes) -> Bytes:
        return memory[self.offset : self.offset + self.nbytes]

    def body(self, memory: Bytes) -> Bytes:
        return self.whole(memory)[self.guard : self.nbytes - self.guard]

    def parts(self, memory: Bytes) -> list[NDArray[Any]]:
        """The guard before, the array, and the guard after, all flat. Guards are of its grain."""
        whole, end = self.whole(memory), self.nbytes - self.guard
        before, body, after = whole[: self.guard], whole[self.guard : end], whole[end:]
        grain = grain_of(self.array.dtype).numpy
        return [before.view(grain), body.view(self.array.dtype), after.view(grain)]


def nameless_file() -> int:
    """The descriptor of a new, empty file. On Linux it needs no writable folder."""
    # Through the C library, as conda's Python is built without os.memfd_create.
    create = getattr(ctypes.CDLL(None), "memfd_create", None) if sys.platform == "linux" else None
    if create and (descriptor := int(create(b"gputool", MFD_CLOEXEC))) >= 0:
        return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Arena:
    def __init__(self) -> None:
        # `handle` is what the worker opens: an inherited descriptor, or on Windows a path.
        self.handle: int | str
        if sys.platform == "win32":
            created, self.handle = tempfile.mkstemp()
            self._descriptor = os.open(self.handle, os.O_RDWR | os.O_TEMPORARY)
            os.close(created)
        else:
            self._descriptor = self.handle = nameless_file()
        self.inherited = [self.handle] if isinstance(self.handle, int) else []
        self.memory: Bytes = np.empty(0, np.uint8)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def lay_out(self, arrays: tuple[Array, ...], guard: int) -> list[Region]:
        regions, end = [], 0
        for array in arrays:
            regions.append(Region(array, end, guard))
            end += (regions[-1].nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        if end > self.memory.size:
            if sys.platform != "win32":
                os.ftruncate(self._descriptor, end)
            self.memory = np.frombuffer(mmap.mmap(self._descriptor, end), np.uint8)
        return regions

    def close(self) -> None:
        self.memory = np.empty(0, np.uint8)
        os.close(self._descriptor)


def attach(handle: int | str, nbytes: int) -> Bytes:
    flags = os.O_RDWR | getattr(os, "O_TEMPORARY", 0)
    descriptor = os.dup(handle) if isinstance(handle, int) else os.open(handle, flags)
    try:
        return np.frombuffer(mmap.mmap(descriptor, nbytes), np.uint8)
    finally:
        os.close(descriptor)
