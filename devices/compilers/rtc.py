"""Calls NVRTC or hiprtc, which have one interface under two prefixes."""

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Attempt:
    log: str
    # None if it did not build.
    code: bytes | None = None
    names: Mapping[str, str] | None = None
    # From NVIDIA's compilers, also where the code is a cubin.
    ptx: str = ""


def _strings(texts: Iterable[str]) -> Any:
    encoded = [text.encode() for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)


class RuntimeCompiler:
    def __init__(self, path: str, prefix: str) -> None:
        self._library, self._prefix = ctypes.CDLL(path), prefix

    def call(self, name: str, *arguments: Any) -> int:
        return int(getattr(self._library, self._prefix + name)(*arguments))

    @property
    def version(self) -> tuple[int, int]:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.call("Version", ctypes.byref(major), ctypes.byref(minor))
        return major.value, minor.value

    def _output(self, program: Any, what: str) -> bytes:
        self.call(f"Get{what}Size", program, ctypes.byref(size := ctypes.c_size_t()))
        self.call(f"Get{what}", program, room := ctypes.create_string_buffer(size.value + 1))
        return room.raw[: size.value]

    def _lowered(self, program: Any, expression: str) -> str:
        name = ctypes.c_char_p()
        self.call("GetLoweredName", program, expression.encode(), ctypes.byref(name))
        return (name.value or b"").decode()

    def compile(
        self,
        text: str,
        options: Sequence[str],
        expressions: Sequence[str],
        headers: Mapping[str, str],
        output: str,
    ) -> Attempt:
        """`output` is CUBIN, PTX or Code. `headers` has the text for each name."""
        program = ctypes.c_void_p()
        included = (len(headers), _strings(headers.values()), _strings(headers))
        self.call("CreateProgram", ctypes.byref(program), text.encode(), b"program", *included)
        try:
            for expression in expressions:
                self.call("AddNameExpression", program, expression.encode())
            status = self.call("CompileProgram", program, len(options), _strings(options))
            log = self._output(program, "ProgramLog").decode(errors="replace").strip("\0\n ")
            if status:
                return Attempt(log or f"{self._prefix} failed with status {status}")
            names = {expression: self._lowered(program, expression) for expression in expressions}
            ptx = self._output(program, "PTX").decode() if self._prefix == "nvrtc" else ""
            return Attempt(log, self._output(program, output), names, ptx)
        finally:
            self.call("DestroyProgram", ctypes.byref(program))
