"""Finds the user's lines in a Python call stack."""

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from types import FrameType

from gputool.hosting.server.stacks import HostSite, Stacks
from gputool.source.line_marks import Line

_LIBRARY = re.compile(r"(torch|triton|numba|gputool)\b")
_RUNNER = re.compile(r"(_pytest|pluggy|unittest)\b")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def _users_lines(frame: FrameType | None) -> list[Line]:
    """Innermost first, up to the test."""
    lines = []
    while frame and not _RUNNER.match(module := frame.f_globals.get("__name__") or ""):
        file = frame.f_code.co_filename
        is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file
        if not (_LIBRARY.match(module) or is_standard or file.startswith("<")):
            lines.append(Line(os.path.abspath(file), frame.f_lineno))  # noqa: PTH100
        frame = frame.f_back
    return list(dict.fromkeys(lines))


def _site_of(lines: list[Line]) -> HostSite:
    return HostSite(tuple(dict.fromkeys((*lines[:2], lines[-1]))), test=lines[-1])


def current_site() -> HostSite:
    lines = _users_lines(sys._getframe())
    return _site_of(lines) if lines else HostSite(())


class PythonStacks(Stacks):
    """An extension's own frames come first. Python's are known only during the call."""

    def __init__(self) -> None:
        super().__init__(sys.executable)
        self.libraries.add(_STANDARD_LIBRARY)
        # The native stack of the call at hand, and its thread.
        self.current: Callable[[], tuple[int, int]] = lambda: (0, 0)
        self.site = functools.partial(self._with_pythons_lines, self.site)

    def _with_pythons_lines(
        self, native_site: Callable[..., HostSite], stack: int, is_of_a_fault: bool = False
    ) -> HostSite:
        native, (current, thread) = native_site(stack, is_of_a_fault), self.current()
        if stack != current:
            return native
        lines = [*native.lines[:1], *_users_lines(sys._current_frames().get(thread))]
        return _site_of(lines) if lines else native
