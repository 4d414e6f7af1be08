"""The devices that this process has open."""

import contextlib
import os
from collections.abc import Iterator, Mapping

from gputool.devices.protocol import Backend, DeviceInfo, open_backend
from gputool.devices.runtimes import RUNTIMES
from gputool.messages.errors import DeviceError

_open: dict[str, Backend] = {}
# The process that first started each runtime.
_started_by: dict[str, int] = {}


def backend_for(device: DeviceInfo) -> Backend:
    """One for each device, so that one kernel's device arrays can be passed to another."""
    check_not_forked(device)
    if device.id not in _open or _open[device.id].info != device:
        with _environment({**RUNTIMES[device.backend].environment(), **device.environment}):
            _open[device.id] = open_backend(device)
    return _open[device.id]


def is_forked(device: DeviceInfo) -> bool:
    process_id = os.getpid()
    return not device.is_host and _started_by.setdefault(device.backend, process_id) != process_id


def check_not_forked(device: DeviceInfo) -> None:
    if is_forked(device):
        raise DeviceError(
            f"{device.id} was opened before this process was forked, and its driver would hang. "
            'Start processes with multiprocessing.get_context("spawn"), and load it there.'
        )


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Drivers read these when they start, so the caller need not keep them."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            os.environ.update({} if value is None else {name: value})
