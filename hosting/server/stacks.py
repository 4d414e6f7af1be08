"""Turns the program's call stacks into lines of the user's files, once a finding needs them."""

import functools
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from gputool.source.line_marks import Line

CALLERS_SHOWN, NEARBY_BYTES = 2, 64
_WITHOUT_LINES = re.compile(r"/(gputool_runtime|lib(c|m|stdc\+\+|gcc_s|pthread|gomp))[.-][^/]*$")
_NOT_THE_USERS = re.compile(r"__device_stub__|^_start$|^\?\?$")


class HostSite(NamedTuple):
    # Innermost first.
    lines: tuple[Line, ...]
    # For code that was built with no lines.
    function: str = ""
    # The outermost line of a Python program's.
    test: Line | None = None

    def __str__(self) -> str:
        if not self.lines:
            return f"an unknown line of {self.function}" if self.function else "an unknown line"
        first, *callers = self.lines
        called = ", ".join(f"called from {caller}" for caller in callers[:CALLERS_SHOWN])
        return f"{first} ({called})" if called else str(first)


class Stacks:
    def __init__(self, program: str) -> None:
        self._program, self._frames = program, dict[int, bytes]()
        # The folders of headers that are not the user's own.
        self.libraries = {"/usr/include/", "/usr/lib/"}
        self.site: Callable[..., HostSite] = functools.cache(self._site)

    def add(self, stack: int, frames: bytes) -> None:
        self._frames[stack] = frames

    def _addresses(self, stack: int, is_of_a_fault: bool) -> Iterator[tuple[str, int]]:
        rows = [
            row.partition(" ") for row in os.fsdecode(self._frames.get(stack, b"")).splitlines()
        ]
        own = next((i for i, row in enumerate(rows) if "gputool_runtime" not in row[2]), 0)
        for depth, (offset, _, file) in enumerate(rows):
            # After the handler's frames and the signal's comes the very instruction. Every other
            # address is the one after a call.
            is_exact = is_of_a_fault and depth == own + 1
            if not _WITHOUT_LINES.search(file):
                yield file or self._program, int(offset, 16) - (not is_exact)

    def _site(self, stack: int, is_of_a_fault: bool = False) -> HostSite:
        lines, functions = list[Line](), list[str]()
        for file, address in self._addresses(stack, is_of_a_fault):
            for function, line in _source_near(file, address):
                if _NOT_THE_USERS.search(function):
                    continue
                if not line.number:
                    functions.append(function.partition("(")[0])
                elif not line.file.startswith(tuple(self.libraries)):
                    lines.append(line)
            if len(lines) > CALLERS_SHOWN:
                break
        return HostSite(tuple(dict.fromkeys(lines)), functions[0] if functions else "")


@functools.cache
def _reader(file: str) -> subprocess.Popen[str]:
    """It stays, as reading a large program's lines takes most of its time."""
    return subprocess.Popen(
        ["addr2line", "-a", "-f", "-C", "-i", "-e", file],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        errors="replace",
    )


def _source_near(file: str, address: int) -> list[tuple[str, Line]]:
    """An optimiser gives no line to an instruction that it has merged or moved."""
    found = _source_of(file, address)
    if found and not found[0][1].number and Path(found[0][1].file).is_absolute():
        later = (_source_of(file, address + step) for step in range(2, NEARBY_BYTES, 2))
        return next((each for each in later if each and each[0][1].number), found)
    return found


@functools.cache
def _source_of(file: str, address: int) -> list[tuple[str, Line]]:
    """Each function that is inlined there, with its line."""
    rows = []
    try:
        reader = _reader(file)
        assert reader.stdin and reader.stdout
        # The answer for address 0 marks the end of the other.
        reader.stdin.write(f"{address:x}\n0\n")
        reader.stdin.flush()
        reader.stdout.readline()
        while (row := reader.stdout.readline()) and not re.fullmatch(r"0x0+\n", row):
            rows.append(row.rstrip("\n"))
        reader.stdout.readline(), reader.stdout.readline()
    except OSError:
        return []
    places = (re.match(r"(.*):(\d*)", place) for place in rows[1::2])
    lines = (Line(os.path.normpath(at[1]), int(at[2] or 0)) if at else Line("", 0) for at in places)
    return list(zip(rows[::2], lines, strict=False))
