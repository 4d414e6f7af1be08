"""Tools that watch a kernel run, and see what its results cannot show."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gputool.devices.status import KernelFault, Status
from gputool.spec.errors import DeviceError


@dataclass(frozen=True)
class Sanitizer:
    name: str
    # Raises KernelFault with the first finding in the tool's log.
    check_log: Callable[[str], None]
    # What to start a worker under, with a file for the log. Else the log is its standard error.
    command: Callable[[Path], tuple[str, ...]] | None = None
    # For the compiler, so that findings have lines.
    flags: tuple[str, ...] = ()
    # For a simulator: the environment that gives it a real device's capacity.
    imitate: Callable[[Any], dict[str, str]] | None = None
    # The environment that makes it follow uninitialised values too. It then has false alarms, so
    # that only serves to explain a failure.
    uninitialised: dict[str, str] = field(default_factory=dict)


def _compute_sanitizer(options: tuple[str, ...], log: Path) -> tuple[str, ...]:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if tool is None:
        raise DeviceError(
            "`sanitize=` needs compute-sanitizer for CUDA source. It comes with the CUDA toolkit, "
            "or from `conda install -c conda-forge cuda-sanitizer-api`. Put it on PATH."
        )
    # Left to itself the tool writes to standard output, which carries the replies.
    return tool, *options, "--log-file", str(log)


def check_compute_sanitizer(log: str) -> None:
    text = re.sub(r"(?m)^=+ ?", "", log)
    if report := re.search(
        r"(?ms)^(?:Error: |Warning: )?(Invalid |Race |Potential ).*?(?=^\s*$|\Z)", text
    ):
        places = dict.fromkeys(re.findall(r" in (\S+):(\d+)", report[0]))
        if report[1] == "Invalid ":
            raise finding_at(Status.BAD_ACCESS, report[0].splitlines()[0], list(places)[:2])
        raise finding_at(Status.RACE, "Race in shared memory", list(places)[:2])


def finding_at(status: Status, headline: str, places: list[tuple[str, str]]) -> KernelFault:
    where = " and ".join(f"{Path(file).name}:{line}" for file, line in places)
    return KernelFault(status, f"{headline} at {where}" if where else headline)


COMPUTE_SANITIZERS = tuple(
    Sanitizer(
        f"compute-sanitizer {check}",
        check_compute_sanitizer,
        partial(_compute_sanitizer, ("--tool", check, *extra)),
        ("-lineinfo",),
    )
    for check, extra in (("memcheck", ("--report-api-errors", "no")), ("racecheck", ()))
)
