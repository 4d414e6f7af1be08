"""Says when a time, or a ratio to a library, is not what an idle, well-set machine would give."""

import contextlib
import os
import time
from collections.abc import Sequence

import psutil

from gputool.diagnostics import library_rules, process_rules, system
from gputool.diagnostics.facts import VARIABLES, Facts
from gputool.diagnostics.libraries import Library

# A machine is busy if others use more than both: so many cores, and this share of ours.
BUSY_CORES, BUSY_SHARE = 0.4, 0.1
# The system counts in hundredths of a second, which says little about less than this.
SHORTEST_S = 0.5
_SLOWING_RULES = (
    library_rules.core_types,
    library_rules.thread_counts,
    library_rules.numpy_on_reference,
    library_rules.openmp_runtimes,
    process_rules.openmp_binding,
)


def slowed_libraries(blas: Sequence[Library], openmp: Sequence[str]) -> list[str]:
    """The findings of `detect` that slow a library on the CPU."""
    environment = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    facts = Facts(system.read_host(), blas=blas, openmp=openmp, environment=environment)
    return [
        f"The CPU's libraries are slowed, so the comparison is not fair: {finding}"
        for rule in _SLOWING_RULES
        for finding in rule(facts)
        if finding.severity != "info"
    ]


def _our_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(psutil.cpu_count() or 1))


def _seconds_used_by_all(cores: Sequence[int]) -> float:
    """Time that a hypervisor gave to another machine counts too."""
    kinds = ("user", "nice", "system", "steal")
    each = psutil.cpu_times(percpu=True)
    return sum(getattr(each[core], kind, 0) for core in cores if core < len(each) for kind in kinds)


def _seconds_used_by_us() -> float:
    """By this process and all that it has started, also those that have ended."""
    seconds, process = 0.0, psutil.Process()
    for member in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            seconds += sum(member.cpu_times()[:4])
    return seconds


class LoadWatch:
    """Measures, from when it is made, what other programs take of this process's cores."""

    def __init__(self) -> None:
        self._cores, self._start = _our_cores(), time.monotonic()
        self._used_by_others = self._others()

    def _others(self) -> float:
        return _seconds_used_by_all(self._cores) - _seconds_used_by_us()

    def complaint(self) -> str | None:
        seconds, cores = time.monotonic() - self._start, len(self._cores)
        taken = min((self._others() - self._used_by_others) / max(seconds, SHORTEST_S), cores)
        if taken < max(BUSY_CORES, BUSY_SHARE * cores):
            return None
        return f"The machine was busy: other programs used {taken:.1f} of its {cores} cores"
