"""The server's end of the socket. cudart/client/connection.cpp is the program's."""

import socket
import struct
from enum import IntEnum, auto

import numpy as np

from gputool.emulator.memory import Bytes
from gputool.hosting.server.failures import Disconnected


class Message(IntEnum):
    STACK, IMAGE, FUNCTION, VARIABLE, EXIT, CALLBACK_RETURNED = range(6)
    LOAD_IMAGE, LAUNCH, FAULT, SYSTEM_ACCESS, FIRST_API_CALL = range(6, 11)


class Request(IntEnum):
    RETURN = 0
    READ = auto()
    WRITE = auto()
    PROBE = auto()
    KEEP_TEXT = auto()
    PRINT = auto()
    LAYOUT = auto()
    CALL = auto()
    MAP_NEW = auto()
    SHARE = auto()
    UNSHARE = auto()
    PROTECT = auto()
    STEP_THROUGH = auto()
    STOP = auto()


_HEADER, _REQUEST = struct.Struct("<IIQQ"), struct.Struct("<5Q")
# More than this goes out by itself, and is not copied to join what waits.
_SMALL_BYTES = 2**16


class Connection:
    def __init__(self, client: socket.socket) -> None:
        self.socket, self._input = client, open(client.fileno(), "rb", closefd=False)  # noqa: SIM115
        self._output = bytearray()

    def receive(self) -> tuple[int, int, int, bytes]:
        """A message, the thread and the call stack that it is from, and its content."""
        message, thread, stack, size = _HEADER.unpack(self._read(_HEADER.size))
        return message, thread, stack, self._read(size)

    def _read(self, nbytes: int) -> bytes:
        try:
            data = self._input.read(nbytes)
        except ConnectionError:
            raise Disconnected from None
        if len(data) < nbytes:
            raise Disconnected
        return data

    def _send(self, data: bytes | bytearray | memoryview) -> None:
        try:
            self.socket.sendall(data)
        except ConnectionError:
            raise Disconnected from None

    def flush(self) -> None:
        self._send(self._output)
        self._output.clear()

    def reply(self, value: int) -> None:
        self._output += _REQUEST.pack(0, value, 0, 0, 0)
        self.flush()

    def tell(self, request: Request, *numbers: int) -> None:
        """It goes out with the next request that needs an answer, or with the reply."""
        self._output += _REQUEST.pack(request, *(*numbers, 0, 0, 0, 0)[:4])

    def tell_with(self, request: Request, address: int, data: bytes | memoryview) -> None:
        self.tell(request, address, len(data))
        if len(data) < _SMALL_BYTES:
            self._output += data
        else:
            self.flush()
            self._send(data)

    def ask(self, request: Request, *numbers: int) -> int:
        self.tell(request, *numbers)
        return self._answer()

    def _answer(self) -> int:
        self.flush()
        return int.from_bytes(self._read(8), "little")

    def read(self, address: int, nbytes: int) -> Bytes | None:
        """None if the program has no memory there."""
        if not self.ask(Request.READ, address, nbytes):
            return None
        return np.frombuffer(self._read(nbytes), np.uint8)

    def keep_text(self, text: str) -> int:
        """Its address in the program."""
        self.tell_with(Request.KEEP_TEXT, 0, text.encode())
        return self._answer()
