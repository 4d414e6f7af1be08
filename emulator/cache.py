"""The folder that keeps what the compiler has made. Any file in it may be damaged or gone."""

import contextlib
import glob
import math
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

# An engine or a set of headers that nothing has used for this long is of another version.
UNUSED_S = 7 * 24 * 3600
# No build takes as long.
ABANDONED_S = 3600
# The folder of users' kernels, as LLVM IR and as PTX, and its limits. A configuration has three.
BUILT, MOST_BUILT, MOST_BUILT_BYTES = "built", 1000, 2**28


def _checksum(file: Path) -> bytes:
    content = file.read_bytes()
    return f"{len(content)} {zlib.crc32(content)}".encode()


def _checksum_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.sum")


@dataclass(frozen=True)
class Cache:
    # Several processes, and machines with other processors, may share it.
    folder: Path

    def find(self, name: str) -> Path | None:
        """None also for a file that a crash or a full disk has damaged. Loading one can crash."""
        file = self.folder / name
        with contextlib.suppress(OSError):
            if _checksum(file) == _checksum_file(file).read_bytes():
                self.mark_used(Path(name).parts[0])
                return file
        return None

    def keep(self, file: Path, name: str) -> Path:
        """Moves a file in from a workshop, so that others see it whole or not at all."""
        target = self.folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        _checksum_file(file).write_bytes(_checksum(file))
        file.replace(target)
        _checksum_file(file).replace(_checksum_file(target))
        return target

    def remembered(self, key: str, make: Callable[[], str]) -> str:
        """What `make` gave for this key, which must cover all that it depends on."""
        name = f"{BUILT}/{key}"
        with contextlib.suppress(OSError):
            if file := self.find(name):
                self.mark_used(name)
                return file.read_bytes().decode()
        text = make()
        if len(text) <= MOST_BUILT_BYTES // 4:
            # A full disk only costs the next run its time.
            with contextlib.suppress(OSError), self.workshop() as folder:
                (folder / key).write_bytes(text.encode())
                self.keep(folder / key, name)
            self.trim(f"{BUILT}/*", MOST_BUILT, MOST_BUILT_BYTES)
        return text

    def mark_used(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.folder / name)

    def trim(self, pattern: str, count: int, nbytes: float = math.inf) -> None:
        """Leaves the most recently used of these files."""
        with contextlib.suppress(OSError):
            names = glob.glob(pattern, root_dir=self.folder)  # noqa: PTH207 - it is far quicker
            paths = (f"{self.folder}/{name}" for name in names if not name.endswith(".sum"))
            found = [(os.stat(path), path) for path in paths]  # noqa: PTH116
            for facts, path in sorted(found, key=lambda pair: -pair[0].st_mtime):
                count, nbytes = count - 1, nbytes - facts.st_size
                if count < 0 or nbytes < 0:
                    Path(path).unlink()
                    _checksum_file(Path(path)).unlink(missing_ok=True)

    @contextlib.contextmanager
    def workshop(self) -> Iterator[Path]:
        """A folder to build in. Its lock tells other processes that it is still in use."""
        self.folder.mkdir(parents=True, exist_ok=True)
        folder = self.folder / f"building-{uuid.uuid4().hex}"
        with filelock.FileLock(folder.with_suffix(".lock")):
            folder.mkdir()
            try:
                yield folder
            finally:
                _remove_workshop(folder)

    def tidy(self) -> None:
        """Removes the work of builds that were killed, and what other versions left."""
        for folder in filter(Path.is_dir, self.folder.glob("*-*")):
            with contextlib.suppress(OSError):
                age, lock = time.time() - folder.stat().st_mtime, folder.with_suffix(".lock")
                if folder.name.startswith(("engine-", "headers-")) and age > UNUSED_S:
                    shutil.rmtree(folder)
                elif folder.name.startswith("building-") and (lock.exists() or age > ABANDONED_S):
                    with filelock.FileLock(lock, blocking=False):
                        _remove_workshop(folder)


def _remove_workshop(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.with_suffix(".lock").unlink()
