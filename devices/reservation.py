"""Lets runs share hardware, unless one of them times something.

A run that times holds the hardware's lock, and waits for those that share it to end. A run that
shares takes that lock only for a moment, and then holds one of its own. So a run that waits to time
is not overtaken for ever, and the locks of a run that is killed go with it.
"""

import contextlib
import logging
import math
import os
import shlex
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from gputool.devices.folders import private_folder
from gputool.devices.protocol import DeviceInfo
from gputool.messages.errors import DeviceError

Waiting = Callable[[], object]
# A run that shares holds the hardware's lock for less than this.
MOMENT_S = 0.2
_log = logging.getLogger(__name__)


def _stem(device: DeviceInfo) -> str:
    return device.hardware.replace(":", "-")


def _holder_file(lock: BaseFileLock) -> Path:
    return Path(lock.lock_file).with_suffix(".txt")


def _sign(lock: BaseFileLock) -> None:
    program, *words = sys.argv or [""]
    name = "gputool" if program.endswith("__main__.py") else Path(program).name
    with contextlib.suppress(OSError):
        text = f"process {os.getpid()}, {shlex.join([name, *words])}"
        _holder_file(lock).write_text(text, "utf-8", "replace")


def _acquire(
    file: Path, device: DeviceInfo, waiting: Waiting, deadline: float = math.inf
) -> BaseFileLock:
    lock, holder = FileLock(file, thread_local=False), ""
    with contextlib.suppress(Timeout):
        lock.acquire(MOMENT_S)
        return lock
    with contextlib.suppress(OSError):
        holder = f": {_holder_file(lock).read_text('utf-8')}"
    text = f"waiting for another gputool run on {device.id}{holder}"
    _log.info(text, extra={"is_news": True})
    waiting()
    try:
        lock.acquire(-1 if deadline == math.inf else max(deadline - time.time(), 0))
    except Timeout:
        raise DeviceError(f"`max_time=` ran out while {text}") from None
    return lock


def _leave(lock: BaseFileLock) -> None:
    """For the lock of one run, which no other will take."""
    lock.release()
    for file in (_holder_file(lock), Path(lock.lock_file)):
        with contextlib.suppress(OSError):
            file.unlink()


@contextlib.contextmanager
def exclusive_use(device: DeviceInfo, waiting: Waiting = lambda: None) -> Iterator[None]:
    """It covers all of this user's runs, whatever their GPUTOOL_HOME."""
    folder = private_folder()
    lock = _acquire(folder / f"{_stem(device)}.lock", device, waiting)
    try:
        _sign(lock)
        for file in list(folder.glob(f"{_stem(device)}.shared-*.lock")):
            _leave(_acquire(file, device, waiting))
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def shared_use(device: DeviceInfo, deadline: float = math.inf) -> Iterator[None]:
    """For a run that times nothing. It raises DeviceError at the `deadline`, a Unix time."""
    folder = private_folder()
    lock = FileLock(folder / f"{_stem(device)}.shared-{uuid.uuid4().hex}.lock", thread_local=False)
    entrance = _acquire(folder / f"{_stem(device)}.lock", device, lambda: None, deadline)
    try:
        lock.acquire()
    finally:
        entrance.release()
    try:
        _sign(lock)
        yield
    finally:
        _leave(lock)
