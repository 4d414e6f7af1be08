"""Starts compute-sanitizer, and reads its log."""

import os
import re
import shutil
from functools import partial
from pathlib import Path

from gputool.devices.sanitizers import Sanitizer, finding_at
from gputool.devices.status import KernelFault, Status
from gputool.messages.errors import DeviceError


def _compute_sanitizer(options: tuple[str, ...], log: Path) -> tuple[str, ...]:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if tool is None:
        raise DeviceError(
            "`sanitize=` needs compute-sanitizer on CUDA. It comes with the CUDA toolkit, "
            "or from `conda install -c conda-forge cuda-sanitizer-api`. Put it on PATH."
        )
    # Left to itself the tool writes to standard output, which carries the replies.
    return tool, *options, "--show-backtrace", "device", "--log-file", str(log)


# Reports that are about the kernel, by what they mean.
_FINDINGS = {
    Status.RACE: r"Race |Potential \w+ hazard|Barrier error",
    Status.DEADLOCKED: r"\S.*\bdeadlock\b|Deadlock ",
    Status.BAD_ACCESS: (
        r"(?:Potential i|I)nvalid |Out-of-range|Misaligned|Stack overflow|Illegal|Malloc/Free"
    ),
    Status.LAUNCH_FAILED: r"Trace/breakpoint trap|Unknown Error|.*[Aa]ssert",
}
_ALL_CLEAR = r"COMPUTE-SANITIZER|ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards.*"


def check_compute_sanitizer(log: str) -> None:
    """Whatever it says besides all clear means that the run was not shown to be clean."""
    text = re.sub(rf"(?m)^=+ ?({_ALL_CLEAR})?", "", log).strip()
    # The frames of the host's stack have lines too, which are not the kernel's.
    text = re.sub(r"(?m)^ *(Saved host backtrace|Host Frame).*\n?", "", text).strip()
    for status, start in _FINDINGS.items():
        pattern = rf"(?m)^(?:(?i:error|warning): )?(?:{start})(?s:.*?)(?=^\s*$|\Z)"
        if report := re.search(pattern, text):
            places = dict.fromkeys(re.findall(r" in (\S+):(\d+)", report[0]))
            is_hazard = status is Status.RACE and "Barrier" not in report[0]
            headline = "Race in shared memory" if is_hazard else report[0].splitlines()[0]
            raise finding_at(status, headline, list(places)[:2])
    if text:
        problem = f"compute-sanitizer could not check it: {text.splitlines()[0].rstrip('.')}"
        raise KernelFault(Status.MACHINE_FAILED, problem)


COMPUTE_SANITIZERS = tuple(
    Sanitizer(
        f"compute-sanitizer {check}",
        check_compute_sanitizer,
        partial(_compute_sanitizer, ("--tool", check, *extra)),
        "SUMMARY:",
        ("-lineinfo",),
    )
    for check, extra in (("memcheck", ("--report-api-errors", "no")), ("racecheck", ()))
)
