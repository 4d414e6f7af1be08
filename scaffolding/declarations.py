"""Reads kernels' signatures, and the types that they use, from preprocessed source."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gputool.messages.errors import UsageError
from gputool.spec.dtypes import DTYPES
from gputool.spec.expressions import Expression

_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTES = re.compile(rf"\b(__attribute__|__launch_bounds__|__align__|alignas)\s*{_BRACKETS}")
_KERNEL = re.compile(
    r"(?:\btemplate\s*<(?P<template>[^{};]*?)>\s*)?(?:(?:static|inline)\s+)*"
    r"\b(?:(?:__kernel|kernel|__global__)\s+(?:(?:static|inline)\s+)*void|void\s+__global__)\s+"
    rf"(?P<name>\w+)\s*(?P<parameters>{_BRACKETS})\s*{{"
)
_QUALIFIER = re.compile(
    r"_*(const|volatile|restrict|global|local|constant|private|read_only|write_only|read_write|"
    r"grid_constant|device|struct|static|enum)_*"
)
_NAMES = {
    spelling: row.name
    for row in reversed(DTYPES.values())
    if not row.name.startswith("complex")
    for spelling in (f"{row.name}_t", row.hip, row.cuda, row.opencl)
}
_NAMES |= {"unsigned": "uint32", "size_t": "uint64", "unsigned long": "uint64", "void": "uint8"}
_NAMES |= {"__half": "float16", "nv_bfloat16": "bfloat16", "ptrdiff_t": "int64"}
_NAMES |= {"cuFloatComplex": "complex64", "cuComplex": "complex64", "cuDoubleComplex": "complex128"}


@dataclass(frozen=True)
class Declared:
    name: str
    # As the source spells it, with no qualifiers.
    type: str
    # Without their underscores.
    qualifiers: frozenset[str]
    is_pointer: bool
    # None for one that is not a number.
    extents: tuple[int | None, ...]


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: list[Declared]
    template: list[Declared]
    body: str


def _split(text: str) -> list[str]:
    return [part for part in re.split(r",(?![^<(]*[>)])", text) if part.strip() not in ("", "void")]


def _extent(text: str) -> int | None:
    with contextlib.suppress(UsageError):
        return Expression(text.replace("/", "//"), (), "").integer({})
    return None


def declared(text: str, fallback: str = "unnamed") -> Declared:
    text = text.partition("=")[0]
    extents = tuple(map(_extent, re.findall(r"\[(.*?)]", text)))
    words = re.findall(r"\w+", re.sub(r"\[.*?]|\w+::", "", text))
    *kind, name = [word for word in words if not _QUALIFIER.fullmatch(word)] or ["int"]
    # In `float *const x`, only the pointer is constant.
    qualifying = filter(_QUALIFIER.fullmatch, re.findall(r"\w+", text.partition("*")[0]))
    qualifiers = frozenset(word.strip("_") for word in qualifying)
    kind, name = (kind, name) if kind else ([name], fallback)
    return Declared(name, " ".join(kind), qualifiers, "*" in text, extents)


class Declarations:
    def __init__(self, code: str) -> None:
        self.code = code = _ATTRIBUTES.sub(" ", code)
        self.kernels = {found["name"]: self._signature(found) for found in _KERNEL.finditer(code)}
        self._aliases = {
            name: declared(f"{kind} {name}").type
            for kind, name in re.findall(r"\btypedef\s+([\w\s:]+?)\s+(\w+)\s*;", code)
        }
        self._aliases |= dict(re.findall(r"\busing\s+(\w+)\s*=\s*([\w ]+?)\s*;", code))
        self._structs = {
            name: body
            for tag, body, alias in re.findall(r"\bstruct\s*(\w*)\s*{([^{}]*)}\s*(\w*)\s*;", code)
            for name in (tag, alias)
        }

    def _signature(self, found: re.Match[str]) -> Signature:
        depth, end = 0, len(self.code)
        for brace in re.compile("[{}]").finditer(self.code, found.end() - 1):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                end = brace.start()
                break
        listed = enumerate(_split(found["parameters"][1:-1]))
        return Signature(
            found["name"],
            [declared(text, f"unnamed_{i}") for i, text in listed],
            [declared(text) for text in _split(found["template"] or "")],
            self.code[found.end() : end],
        )

    def resolved(self, spelling: str) -> str:
        for _ in self._aliases:
            spelling = self._aliases.get(spelling, spelling)
        return spelling

    def number_type(self, spelling: str) -> tuple[str, int] | None:
        """Its name in `kernel.yaml`, and its lanes."""
        spelling = re.sub(r"(?<=long|hort) int$|^signed (?!char)", "", self.resolved(spelling))
        if spelling in _NAMES:
            return _NAMES[spelling], 1
        vector = re.fullmatch(r"(.*?)(2|3|4|8|16)", spelling)
        return (_NAMES[vector[1]], int(vector[2])) if vector and vector[1] in _NAMES else None

    def fields(self, spelling: str) -> Iterator[Declared]:
        """None unless it is a struct."""
        for statement in self._structs.get(self.resolved(spelling), "").split(";"):
            for i, text in enumerate(parts := _split(statement)):
                yield declared(f"{declared(parts[0]).type} {text}" if i else text)

    def symbols(self) -> list[Declared]:
        """The variables that a host program must set."""
        found = re.findall(r"\b__constant__\s+([^;=(){}]*);", self.code)
        return [declared(text) for text in found]
