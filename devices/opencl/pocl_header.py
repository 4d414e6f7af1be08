"""Gives the embedded PoCL only the built-in functions that a source names.

It parses the 980 kB of clang's opencl-c.h for every build, which is nine tenths of a small one.
A declaration that nothing calls changes no code. One that is wrongly left out fails the build, as
OpenCL has no implicit declarations, and the caller then builds with the whole header.
"""

import functools
import importlib.util
import re
from pathlib import Path
from typing import Any

from gputool.source.masking import COMMENT

_PACKAGE, _VERSION = "pocl_binary_distribution", "3.0-rc2"
_HEADER, _GUARD = ".libs/share/pocl/include/opencl-c.h", "_OPENCL_H_"
# Makes the compiler skip its own copy.
FLAG = f"-D{_GUARD}"
# A directive, or a declaration with the name of its function if it has one.
_PIECE = re.compile(r"\s*(#(?:[^\n\\]|\\.)*|[^;]*;)", re.S)
_FUNCTION = re.compile(r"(\w+)\s*\(")
# What a name may be pasted from, as in `convert_ ## TYPE` and `vload ## WIDTH`.
_STEM = re.compile(r"[a-z]\w+_|v(?:load|store)\w*")


@functools.cache
def _pieces() -> list[tuple[str | None, str]]:
    """Each with the function that it declares."""
    found = importlib.util.find_spec(_PACKAGE)
    if not (found and found.origin and (path := Path(found.origin).parent / _HEADER).is_file()):
        return []
    pieces = _PIECE.findall(re.sub(COMMENT, "", path.read_text("utf-8")))
    # PoCL includes that file itself.
    return [(_function_of(piece), piece) for piece in pieces if not piece.startswith("#include")]


def _function_of(piece: str) -> str | None:
    # A few declarations have directives inside them.
    found = None if "#" in piece else _FUNCTION.search(piece)
    return found[1] if found and found[1] != "__attribute__" else None


def with_declarations(device: Any, text: str) -> str | None:
    """The source to build with FLAG. None for any other driver."""
    if device.driver_version != _VERSION or not (pieces := _pieces()):
        return None
    words = set(re.findall(r"\w+", text))
    stems = tuple(filter(_STEM.fullmatch, words)) if "##" in text else ()
    kept = (piece for name, piece in pieces if not name or name in words or name.startswith(stems))
    return "\n".join([f"#undef {_GUARD}", *kept, "#line 1", text])
