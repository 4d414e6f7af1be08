"""Reads which files a process loaded from the log that glibc's dynamic linker keeps on request.

A process's memory map would not do: a library that fails to link is unmapped again, and a
process that crashed has no map.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gputool.diagnostics.linker import soname


@dataclass(frozen=True)
class LinkerLog:
    """Each maps a soname to a file, as the linker spelled it."""

    # The first file of each name that was linked and initialised. Later look-ups get that one.
    linked: dict[str, str]
    # The last file that a search for each name ended at, even if linking then failed.
    found: dict[str, str]


def logging_environment(folder: Path) -> dict[str, str]:
    return {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "log")}


def read_linker_log(folder: Path, pid: int) -> LinkerLog:
    """It is empty where the linker is not glibc's."""
    file = folder / f"log.{pid}"
    text = os.fsdecode(file.read_bytes()) if file.exists() else ""
    linked: dict[str, str] = {}
    for path in re.findall(r"\tcalling init: (.+)", text):
        linked.setdefault(soname(path), path)
    found = {}
    for search in text.split("\tfind library=")[1:]:
        tried = re.findall(r"\t +trying file=(.+)", search)
        if tried and os.access(tried[-1], os.R_OK):
            found[soname(tried[-1])] = tried[-1]
    return LinkerLog(linked, found)
