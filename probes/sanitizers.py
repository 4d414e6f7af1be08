"""Finds the sanitizers for a kernel, and starts workers under them."""

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gputool.devices.discovery import try_runtime
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.sanitizers import Sanitizer
from gputool.devices.worker.handle import WorkerPool
from gputool.messages.errors import DeviceError


def sanitizers_for(
    language: str, device: DeviceInfo
) -> tuple[list[tuple[Sanitizer, DeviceInfo]], list[str]]:
    """The device's own, which see the branches that it runs, a simulator's, and those missing.

    Raises DeviceError if that leaves none.
    """
    found, missing = [], []
    for runtime in RUNTIMES.values():
        if language not in runtime.languages:
            continue
        is_own = runtime.name == device.backend
        try:
            for tool in runtime.sanitizers:
                if runtime.simulated:
                    found.append((tool, _simulating(runtime.name, tool, device)))
                elif is_own and tool.command:
                    tool.command(Path())  # raises if the tool is not installed
                    found.append((tool, device))
        except DeviceError as error:
            missing.append(str(error))
    if not found:
        raise DeviceError(
            "\n".join(missing) or f"`sanitize=`: there is no sanitizer for {language} source."
        )
    return found, missing


@functools.cache
def _simulator(backend: str) -> DeviceInfo:
    for device in try_runtime(RUNTIMES[backend])[-1].devices:
        return device
    raise DeviceError(f"`sanitize=` needs a tool that is missing. {RUNTIMES[backend].advice}")


def _simulating(backend: str, tool: Sanitizer, like: DeviceInfo) -> DeviceInfo:
    """The simulator, with the capacity of a real device so that it runs the same configurations."""
    kept_fields = (
        "id",
        "backend",
        "name",
        "kind",
        "memory_bytes",
        "max_allocation_bytes",
        "simulated",
    )
    facts = {name: getattr(_simulator(backend), name) for name in kept_fields}
    environment = {
        **_simulator(backend).environment,
        **(tool.imitate(like) if tool.imitate else {}),
    }
    return dataclasses.replace(like, **facts, environment=environment)


@contextlib.contextmanager
def workers_under(
    tool: Sanitizer | None, device: DeviceInfo, size: int
) -> Iterator[tuple[WorkerPool, Path | None]]:
    """Also the file that the tool writes to, if that is not the workers' standard error."""
    if tool is None or tool.command is None:
        with WorkerPool(device, size) as pool:
            yield pool, None
        return
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "sanitizer.log")).touch()
        with WorkerPool(device, 1, tool.command(log)) as pool:
            yield pool, log
