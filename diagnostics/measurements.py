"""`detect --measure`: the most that a device can do, for other commands to compare with."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydantic

from gputool.devices.blas import open_blas
from gputool.devices.child import announce
from gputool.devices.machine import available_memory
from gputool.devices.protocol import DeviceInfo
from gputool.devices.session import HOUSEKEEPING_S, Session
from gputool.devices.supervisor import call_in_child
from gputool.devices.worker import Worker
from gputool.diagnostics import workloads
from gputool.profiles.profile import DeviceRecord
from gputool.profiles.storage import check_writable, home, replace_file
from gputool.spec.model import digest

# Each array of a copy is this many times the last cache, and at least COPY_BYTES.
CACHE_MULTIPLE, COPY_BYTES = 8, 2**28
# Each rate is the best of at least this many runs, as the first ones meet untouched pages.
MEASURE_S, MIN_RUNS = 0.5, 5
BLAS_SIZE = 1024


@dataclass(frozen=True)
class Limits:
    """Each is the best of several runs. A copy counts the bytes read and the bytes written."""

    copy_gbps: float
    # By dtype.
    peak_gflops: dict[str, float] = field(default_factory=dict)
    upload_gbps: float | None = None
    download_gbps: float | None = None
    # From queueing an empty kernel until the host knows that it has ended.
    launch_us: float | None = None
    # float32 GEMM on the cpu device, by each library's label.
    blas_gflops: dict[str, float] = field(default_factory=dict)
    format: int = 1

    @property
    def roofs(self) -> dict[str, float]:
        """What a roofline needs, as a bench file holds it."""
        return {"copy_gbps": self.copy_gbps, **self.peak_gflops}


_LIMITS = pydantic.TypeAdapter(Limits)


def _path(device: DeviceInfo) -> Path:
    return home() / "limits" / f"{digest(DeviceRecord.of(device).model).partition(':')[2]}.json"


def stored_limits(device: DeviceInfo) -> Limits | None:
    """A file that cannot be read is as good as none: it only holds what can be measured again."""
    with contextlib.suppress(OSError, pydantic.ValidationError):
        return _LIMITS.validate_json(_path(device).read_bytes())
    return None


def measure_limits(device: DeviceInfo) -> Limits:
    check_writable(_path(device))
    nbytes = max(COPY_BYTES, CACHE_MULTIPLE * device.cache_bytes)
    nbytes = (
        min(nbytes, device.max_allocation_bytes // 2, available_memory() // 8, 2**31) >> 20 << 20
    )
    with Worker(device) as worker:
        limits = worker.call(_measure_device, nbytes)
    for label, path in device.blas.items():
        # One process for each, as two libraries can bring OpenMP runtimes that clash.
        rates = call_in_child(HOUSEKEEPING_S, _measure_blas, path, device.compute_units)
        limits.blas_gflops[label] = rates["float32"]
        for dtype, rate in rates.items():
            limits.peak_gflops[dtype] = max(rate, limits.peak_gflops.get(dtype, 0))
    replace_file(_path(device), _LIMITS.dump_json(limits, indent=2).decode())
    return limits


def _samples(measure_ms: Callable[[], float]) -> Iterator[float]:
    end = time.monotonic() + MEASURE_S
    yield from (measure_ms() for _ in range(MIN_RUNS))
    while time.monotonic() < end:
        yield measure_ms()


def _rate(amount: float, measure_ms: Callable[[], float]) -> float:
    return float(f"{amount / min(_samples(measure_ms)) / 1e6:.4g}")


def _wall_clock(work: Callable[..., object], *arguments: object) -> Callable[[], float]:
    def measure_ms() -> float:
        start = time.perf_counter()
        work(*arguments)
        return (time.perf_counter() - start) * 1e3

    return measure_ms


def _measure_blas(path: str, threads: int) -> dict[str, float]:
    blas, rates = open_blas(path), {}
    for dtype in ("float32", "float64"):
        a, b, c = np.ones((3, BLAS_SIZE, BLAS_SIZE), dtype)
        with blas.threads(threads):
            rates[dtype] = _rate(2 * BLAS_SIZE**3, _wall_clock(blas.gemm, 1, a, b, 0, c))
    return rates


def _measure_device(session: Session, nbytes: int) -> Limits:
    backend, device = session.backend, session.backend.info

    def device_rate(amount: float, work: workloads.Work) -> float:
        announce(HOUSEKEEPING_S, "measurement")
        return _rate(amount, functools.partial(backend.time, work))

    source, target = backend.allocate(nbytes), backend.allocate(nbytes)
    host = np.full(nbytes, 1, np.uint8)
    upload = _rate(nbytes, _wall_clock(backend.upload, source, host))
    bandwidth = max(
        device_rate(2 * nbytes, workloads.copy(backend, source, target, nbytes, settings))
        for settings in workloads.copy_settings(device)
    )
    if device.backend == "cpu":
        return Limits(bandwidth)
    download = _rate(nbytes, _wall_clock(backend.download, source, host))
    peaks = {
        dtype: device_rate(*workloads.multiply_adds(backend, target, dtype))
        for dtype in ["float32"] + ["float64"] * device.fp64
    }
    latency = statistics.median(_samples(_wall_clock(workloads.round_trip(backend, target))))
    return Limits(bandwidth, peaks, upload, download, round(latency * 1e3, 1))
