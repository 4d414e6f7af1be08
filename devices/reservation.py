"""Keeps two runs from using the same hardware at once."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from filelock import FileLock, Timeout

from gputool.devices.folders import private_folder
from gputool.devices.protocol import DeviceInfo

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def exclusive_use(
    device: DeviceInfo, waiting: Callable[[], object] | None = None
) -> Iterator[None]:
    """It covers all of this user's runs, whatever their GPUTOOL_HOME."""
    name = f"{device.hardware.replace(':', '-')}.lock"
    lock = FileLock(private_folder() / name, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        waiting() if waiting else _log.info(f"waiting for another gputool run on {device.id}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
