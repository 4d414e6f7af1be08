"""The `cpu` back end: Python functions over NumPy arrays, which is how CPU libraries are run."""

import contextlib
import platform
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from gputool.devices import machine
from gputool.devices.protocol import Buffer, Built, DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.spec.plan import Array, Bytes, Program, span_bytes

ALIGNMENT = 64


def list_devices(backend: str) -> list[DeviceInfo]:
    memory = psutil.virtual_memory().total
    device = DeviceInfo(
        id="cpu",
        backend="cpu",
        name=machine.cpu_name(),
        kind="cpu",
        vendor=machine.cpu_facts().get("vendor_id", ""),
        driver="host",
        runtime=f"Python {platform.python_version()}",
        architecture=platform.machine(),
        compute_units=machine.allowed_cores(),
        memory_bytes=memory,
        max_allocation_bytes=memory,
        cache_bytes=max(machine.cache_sizes().values(), default=0),
        fp16=False,
        fp64=True,
    )
    return [device]


def open_device(info: DeviceInfo) -> "HostBackend":
    return HostBackend(info)


class HostBackend:
    errors: tuple[type[Exception], ...] = ()

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info

    def current(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def build(self, program: Program) -> Built:
        raise KernelFault(
            Status.NOT_APPLICABLE, f"the cpu device cannot run {program.language} source"
        )

    def allocate(self, nbytes: int, pooled: bool = False) -> Buffer:
        memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        return self.window(memory, -memory.ctypes.data % ALIGNMENT, nbytes)

    def release_idle(self) -> None:
        """Nothing is pooled."""

    def window(self, buffer: Buffer, offset: int, nbytes: int) -> Buffer:
        return buffer[offset : offset + nbytes]

    def upload(self, buffer: Buffer, host: Bytes) -> None:
        buffer[: host.size] = host

    def download(self, buffer: Buffer, host: Bytes) -> None:
        host[:] = buffer[: host.size]

    def copy(self, target: Buffer, source: Buffer, nbytes: int) -> None:
        np.copyto(target[:nbytes], source[:nbytes])

    def fill(self, buffer: Buffer, byte: int, nbytes: int) -> None:
        buffer[:nbytes] = byte

    def wait_for_start(self) -> bool:
        return True

    def finish(self) -> None:
        """Nothing is queued."""

    def time(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1e3

    def as_array(self, buffer: Buffer, array: Array) -> Any:
        return array.view(buffer)

    def as_buffer(self, array: Any) -> Buffer:
        return span_bytes(array)

    def address(self, array: Any) -> tuple[int, int]:
        return 0, array.ctypes.data

    def owner_of(self, array: Any) -> "HostBackend | None":
        return self if type(array) is np.ndarray else None
