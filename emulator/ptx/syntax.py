"""Reads PTX. A function's body is only read when it is needed."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gputool.emulator.errors import BadSource, Unsupported
from gputool.emulator.ptx.opcodes import BITS
from gputool.source.line_marks import Line, unescaped

NAME = r"[A-Za-z_$%][\w$]*"
# The comment after a .loc is kept, as it has the lines that the code was inlined into.
_COMMENT = re.compile(r'(\.loc\s[^\n]*|"[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INLINE_ASM = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_TOP_LEVEL = re.compile(
    r"\s*(?:\.(?:version|target|address_size|loc)\b[^\n]*"
    r'|\.file\s+(?P<index>\d+)\s+"(?P<file>[^"\n]*)"[^\n]*'
    r"|\.section\b[^{]*\{[^}]*\}"
    r"|(?P<head>(?:\.\w+\s+)*\.(?:entry|func)\b[^{;]*)(?P<opening>[{;])"
    r"|(?P<variable>\.[^;]*);)"
)
_HEAD = re.compile(
    rf"\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>{NAME})\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>.*)",
    re.DOTALL,
)
_STATEMENT = re.compile(
    rf"\s*(?:\.loc\s(?P<location>[^\n]*)|(?P<label>{NAME})\s*:(?!:)|(?P<brace>[{{}}])|;"
    rf"|(?:@\s*(?P<guard>!?\s*{NAME})\s+)?(?P<opcode>[.\w][\w.:]*)(?P<operands>[^;]*);)"
)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,])+")
_DECLARED = re.compile(rf"\s*({NAME})\s*(?:<\s*(\d+)\s*>)?((?:\s*\[\s*\w*\s*\])*)\s*(?:,|$)")
_ATTRIBUTES = re.compile(r"(?:\s*\.(?:align\s+\w+|attribute\s*\([^)]*\)|[\w:]+))+")
_OF_RANKS = re.compile(r"\b(mapa|getctarank)\.|multicast::|cta_group::2|barrier\.cluster|%cluster")
_OF_TILES = re.compile(r"\b(wgmma|tcgen05)\.|\.async\.bulk|\b(st|red)\.async")
_SPACES = ("reg", "param", "local", "shared", "global", "const")


class Variable(NamedTuple):
    name: str
    space: str
    type: str
    lanes: int
    alignment: int
    # In elements. None where it is left open, as in `extern __shared__ float tile[]`.
    length: int | None
    # For registers declared as `%r<8>`.
    family_size: int | None
    initial: str
    is_extern: bool

    @property
    def element_bytes(self) -> int:
        return max(BITS[self.type] // 8, 1) * self.lanes

    @property
    def nbytes(self) -> int:
        return self.element_bytes * (self.length or 0)


class Statement(NamedTuple):
    """An instruction, or with the opcode `{`, `}` or `:` a scope or a label."""

    opcode: str
    operands: tuple[str, ...] = ()
    guard: str = ""
    # Where it came from, innermost first.
    lines: tuple[Line, ...] = ()
    declared: tuple[Variable, ...] = ()

    def __str__(self) -> str:
        return f"{self.opcode} {', '.join(self.operands)}".strip()[:200]


@dataclass(eq=False)
class Function:
    name: str
    is_entry: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: str
    # None for one that is only declared.
    text: str | None
    files: dict[str, str]

    @functools.cached_property
    def body(self) -> list[Statement]:
        statements, lines = [], tuple[Line, ...]()
        for found in _matches(_STATEMENT, self.text or ""):
            location, label, brace, guard, opcode, rest = found.groups()
            if location:
                lines = _lines(location, self.files)
            elif label or brace:
                statements.append(Statement(":", (label,)) if label else Statement(brace))
            elif opcode and opcode[0] != ".":
                fields = (opcode, split_operands(rest), (guard or "").replace(" ", ""), lines)
                statements.append(Statement(*fields))
            elif opcode == ".branchtargets":
                statements.append(Statement(opcode, split_operands(rest)))
            elif opcode and opcode not in (".pragma", ".callprototype", ".calltargets"):
                statements.append(Statement(".", declared=tuple(declarations(opcode + rest))))
        return statements


@dataclass
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    # Of its target.
    capability: int = 0
    # Whether a block may name another one's shared memory, and whether that or a descriptor needs
    # shared addresses as a card has them.
    has_ranks: bool = False
    is_flat: bool = False


def parse(text: str) -> Module:
    text = _INLINE_ASM.sub(lambda asm: re.sub(r"\.loc\s[^\n]*", "", asm[0]), text)
    text, module, files = _COMMENT.sub(lambda kept: kept[1] or " ", text), Module(), {}
    if re.search(r"\.address_size\s+32", text):
        raise Unsupported("32-bit addresses")
    if target := re.search(r"\.target\s+sm_(\d{1,4})", text):
        module.capability = int(target[1])
    if module.capability >= 90:
        module.has_ranks = bool(_OF_RANKS.search(text))
        module.is_flat = module.has_ranks or bool(_OF_TILES.search(text))
    at, end = 0, len(text.rstrip())
    while at < end:
        found = _TOP_LEVEL.match(text, at) or _refuse(text, at)
        at = found.end()
        if found["index"]:
            files[found["index"]] = unescaped(found["file"])
        elif found["head"]:
            body = _body(text, at) if found["opening"] == "{" else None
            at += 0 if body is None else len(body) + 1
            function = _function(found["head"], body, files)
            if body is not None or function.name not in module.functions:
                module.functions[function.name] = function
        elif found["variable"] and not re.match(r"\.(pragma|alias)|.*\.(tex|surf)ref", found[0]):
            module.variables |= {
                variable.name: variable for variable in declarations(found["variable"])
            }
    return module


def split_operands(text: str) -> tuple[str, ...]:
    parts = _OPERAND.findall(text) if "{" in text or "(" in text else text.split(",")
    return tuple(filter(None, map(str.strip, parts)))


def declarations(text: str) -> Iterator[Variable]:
    names, _, initial = text.partition("=")
    attributes = _ATTRIBUTES.match(names) or _refuse(text, 0)
    words = re.findall(r"\.(\w+)", attributes[0])
    space = next((word for word in words if word in _SPACES), None)
    kind = next((word for word in words if word in BITS), None)
    if not space or not kind:
        raise Unsupported(f"the declaration `{' '.join(text.split())[:80]}`")
    lanes = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    stated = None if "ptr" in words else re.search(r"\.align\s+(\d{1,9})", attributes[0])
    alignment = max(int(stated[1]) if stated else BITS[kind] // 8 * lanes, 1)
    for found in _matches(_DECLARED, names[attributes.end() :]):
        length: int | None = 1
        for extent in re.findall(r"\[\s*(\w*)", found[3]):
            if extent and not re.fullmatch(r"\d{1,18}", extent):
                _refuse(text, 0)
            length = length * int(extent) if extent and length is not None else None
        count = int(found[2][:18]) if found[2] else None
        facts = (lanes, alignment, length, count, initial.strip(), "extern" in words)
        yield Variable(found[1], space, kind, *facts)


def _refuse(text: str, at: int) -> re.Match[str]:
    raise BadSource(f"this is not PTX: {' '.join(text[at : at + 400].split())[:80]}")


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    at, end = 0, len(text.rstrip())
    while at < end:
        yield (found := pattern.match(text, at) or _refuse(text, at))
        at = found.end()


def _body(text: str, start: int) -> str:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return text[start : brace.start()]
    raise BadSource("a function's braces do not balance")


def _function(head: str, body: str | None, files: dict[str, str]) -> Function:
    found = _HEAD.search(head) or _refuse(head, 0)
    results, parameters = (
        [variable for part in split_operands(found[group] or "") for variable in declarations(part)]
        for group in ("results", "parameters")
    )
    is_entry = found["kind"] == "entry"
    return Function(found["name"], is_entry, results, parameters, found["directives"], body, files)


def _lines(location: str, files: dict[str, str]) -> tuple[Line, ...]:
    if not (position := re.match(r"\s*(\d+)\s+(\d{1,9})", location)):
        return ()
    callers = re.findall(r"@\[ (.+?):(\d{1,9})(?::\d+)?(?= )", location)
    lines = [(files.get(position[1], "?"), position[2]), *callers]
    return tuple(Line(file.removeprefix("./"), int(number)) for file, number in lines)
