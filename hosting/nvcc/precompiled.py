"""Keeps PyTorch's headers precompiled, as they take nearly all of an extension's build."""

from collections.abc import Callable, Sequence
from pathlib import Path

import filelock

from gputool.emulator.cache import Cache
from gputool.emulator.toolchain import digest

# Each takes a few hundred megabytes.
KEPT = 6
HEADER = "torch/extension.h"


def starts_with_pytorch(text: str) -> bool:
    """Only other headers may come before it, as a macro could change what it means."""
    lines = (line.strip() for line in text.splitlines())
    for line in filter(None, lines):
        if not line.startswith(("//", "#include <")):
            return False
        if line == f"#include <{HEADER}>":
            return True
    return False


def precompiled(
    cache: Cache, depends_on: Sequence[object], suffix: str, build: Callable[[Path, Path], bool]
) -> Path | None:
    """`build` makes its second file from the header that is its first, or returns False."""
    name = f"pytorch-{digest(*depends_on)}{suffix}"
    with filelock.FileLock(cache.folder / f"pytorch{suffix}.lock"):
        # They are too large for a checksum at each use, and a compiler refuses a damaged one.
        if (cache.folder / name).is_file():
            cache.mark_used(name)
            return cache.folder / name
        header = cache.folder / "pytorch.h"
        if not header.is_file():
            header.write_text(f"#include <{HEADER}>\n")
        with cache.workshop() as folder:
            if not build(header, folder / name):
                return None
            (folder / name).replace(cache.folder / name)
        cache.trim("pytorch-*", KEPT)
    return cache.folder / name
