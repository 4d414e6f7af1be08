"""Tools that watch a kernel run, and see what its results cannot show."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gputool.devices.status import KernelFault, Status


@dataclass(frozen=True)
class Sanitizer:
    name: str
    # Raises KernelFault with the first finding in the tool's log.
    check_log: Callable[[str], None]
    # What to start a worker under, with a file for the log. Else the log is its standard error.
    command: Callable[[Path], tuple[str, ...]] | None = None
    # For such a tool, what ends its log if it saw the whole run.
    summary: str = ""
    # For the compiler, so that findings have lines.
    flags: tuple[str, ...] = ()
    # For a simulator: the environment that gives it a real device's capacity.
    imitate: Callable[[Any], dict[str, str]] | None = None
    # The environment that makes it follow uninitialised values too. It then has false alarms, so
    # that only serves to explain a failure.
    uninitialised: dict[str, str] = field(default_factory=dict)


def finding_at(status: Status, headline: str, places: list[tuple[str, str]]) -> KernelFault:
    where = " and ".join(f"{Path(file).name}:{line}" for file, line in places)
    return KernelFault(status, f"{headline} at {where}" if where else headline)
