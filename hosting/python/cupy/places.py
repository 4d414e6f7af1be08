"""Gives the text of a kernel a file and lines, so that a finding can name them."""

import os
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

from gputool.source.line_marks import line_mark

# A kernel's text is sought in the files of so many callers.
CALLERS_SEARCHED = 3
# The file that gputool's own code around the user's is said to be in.
GENERATED = str(Path(__file__).with_name("generated.cu"))


def kept(text: str, name: str) -> Path:
    """A file of this name that holds the text."""
    from gputool.emulator.toolchain import digest
    from gputool.hosting.python.session import installation

    file = installation().toolkit.python_caches / "cupy" / digest(text) / name
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        (draft := file.with_name(uuid.uuid4().hex)).write_text(text, "utf-8")
        draft.replace(file)
    return file


class Origin(NamedTuple):
    """The Python lines that made a kernel, innermost first."""

    callers: tuple[tuple[str, int], ...]

    @classmethod
    def here(cls) -> "Origin":
        frame, callers = sys._getframe(1), list[tuple[str, int]]()
        while frame.f_back and len(callers) < CALLERS_SEARCHED:
            frame = frame.f_back
            if not frame.f_globals.get("__name__", "").startswith("gputool."):
                callers.append((os.path.abspath(frame.f_code.co_filename), frame.f_lineno))  # noqa: PTH100
        return cls(tuple(callers))

    def mark_for(self, text: str, name: str) -> str:
        """The Python file's own line, if the text stands there as it is."""
        for file, number in self.callers if text.strip() else ():
            if '"' not in file and (line := _line_of(text, file, number)):
                return line_mark(line, file)
        return line_mark(1, str(kept(text, name)))


def _line_of(text: str, file: str, near: int) -> int | None:
    try:
        source = Path(file).read_text("utf-8", "replace")
    except OSError:
        return None
    lines, start = [], -1
    while (start := source.find(text, start + 1)) > 0:
        if source[start - 1] in "'\"" and source[start + len(text) :][:1] in "'\"":
            lines.append(source.count("\n", 0, start) + 1)
    return min(lines, key=lambda line: abs(line - near), default=None)
