"""Follows line marks, which say what file and line each part of a combined source came from."""

import functools
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

# In a source whose includes gputool has pasted in.
LINE_MARK = re.compile(r'(?m)^#line (\d+) "(.*)"$')
# In a preprocessor's output. The flag 3 says that a system header follows.
OUTPUT_MARK = re.compile(r'\n# (\d+) "(.*)"(?: [12])?( 3)?(?: 4)?')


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
