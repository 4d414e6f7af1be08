"""Numba's `@cuda.jit`. A parameter takes the place of the file's constant of the same name."""

import ast
import functools
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from gputool.messages.errors import UsageError, unknown
from gputool.source.files import TEXT, read_text
from gputool.source.line_marks import line_mark
from gputool.spec.languages.language import Constants, Described, Language, Macros, Source
from gputool.spec.languages.python.imports import local_imports
from gputool.spec.languages.triton import statements


def _read(described: Described) -> Source:
    last = described.files[-1]
    text, path = (last, described.home / TEXT) if isinstance(last, str) else (read_text(last), last)
    # Some programs only call `cuda.jit` where they launch the function.
    body, needed = statements.parsed(text, path).body, []
    kernels = [node.name for node in body if isinstance(node, ast.FunctionDef)]
    for entry in described.entries:
        if entry not in kernels:
            raise described.error("entry", unknown("function", entry, kernels))
        needed.append(statements.needed_for(text, path, entry, keeps_autotune=False))
    imports = local_imports("\n".join(needed), path.resolve(), searches_path=True)
    return Source(line_mark(1, path.name) + text, path, imports=imports)


@functools.lru_cache(16)
def _assignments(text: str) -> dict[str, ast.expr]:
    """The value of each `NAME = ...` at the top level."""
    values: dict[str, ast.expr] = {}
    for statement in statements.parsed(text, Path(TEXT)).body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                values |= {name: value} if value else {}
    return values


def _constants(source: str, names: Mapping[str, Any], macros: Macros) -> Constants:
    """One that only the launch uses costs no build."""
    assigned = _assignments(statements.unmarked(source))
    return tuple((name, value) for name, value in macros.items() if name in assigned)


def with_constants(text: str, constants: Constants) -> str:
    """So that what the file derives from them follows too. Its lines keep their numbers."""
    lines, assigned = text.encode().split(b"\n"), _assignments(text)
    for name, value in sorted(constants, key=lambda pair: -assigned[pair[0]].col_offset):
        old = assigned[name]
        if old.end_lineno != old.lineno:
            raise UsageError(f"{name} can only be a parameter if its value is on one line.")
        # A type is named, as REAL's is.
        new = f"__import__('numpy').{value}" if name == "REAL" else repr(value)
        line = lines[old.lineno - 1]
        lines[old.lineno - 1] = line[: old.col_offset] + new.encode() + line[old.end_col_offset :]
    return b"\n".join(lines).decode()


NUMBA = Language(
    "numba",
    _read,
    attrgetter("name"),
    endings=(".py",),
    has_cooperative_launch=True,
    passes_layouts=True,
    constants=_constants,
)
