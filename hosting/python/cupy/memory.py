"""CuPy's pointers and pools. A device address is that of NumPy's bytes."""

import ctypes
from typing import Any

import numpy as np

from gputool.hosting.python.arrays.storages import STORAGES, address_of, array_at, unwritten
from gputool.hosting.python.cupy.streams import Device, get_current_stream


class OutOfMemoryError(MemoryError):
    pass


class BaseMemory:
    ptr: int
    size: int
    device_id = 0

    @property
    def device(self) -> Device:
        return Device(self.device_id)

    def __int__(self) -> int:
        return self.ptr


class Memory(BaseMemory):
    def __init__(self, size: int) -> None:
        self._bytes, self.size = unwritten(size), size
        self.ptr = STORAGES.pointer_to(self._bytes)


class UnownedMemory(BaseMemory):
    def __init__(self, ptr: int, size: int, owner: object, device_id: int = -1) -> None:
        self.ptr, self.size, self._owner = ptr, size, owner


def _address(pointer: Any) -> int:
    return (pointer.value or 0) if isinstance(pointer, ctypes.c_void_p) else int(pointer)


class MemoryPointer:
    def __init__(self, mem: BaseMemory, offset: int) -> None:
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    @property
    def device(self) -> Device:
        return self.mem.device

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> "MemoryPointer":
        return type(self)(self.mem, self.ptr - self.mem.ptr + offset)

    __radd__ = __add__

    def __sub__(self, offset: int) -> "MemoryPointer":
        return self + -offset

    def _bytes(self, size: int, stream: Any = None) -> Any:
        if not 0 <= self.ptr - self.mem.ptr <= self.mem.size - size:
            raise ValueError(f"{size:,} bytes from here are not all in its {self.mem.size:,}")
        (stream or get_current_stream()).synchronize()
        return array_at(self.ptr, [size], np.uint8)

    def copy_from(self, mem: Any, size: int, stream: Any = None) -> None:
        self._bytes(size, stream)[:] = array_at(_address(mem), [size], np.uint8)

    def copy_to_host(self, mem: Any, size: int, stream: Any = None) -> None:
        array_at(_address(mem), [size], np.uint8)[:] = self._bytes(size, stream)

    def memset(self, value: int, size: int, stream: Any = None) -> None:
        self._bytes(size, stream).fill(value % 256)

    copy_from_host = copy_from_device = copy_from_async = copy_from
    copy_from_host_async = copy_from_device_async = copy_from
    copy_to_host_async, memset_async = copy_to_host, memset


def alloc(size: int) -> MemoryPointer:
    return MemoryPointer(Memory(size), 0)


class PinnedMemoryPointer(np.ndarray[Any, Any]):
    """NumPy takes it as a buffer."""

    @property
    def ptr(self) -> int:
        return address_of(self)


def alloc_pinned_memory(size: int) -> PinnedMemoryPointer:
    return np.empty(size, np.uint8).view(PinnedMemoryPointer)


class MemoryPool:
    """It keeps nothing, so each of its counts is zero."""

    def __init__(self, allocator: object = None) -> None:
        self._limit = 0

    def malloc(self, size: int) -> Any:
        return alloc(size)

    def used_bytes(self) -> int:
        return 0

    free_bytes = total_bytes = n_free_blocks = used_bytes

    def free_all_blocks(self, stream: object = None) -> None:
        pass

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        self._limit = size or 0

    def get_limit(self) -> int:
        return self._limit


class PinnedMemoryPool(MemoryPool):
    def malloc(self, size: int) -> Any:
        return alloc_pinned_memory(size)
