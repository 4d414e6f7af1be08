"""Splits preprocessed C++ into declarations. Its brackets balance, so no parser is needed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# A line marker. The flag 3 says that a system header follows.
MARKER = re.compile(r'\n# (\d+) "(.*)"(?: [12])?( 3)?(?: 4)?')
QUOTED = r'\bu?8?R"(\w*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|(?<![\da-fA-F])\'(?:\\.|[^\'\\\n])+\''
_OPAQUE = re.compile(rf"(?m)^#.*|{QUOTED}")
_MARK = re.compile(r"[][(){};]")
_NOT_A_CALL = re.compile(
    r"\b(__attribute__|__declspec|alignas|decltype|noexcept|requires)\s*\(\)|\[\]"
)
_LEAD = re.compile(r"^\s*(?:(?:public|private|protected)\s*:\s*)*")
_DEVICE = re.compile(r"\(\((device|global)\)\)|\b(constexpr|consteval)\b")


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


def _hidden(found: re.Match[str]) -> str:
    return " " * len(found[0])


def spans_outside(text: str, folders: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    """The stretches that come from no file in these folders, each from its line marker on."""
    markers = list(MARKER.finditer(text))
    ends = [*(marker.start() for marker in markers[1:]), len(text)]
    pairs = zip(markers, ends, strict=False)
    return ((marker.start(), end) for marker, end in pairs if not marker[2].startswith(folders))


def declarations(text: str, skipped: tuple[str, ...]) -> list[Declaration]:
    """Those outside these folders, each member before its class. None if brackets do not pair."""
    code = ""
    for start, end in spans_outside(text, skipped):
        code += " " * (start - len(code)) + _OPAQUE.sub(_hidden, text[start:end])
    return declarations_in(code)


def declarations_in(code: str) -> list[Declaration]:
    """Of text that has no comments, quotes or directives."""
    closing, opened = {}, []
    for mark in re.finditer(r"[][(){}]", code):
        if mark[0] in "([{":
            opened.append(mark.start())
        elif not opened or code[opened[-1]] + mark[0] not in ("()", "[]", "{}"):
            return []
        else:
            closing[opened.pop()] = mark.start()
    return [] if opened else list(_within(code, closing, 0, len(code), is_class=False))


def _within(
    code: str, closing: dict[int, int], at: int, end: int, is_class: bool
) -> Iterator[Declaration]:
    # The outline is the declaration so far, with its brackets emptied.
    start, outline = at, ""
    while mark := _MARK.search(code, at, end):
        here = mark.start()
        outline, at = outline + code[at:here], closing.get(here, here) + 1
        kind = _kind(outline) if mark[0] in "{;" else ""
        if mark[0] == "{" and kind in ("namespace", "class"):
            yield from _within(code, closing, here + 1, at - 1, kind == "class")
        is_body = mark[0] == "{" and kind == "function" and not _opens_initialiser(outline)
        if mark[0] == ";" or is_body:
            first = start + max(map(len, _LEAD.findall(code[start:here])))
            is_field = (
                is_class
                and kind != "function"
                and not re.search(r"\b(using|typedef|static|friend|template)\b", outline)
            )
            is_device = kind == "function" and bool(_DEVICE.search(code, first, here))
            yield Declaration(first, at, here if is_body else None, is_device, is_field)
        if mark[0] == ";" or is_body or kind == "namespace":
            start, outline = at, ""
        else:
            outline += mark[0] + code[at - 1]


def _kind(outline: str) -> str:
    if re.search(r"\bnamespace\b|^\s*extern\s*$", outline):
        return "namespace"
    if re.search(r"\boperator\b", outline):
        return "function"
    plain, count = _NOT_A_CALL.sub(" ", re.sub(r"[<>=!]=|<<|->", " ", outline)), 1
    while count:
        plain, count = re.subn(r"<[^<>]*>", " ", plain)
    if "=" in plain.partition("()")[0]:
        return "other"
    if "()" in plain:
        return "function"
    return "class" if re.search(r"(?<!enum )\b(struct|class|union)\b[^{]*$", plain) else "other"


def _opens_initialiser(outline: str) -> bool:
    """As the first brace does in `Point() : x{0} {}`."""
    return re.search(r"\)[\w\s]*:(?!:).*[\w>]\s*$", outline, re.DOTALL) is not None
