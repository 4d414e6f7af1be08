"""Splits C++ into declarations by its brackets.

It is for whole translation units, where a compiler's errors say which declarations must go. That
needs only their ends, and must work on what no grammar takes, such as unexpanded macros.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from gputool.source.line_marks import spans_outside
from gputool.source.masking import only_code

_BRACKET = re.compile(r"[][(){}]")
_BRACKET_OR_SEMICOLON = re.compile(r"[][(){};]")
_NOT_A_CALL = re.compile(
    r"\b(__attribute__|__declspec|alignas|decltype|noexcept|requires)\s*\(\)|\[\]"
)
_ACCESS_LABELS = re.compile(r"\s*(?:(?:public|private|protected)\s*:\s*)*")
_DEVICE = re.compile(r"\(\((device|global)\)\)|\b(constexpr|consteval)\b")
_DEVICE_WORD = re.compile(r"\b(__device__|__global__|constexpr|consteval)\b")
_NOT_A_FIELD = re.compile(r"\b(using|typedef|static|friend|template)\b")


class _Kind(Enum):
    NAMESPACE = auto()
    CLASS = auto()
    FUNCTION = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Declaration:
    start: int
    end: int
    # Of a function, where its opening brace is.
    body: int | None = None
    # Whether it is a function that device code may call.
    is_device: bool = False
    # Whether it is a member that is not a function, without which its class would be another.
    is_field: bool = False


def declarations_outside(output: str, folders: tuple[str, ...]) -> list[Declaration]:
    """Those in a preprocessor's output that come from no file in these folders."""
    code = ""
    for start, end in spans_outside(output, folders):
        code = code.ljust(start) + only_code(output[start:end])
    return declarations_in(code)


def declarations_in(code: str) -> list[Declaration]:
    """Of masked text. A member comes before its class. Empty if the brackets do not pair."""
    closing, opened = {}, []
    for bracket in _BRACKET.finditer(code):
        if bracket[0] in "([{":
            opened.append(bracket.start())
        elif opened and code[opened[-1]] + bracket[0] in ("()", "[]", "{}"):
            closing[opened.pop()] = bracket.start()
        else:
            return []
    if opened:
        return []
    return list(_declarations_between(code, closing, 0, len(code), is_class=False))


def without_host_functions(code: str) -> str:
    """Of masked text whose `__device__` and `__global__` are not expanded."""
    kept, position = [], 0
    for function in declarations_in(code):
        if function.body and not _DEVICE_WORD.search(code, function.start, function.body):
            kept.append(code[position : function.start])
            position = function.end
    return " ".join([*kept, code[position:]])


def _declarations_between(
    code: str, closing: dict[int, int], start: int, end: int, is_class: bool
) -> Iterator[Declaration]:
    """`closing` has the offset of each opening bracket's partner."""
    # The outline is the declaration so far, with its brackets emptied.
    position, outline = start, ""
    while found := _BRACKET_OR_SEMICOLON.search(code, position, end):
        mark, here = found[0], found.start()
        outline += code[position:here]
        position = closing.get(here, here) + 1
        kind = _kind_of(outline) if mark in "{;" else _Kind.OTHER
        if mark == "{" and kind in (_Kind.NAMESPACE, _Kind.CLASS):
            is_in_class = kind is _Kind.CLASS
            yield from _declarations_between(code, closing, here + 1, position - 1, is_in_class)
        is_function = kind is _Kind.FUNCTION
        is_body = mark == "{" and is_function and not _opens_initialiser(outline)
        if mark == ";" or is_body:
            if labels := _ACCESS_LABELS.match(code, start, here):
                start = labels.end()
            yield Declaration(
                start,
                position,
                body=here if is_body else None,
                is_device=is_function and bool(_DEVICE.search(code, start, here)),
                is_field=is_class and not is_function and not _NOT_A_FIELD.search(outline),
            )
        if mark == ";" or is_body or kind is _Kind.NAMESPACE:
            start, outline = position, ""
        else:
            outline += mark + code[position - 1]


def _kind_of(outline: str) -> _Kind:
    if re.search(r"\bnamespace\b|^\s*extern\s*$", outline):
        return _Kind.NAMESPACE
    if re.search(r"\boperator\b", outline):
        return _Kind.FUNCTION
    outline = _NOT_A_CALL.sub(" ", re.sub(r"[<>=!]=|<<|->", " ", outline))
    while template_arguments := re.search(r"<[^<>]*>", outline):
        outline = outline.replace(template_arguments[0], " ")
    if "=" in outline.partition("()")[0]:
        return _Kind.OTHER
    if "()" in outline:
        return _Kind.FUNCTION
    if re.search(r"(?<!enum )\b(struct|class|union)\b[^{]*$", outline):
        return _Kind.CLASS
    return _Kind.OTHER


def _opens_initialiser(outline: str) -> bool:
    """As the first brace does in `Point() : x{0} {}`."""
    return re.search(r"\)[\w\s]*:(?!:).*[\w>]\s*$", outline, re.DOTALL) is not None
