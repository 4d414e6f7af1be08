"""Finds the line of the user's source that a failure is about."""

import re
from pathlib import Path

from gputool.source.files import read_text
from gputool.source.line_marks import LINE_MARK, Line
from gputool.spec.model import Variant


def locate(variant: Variant, message: str) -> Line | None:
    """The first line that the message names, or else the kernel's own. None if it has no file."""
    source = variant.source_path
    if not source.is_file():
        return None
    included = (Path(flag[2:]) for flag in variant.flags if flag.startswith("-I"))
    folders = [source.parent, *included]
    labels = {mark[2] for mark in LINE_MARK.finditer(variant.source)}
    candidates = [source, *(folder / label for folder in folders for label in sorted(labels))]
    # Reversed, so that of two files with one name the one that is searched first wins.
    files = {file.name: file for file in reversed(candidates) if file.is_file()}
    if named := re.search(rf"(?<![\w.-])({'|'.join(map(re.escape, files))}):(\d+)", message):
        return Line(str(files[named[1]].resolve()), int(named[2]))
    return Line(str(source), _line_of_entry(source, variant.launches[0].entry))


def _line_of_entry(source: Path, entry: str) -> int:
    name = entry.partition("<")[0].rpartition("::")[2].strip()
    text = read_text(source)
    found = re.search(rf"\b(?:void|def)\b[^;{{]*?\b({re.escape(name)})\s*\(", text)
    return text.count("\n", 0, found.start(1)) + 1 if found else 1
