"""The API as its headers declare it: numbers, layouts, and how each call's arguments are packed."""

import functools
import runpy
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_CODES = {"float": "f", "double": "d", "int": "i", "long long": "q", "int64_t": "q"}


class Signature(NamedTuple):
    name: str
    # A struct that is passed by value becomes a tuple of its numbers.
    unpack: Callable[[bytes], Sequence[Any]]


class Interface:
    def __init__(self, module: Path) -> None:
        names = runpy.run_path(str(module))
        self.ffi: Any = names["ffi"]
        self.names: list[str] = names["NAMES"]
        self.signature = functools.cache(self._signature)
        self.number: Callable[[str], int] = functools.cache(self.ffi.integer_const)

    def name_of(self, enum: str, number: int) -> str | None:
        name: str | None = self.ffi.typeof(f"enum {enum}").elements.get(number)
        return name

    def _code(self, kind: Any) -> str:
        """One letter for each number that it has."""
        size: int = self.ffi.sizeof(kind)
        if kind.kind == "struct":
            return "Q" * (size // 8) if self.ffi.alignof(kind) == 8 else "I" * (size // 4)
        return "i" if kind.kind == "enum" else _CODES.get(kind.cname, "I" if size == 4 else "Q")

    def _signature(self, index: int) -> Signature:
        name = self.names[index]
        codes = list(map(self._code, self.ffi.typeof(f"{name}_f").args))
        flat = struct.Struct("<" + "".join(codes)).unpack
        if all(len(code) == 1 for code in codes):
            return Signature(name, flat)

        def grouped(content: bytes) -> list[Any]:
            numbers = iter(flat(content))
            groups = (tuple(next(numbers) for _ in code) for code in codes)
            return [group[0] if len(group) == 1 else group for group in groups]

        return Signature(name, grouped)
