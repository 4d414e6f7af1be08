"""Measures the most that a device can do."""

import functools
import statistics
from collections.abc import Callable

import numpy as np

from gputool.devices.blas import open_blas
from gputool.devices.machine import available_memory
from gputool.devices.protocol import DeviceInfo
from gputool.devices.worker.child import announce
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.session import HOUSEKEEPING_S, Session
from gputool.devices.worker.supervisor import call_in_child
from gputool.measuring import workloads
from gputool.measuring.sampler import StoppingRule, sample, wall_clock
from gputool.profiles.peaks_file import Peaks, peaks_path, store_peaks
from gputool.profiles.storage import check_writable

# Each array of a copy is this many times the last cache, and at least COPY_BYTES.
CACHE_MULTIPLE, COPY_BYTES = 8, 2**28
# Each rate is the best of at least this many runs, as the first ones meet untouched pages.
RUNS = StoppingRule(at_least=5, seconds=0.5)
BLAS_SIZE = 1024


def measure_peaks(device: DeviceInfo) -> Peaks:
    check_writable(peaks_path(device))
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
    store_peaks(device, limits)
    return limits


def _rate(amount: float, measure_ms: Callable[[], float]) -> float:
    return float(f"{amount / min(sample(measure_ms, RUNS)) / 1e6:.4g}")


def _measure_blas(path: str, threads: int) -> dict[str, float]:
    blas, rates = open_blas(path), {}
    for dtype in ("float32", "float64"):
        a, b, c = np.ones((3, BLAS_SIZE, BLAS_SIZE), dtype)
        with blas.threads(threads):
            rates[dtype] = _rate(2 * BLAS_SIZE**3, wall_clock(blas.gemm, 1, a, b, 0, c))
    return rates


def _measure_device(session: Session, nbytes: int) -> Peaks:
    backend, device = session.backend, session.backend.info

    def device_rate(amount: float, work: workloads.Work) -> float:
        announce(HOUSEKEEPING_S, "measurement")
        return _rate(amount, functools.partial(backend.time, work))

    source, target = backend.allocate(nbytes), backend.allocate(nbytes)
    host = np.full(nbytes, 1, np.uint8)
    upload = _rate(nbytes, wall_clock(backend.upload, source, host))
    bandwidth = max(
        device_rate(2 * nbytes, workloads.copy(backend, source, target, nbytes, settings))
        for settings in workloads.copy_settings(device)
    )
    if device.is_host:
        return Peaks(bandwidth)
    download = _rate(nbytes, wall_clock(backend.download, source, host))
    peaks = {
        dtype: device_rate(*workloads.multiply_adds(backend, target, dtype))
        for dtype in (("float32", "float64") if device.fp64 else ("float32",))
    }
    latency = statistics.median(sample(wall_clock(workloads.round_trip(backend, target)), RUNS))
    return Peaks(bandwidth, peaks, upload, download, round(latency * 1e3, 1))
