"""Keeps two runs from timing on the same hardware at once."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from gputool.devices.protocol import DeviceInfo


@contextlib.contextmanager
def exclusive_use(
    device: DeviceInfo, waiting: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """It covers all of this user's runs, whatever their GPUTOOL_HOME."""
    user = os.getuid() if hasattr(os, "getuid") else ""
    name = f"gputool-{user}-{device.hardware.replace(':', '-')}.lock"
    lock = FileLock(Path(tempfile.gettempdir(), name), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        waiting()
        lock.acquire()
    try:
        # References and the search model must not leave threads spinning beside a CPU device.
        with threadpool_limits(1 if device.kind == "cpu" else None):
            yield
    finally:
        lock.release()
