"""Holds a build to a limit of memory. A few nested macros can otherwise take all that there is."""

import contextlib
import os

import psutil

from gputool.devices.status import KernelFault, Status
from gputool.messages.errors import UsageError

VARIABLE, DEFAULT_MIB = "GPUTOOL_BUILD_MEMORY_MIB", 3072
# A compiler can take a GiB in a second.
INTERVAL_S = 0.1


def limit_mib() -> int:
    text = os.environ.get(VARIABLE, "").strip() or str(DEFAULT_MIB)
    if not text.isdecimal() or not int(text):
        raise UsageError(f"{VARIABLE} must be a whole number of MiB, such as 8192, not {text!r}.")
    return int(text)


class BuildMemory:
    """What a worker has gained since the first look, and all that its compilers hold."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._before: int | None = None

    def check(self) -> None:
        with contextlib.suppress(psutil.Error):
            worker = psutil.Process(self._pid)
            held = worker.memory_info().rss
            self._before = self._before or held
            held += sum(child.memory_info().rss for child in worker.children(recursive=True))
            if held - self._before > (limit := limit_mib()) * 2**20:
                raise KernelFault(
                    Status.MACHINE_FAILED,
                    f"the build took more than its limit of {limit:,} MiB of memory. Look for a "
                    f"macro, a template or an unrolled loop that grows, or raise {VARIABLE}",
                )
