"""Finds the libstdc++ that a library asked for, where an older one was loaded."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gputool.diagnostics.linker import Shadowing, copies_of, same_file, trace_shadowing

# The dynamic linker's complaint.
TOO_OLD = re.compile(
    r"(?P<file>[^\s:][^:\n]*libstdc\+\+\.so[.\d]*): version .(?P<version>(GLIBCXX|CXXABI)_[\d.]+). "
    r"not found(?: \(required by (?P<user>[^\n]+?\.so[.\d]*)\))?"
)


@dataclass(frozen=True)
class OldLibstdcxx:
    loaded: str
    # The libraries that failed, by the version that each wants, such as GLIBCXX_3.4.30.
    wanted: dict[str, str]
    # None if no copy on this machine has those versions.
    shadowing: Shadowing | None = None
    # The conda environment that it belongs to.
    conda_prefix: str | None = None


def find_old_libstdcxx(errors: Iterable[str]) -> OldLibstdcxx | None:
    complaints = [found for error in errors for found in TOO_OLD.finditer(error)]
    if not complaints:
        return None
    loaded = complaints[0]["file"]
    wanted = {found["version"]: found["user"] or "a library" for found in complaints}
    prefixes = filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX")))
    copies = copies_of("libstdc++.so.6", [str(Path(prefix, "lib")) for prefix in prefixes])
    newer = [
        file for file in copies if not same_file(file, loaded) and wanted.keys() <= _versions(file)
    ]
    real = Path(os.path.realpath(loaded))
    prefix = real.parent.parent
    return OldLibstdcxx(
        str(real),
        wanted,
        trace_shadowing({loaded: newer[0]}) if newer else None,
        str(prefix) if (prefix / "conda-meta").is_dir() else None,
    )


def _versions(file: str) -> set[str]:
    with contextlib.suppress(OSError):
        names = re.findall(rb"((?:GLIBCXX|CXXABI)_[\d.]+)\0", Path(file).read_bytes())
        return {name.decode() for name in names}
    return set()
