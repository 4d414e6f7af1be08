"""A kernel's printf."""

import ctypes
import re
import struct
from collections.abc import Callable

# A card's buffer holds as much.
MAX_CHARACTERS = 2**20
MAX_TEXT = 4096
_FIELD = re.compile(
    r"%([-+ #0]*(?:\d{1,3}|\*)?(?:\.(?:\d{0,3}|\*))?)(hh|h|ll|l|z|j|t|L)?(.)", re.DOTALL
)

Peek = Callable[[int, int], bytes | None]


def reader(engine: ctypes.CDLL, warp: int, lane: int) -> Peek:
    def peek(address: int, size: int) -> bytes | None:
        data = ctypes.create_string_buffer(size)
        return data.raw if engine.peek(warp, lane, address, size, data) else None

    return peek


def _text(peek: Peek, address: int) -> str:
    found = bytearray()
    while len(found) < MAX_TEXT and (byte := peek(address + len(found), 1)) not in (None, b"\0"):
        found += byte or b""
    return found.decode(errors="replace")


def formatted(peek: Peek, template: int, arguments: int) -> tuple[str, int]:
    """The text, and how many arguments it took."""
    offset = taken = 0

    def take(code: str) -> int | float:
        nonlocal offset, taken
        size = struct.calcsize(code)
        start = -(-offset // size) * size
        offset, taken = start + size, taken + 1
        value: int | float = struct.unpack(code, peek(arguments + start, size) or bytes(size))[0]
        return value

    def fill(field: re.Match[str]) -> str:
        style = re.sub(r"\*", lambda _: str(min(abs(take("i")), 999)), field[1])
        letter, is_long = field[3], field[2] in ("l", "ll", "z", "j", "t")
        if letter in "diuoxX":
            code = "q" if is_long else "i"
            return f"%{style}{letter}" % take(code if letter in "di" else code.upper())
        if letter in "eEfFgG":
            return f"%{style}{letter}" % take("d")
        words: dict[str, Callable[[], str]] = {
            "a": lambda: float(take("d")).hex(),
            "c": lambda: chr(int(take("I")) % 256),
            "s": lambda: _text(peek, int(take("Q"))),
            "p": lambda: hex(int(take("Q"))),
            "%": lambda: "%",
        }
        return f"%{style}s" % words[letter]() if letter in words else field[0]

    return _FIELD.sub(fill, _text(peek, template)), taken
