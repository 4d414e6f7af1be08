"""Keeps two runs from timing on the same hardware at once."""

import contextlib
from collections.abc import Callable, Iterator

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from gputool.devices.folders import private_folder
from gputool.devices.protocol import DeviceInfo


@contextlib.contextmanager
def exclusive_use(
    device: DeviceInfo, waiting: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """It covers all of this user's runs, whatever their GPUTOOL_HOME."""
    name = f"{device.hardware.replace(':', '-')}.lock"
    lock = FileLock(private_folder() / name, thread_local=False)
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
