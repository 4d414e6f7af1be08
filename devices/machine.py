"""The host, and the share of it that this process is really allowed."""

import contextlib
import itertools
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def _cgroup_files(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in these files, for this process's group and each group above it."""
    try:
        lines = OWN_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers == "" or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                with contextlib.suppress(OSError):
                    files = [CGROUP_ROOT / controllers / folder / name for name in names]
                    yield [word for file in files for word in file.read_text().split()]


def cpu_quota() -> float | None:
    """The cores' worth of time that a container is given, if it is limited."""
    limits = [
        *_cgroup_files("cpu", "cpu.max"),
        *_cgroup_files("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min((int(time) / int(period) for time, period in limits if time.isdigit()), default=None)


def affinity_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed_cores() -> int:
    return min(affinity_cores(), math.ceil(cpu_quota() or 2**20))


def available_memory() -> int:
    limits = [
        *_cgroup_files("memory", "memory.max"),
        *_cgroup_files("memory", "memory.limit_in_bytes"),
    ]
    resident = psutil.Process().memory_info().rss
    rooms = [int(limit) - resident for (limit,) in limits if limit.isdigit()]
    return int(min([psutil.virtual_memory().available, *rooms]))


def cpu_facts() -> dict[str, str]:
    """The first processor's lines of /proc/cpuinfo. Empty where there is none."""
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as file:
            lines = list(itertools.takewhile(str.strip, file))
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}


def cpu_name() -> str:
    return cpu_facts().get("model name") or platform.processor() or platform.machine()


def cache_sizes() -> dict[str, int]:
    """Bytes in each data cache of one core, by level: L1, L2, L3."""
    sizes = {}
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        with contextlib.suppress(OSError, ValueError):
            level, kind, size = (
                (folder / n).read_text().strip() for n in ("level", "type", "size")
            )
            if kind != "Instruction":
                sizes[f"L{level}"] = int(size.removesuffix("K")) * 1024
    return sizes
