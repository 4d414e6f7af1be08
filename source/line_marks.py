"""Follows line marks, which say what file and line each part of a combined source came from."""

import functools
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

from gputool.source.masking import COMMENT, DIRECTIVE, QUOTED

# In a source whose includes gputool has pasted in.
LINE_MARK = re.compile(r'(?m)^#line (\d+) "(.*)"$')
# In a preprocessor's output. The flag 3 says that a system header follows.
OUTPUT_MARK = re.compile(r'\n# (\d+) "(.*)"(?: [12])?( 3)?(?: 4)?')
# How clang writes each byte of a file's name that is not ASCII.
_ESCAPED_BYTES = re.compile(r"(?:\\[23][0-7]{2})+")
_DIRECTIVE_OR_NOT_CODE = re.compile(f"{QUOTED}|{COMMENT}|(?P<directive>{DIRECTIVE})")


class Line(NamedTuple):
    file: str
    number: int

    @property
    def name(self) -> str:
        """The file's, without its folders."""
        return PureWindowsPath(self.file).name

    def __str__(self) -> str:
        return f"{self.name}:{self.number}"


def line_mark(number: int, file: str) -> str:
    return f'#line {number} "{file}"\n'


def unescaped(text: str) -> str:
    """A file's name from a compiler's output, or a mark that holds one, as the user spells it."""

    def decoded(escapes: re.Match[str]) -> str:
        return bytes(int(code, 8) for code in escapes[0].split("\\")[1:]).decode(errors="replace")

    return _ESCAPED_BYTES.sub(decoded, text)


def with_marks_after_branches(source: str) -> str:
    """A branch that is not taken hides the marks in it, so whatever ends it needs a new one."""
    pieces, copied = [], 0
    last_mark: re.Match[str] | None = None
    # Where each `#if` that is still open starts.
    opened: list[int] = []
    for found in _DIRECTIVE_OR_NOT_CODE.finditer(source):
        if not (word := re.match(r"\s*#\s*(if|el|endif|line)", found["directive"] or "")):
            continue
        if word[1] == "line":
            last_mark = LINE_MARK.match(source, found.start()) or last_mark
        elif word[1] == "if":
            opened.append(found.start())
        elif opened:
            start, end = opened.pop() if word[1] == "endif" else opened[-1], found.end() + 1
            if last_mark and last_mark.start() > start and not LINE_MARK.match(source, end):
                number = int(last_mark[1]) + source.count("\n", last_mark.end() + 1, end)
                pieces += [source[copied:end], line_mark(number, last_mark[2])]
                copied = end
    return "".join([*pieces, source[copied:]])


def files_in(source: str) -> set[str]:
    """Their names, without folders."""
    return {Line(mark[2], 1).name for mark in LINE_MARK.finditer(source) if mark[1] == "1"}


def spans_of(source: str, line: Line) -> Iterator[tuple[int, int]]:
    """The offsets at which this line starts and ends. A header may be pasted more than once."""
    marks = list(LINE_MARK.finditer(source))
    ends = [mark.start() for mark in marks[1:]] + [len(source)]
    for mark, end in zip(marks, ends, strict=False):
        index, first = line.number - int(mark[1]), mark.end() + 1
        if mark[2] != line.file or index < 0:
            continue
        texts = source[first:end].split("\n")
        if index < len(texts):
            start = first + sum(len(text) + 1 for text in texts[:index])
            yield start, start + len(texts[index])


def spans_outside(output: str, folders: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    """The stretches of a preprocessor's output that come from no file in these folders."""
    marks = list(OUTPUT_MARK.finditer(output))
    ends = [mark.start() for mark in marks[1:]] + [len(output)]
    for mark, end in zip(marks, ends, strict=False):
        if not mark[2].startswith(folders):
            yield mark.start(), end


@functools.lru_cache(8)
def lines_of(source: str) -> dict[str, str]:
    """The text of each FILE:LINE."""
    lines, file, number = {}, "", 0
    for text in source.split("\n"):
        if mark := LINE_MARK.fullmatch(text):
            number, file = int(mark[1]), Line(mark[2], 1).name
        else:
            lines[f"{file}:{number}"] = text.strip()
            number += 1
    return lines


def quote_lines(message: str, source: str) -> str:
    """Appends the text of each FILE:LINE in the message."""
    quoted = [
        f"{place}: {text}"
        for place, text in lines_of(source).items()
        if place in message and re.search(rf"(?<!\S){re.escape(place)}\b", message)
    ]
    return "\n".join([message, *quoted])
