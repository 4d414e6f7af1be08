"""Reads a call's structs from the program, and writes its results there."""

from typing import Any

import numpy as np

from gputool.emulator.memory import Bytes
from gputool.hosting.server.connection import Connection, Request
from gputool.hosting.server.failures import Misuse, require
from gputool.hosting.server.heap import Buffer, Heap


class HostMemory:
    def __init__(self, connection: Connection, heap: Heap, ffi: Any) -> None:
        self._connection, self._heap, self._ffi = connection, heap, ffi

    def _shared(self, address: int, nbytes: int) -> Bytes | None:
        """The program's own mapping of these may be protected."""
        require(address, "a pointer is null")
        buffer: Buffer | None = self._heap.holding(address, nbytes)
        if buffer is None or buffer.allocation is None:
            return None
        if not buffer.is_hosts:
            reason = (
                f"it needs a pointer of the host's, and got one to {self._heap.name_of(buffer)} "
                "on the device"
            )
            raise Misuse("wrong_pointer", reason, address)
        return buffer.allocation.data[address - buffer.address :][:nbytes]

    def read(self, address: int, nbytes: int) -> Bytes:
        if (data := self._shared(address, nbytes)) is None:
            data = self._connection.read(address, nbytes)
        if data is None:
            raise unmapped(address, nbytes)
        return data

    def write(self, address: int, data: bytes | memoryview) -> None:
        if (shared := self._shared(address, len(data))) is None:
            self._connection.tell_with(Request.WRITE, address, data)
        else:
            shared[:] = np.frombuffer(data, np.uint8)

    def get(self, address: int, kind: str, count: int = 1) -> Any:
        """An array of this C type."""
        array = self._ffi.new(f"{kind}[]", count)
        if count:
            self._ffi.buffer(array)[:] = self.read(address, self._ffi.sizeof(array)).tobytes()
        return array

    def put(self, address: int, kind: str, value: object) -> None:
        """A struct's value is a dict of its fields, or a list."""
        self.write(address, self._ffi.buffer(self._ffi.new(f"{kind} *", value))[:])

    def put_word(self, address: int, value: int) -> None:
        """A pointer, a handle or a size."""
        self.write(address, value.to_bytes(8, "little"))

    def words(self, address: int, count: int) -> list[int]:
        words: list[int] = self.read(address, 8 * count).view(np.uint64).tolist() if count else []
        return words

    def number(self, pointer: Any) -> int:
        """Of a pointer in a struct."""
        return int(self._ffi.cast("uintptr_t", pointer))

    def pointer(self, address: int) -> Any:
        return self._ffi.cast("void *", address)


def unmapped(address: int, nbytes: int) -> Misuse:
    return Misuse(
        "out_of_bounds", f"the host has no memory for all of {nbytes:,} bytes at {address:#x}"
    )
