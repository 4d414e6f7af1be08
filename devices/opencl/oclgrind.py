"""Oclgrind, a simulator that checks every access. The OpenCL back end drives it."""

import re
from typing import Any

from gputool.devices.opencl import pocl
from gputool.devices.sanitizers import Sanitizer, finding_at
from gputool.devices.status import KernelFault, Status

PLATFORM = "Oclgrind"


def environment() -> dict[str, str]:
    checks = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "4", "OCLGRIND_NUM_THREADS": "1"}
    return pocl.environment() | checks


def _imitate(device: Any) -> dict[str, str]:
    return {
        "OCLGRIND_LOCAL_MEM_SIZE": str(device.shared_bytes),
        "OCLGRIND_MAX_WGSIZE": str(device.max_block_size),
    }


def _check_log(log: str) -> None:
    """Oclgrind exits 0 whatever it finds, so its log is the verdict."""
    for first_line, details in re.findall(r"(?m)^(\S.*)\n((?:\t.*\n)+)", log):
        if "Kernel:" in details:
            headline = re.sub(r" (at )?(\w+ memory) address 0x\w+", r" in \2", first_line)
            headline = headline.replace(" to in ", " to ")
            # Line 0 is code that the compiler made up.
            places = dict.fromkeys(
                re.findall(r"At line ([1-9]\d*) \(column \d+\) of (.*):", details)
            )
            status = Status.RACE if re.search("race|divergence", headline) else Status.BAD_ACCESS
            raise finding_at(status, headline, [(file, line) for line, file in places])
    if "OCLGRIND FATAL ERROR" in log:
        raise KernelFault(Status.NOT_APPLICABLE, " ".join(log.split()[:30]))


SANITIZER = Sanitizer(
    PLATFORM, _check_log, imitate=_imitate, uninitialised={"OCLGRIND_UNINITIALIZED": "1"}
)
