"""Finds the line of the user's source that a failure is about."""

import re
from pathlib import Path

from gputool.source.files import read_text
from gputool.source.line_marks import LINE_MARK, Line
from gputool.spec.model import Variant


def locate(variant: Variant, message: str) -> Line | None:
    """The first line that the message names, or else the kernel's own. None if it has no file."""
    if not variant.source_path.is_file():
        return None
    files = _files_of(variant)
    return _named_line(files, message) or _line_of_entry(files, variant.launches[0].entry)


def _files_of(variant: Variant) -> list[Path]:
    """The source, and then the headers that were pasted into it."""
    files = [variant.source_path]
    included = [Path(flag[2:]) for flag in variant.flags if flag.startswith("-I")]
    for label in dict.fromkeys(mark[2] for mark in LINE_MARK.finditer(variant.source)):
        places = (folder / label for folder in (*(file.parent for file in files), *included))
        if found := next((place for place in places if place.is_file()), None):
            files.append(found.resolve())
    return list(dict.fromkeys(files))


def _named_line(files: list[Path], message: str) -> Line | None:
    names = "|".join(re.escape(file.name) for file in files)
    if not (named := re.search(rf"(?<![\w.-])({names}):(\d+)", message)):
        return None
    name, number = named[1], int(named[2])
    namesakes = [file for file in files if file.name == name]
    if len(namesakes) > 1:
        # Only the text that the message quotes tells them apart.
        namesakes = [file for file in namesakes if _is_quoted(file, number, message)]
    return Line(str(namesakes[0]), number) if len(namesakes) == 1 else None


def _is_quoted(file: Path, number: int, message: str) -> bool:
    text = "".join(read_text(file).split("\n")[number - 1 : number]).strip()
    return bool(text) and text in message


def _line_of_entry(files: list[Path], entry: str) -> Line:
    name = entry.partition("<")[0].rpartition("::")[2].strip()
    for file in files:
        text = read_text(file)
        if found := re.search(rf"\b(?:void|def)\b[^;{{]*?\b({re.escape(name)})\s*\(", text):
            return Line(str(file), text.count("\n", 0, found.start(1)) + 1)
    return Line(str(files[0]), 1)
