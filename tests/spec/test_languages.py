"""A language is one record, and generic code knows nothing else of it."""

import ast
import functools
import re
from pathlib import Path

import pytest
from conftest import ROOT, array

import gputool
from gputool.devices.runtimes import RUNTIMES, Runtime
from gputool.source.files import read_text
from gputool.spec.languages.language import Language, Source
from gputool.spec.languages.table import LANGUAGES

FORMULA = Language(
    "formula",
    read=lambda described: Source(read_text(described.path), described.path),
    spell=lambda dtype: dtype.name,
    endings=(".formula",),
    block_size=lambda macros: 1,
    constants=lambda source, names, macros: tuple(macros.items()),
)
# Each of these is about one language or one back end, and may name it.
PARTICULAR = (
    "spec/languages/",
    "devices/cuda/",
    "devices/emulated/",
    "devices/opencl/",
    "devices/triton/",
    "emulator/",
)
GENERIC = "api calling cli devices fleet measuring probes profiles scaffolding spec tuning"


def test_a_new_language_is_verified(monkeypatch):
    monkeypatch.setitem(LANGUAGES, "formula", FORMULA)
    monkeypatch.setitem(RUNTIMES, "formulas", Runtime("formulas", "formula_backend", ("formula",)))

    def kernel(formula):
        Path("twice.formula").write_text(f"twice: y = {formula}")
        return gputool.define(
            name="twice",
            source=Path("twice.formula"),
            entry="twice",
            sizes={"n": {"default": 9, "max": 99}},
            parameters={"PART": [0.5, 1]},
            grid=[1],
            arguments=[array("x", "in"), array("y", "out")],
            reference=lambda x: 2 * x,
        )

    (failure,) = gputool.verify(kernel("x + PART * x"), case="normal").failures
    assert (failure.device, failure.parameters) == ("formulas:0", {"PART": 0.5})
    assert "It passes with PART=1." in failure.hint
    right = kernel("(2 - PART) * x + PART * x")
    assert gputool.verify(right, case="normal").passed


@functools.cache
def generic_nodes():
    nodes = []
    for folder in GENERIC.split():
        for file in (ROOT / folder).rglob("*.py"):
            name = file.relative_to(ROOT).as_posix()
            if not name.startswith(PARTICULAR):
                nodes += [(name, node) for node in ast.walk(ast.parse(file.read_text()))]
    return nodes


def compares_a_language(node):
    if not isinstance(node, ast.Compare):
        return False
    texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
    return "language" in ast.unparse(node) and texts & LANGUAGES.keys()


def asks_if_emulated(node):
    return isinstance(node, ast.Attribute) and node.attr == "is_emulated"


def reaches_a_back_end_by_name(node):
    return isinstance(node, ast.Call) and re.match(
        r"(get|has)attr\([\w.]*backend,", ast.unparse(node)
    )


@pytest.mark.parametrize(
    ("offends", "example"),
    [
        (compares_a_language, "variant.language.name in ('cuda', 'hip')"),
        (asks_if_emulated, "device.is_emulated"),
        (reaches_a_back_end_by_name, "getattr(self._backend, 'borrow', None)"),
    ],
)
def test_generic_code_has_no_special_cases(offends, example):
    assert offends(ast.parse(example, mode="eval").body)
    assert [f"{name}:{node.lineno}" for name, node in generic_nodes() if offends(node)] == []
