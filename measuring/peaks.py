"""Measures the most that a device can do."""

import contextlib
import functools
import itertools
import mmap
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gputool.devices.cpu.blas import open_blas
from gputool.devices.machine import available_memory
from gputool.devices.protocol import Backend, Buffer, DeviceInfo
from gputool.devices.worker.child import announce
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.session import HOUSEKEEPING_S, Session
from gputool.devices.worker.supervisor import Supervisor
from gputool.measuring import workloads
from gputool.measuring.contest import SPIN_DOWN_S
from gputool.measuring.sampler import StoppingRule, sample, wall_clock
from gputool.profiles.peaks_file import Peaks, peaks_path, store_peaks
from gputool.profiles.storage import check_writable

# Each array of a copy is this many times the last cache, and at least COPY_BYTES.
CACHE_MULTIPLE, COPY_BYTES = 8, 2**28
# Each rate is the best of at least this many runs, as the first ones meet untouched pages.
RUNS = StoppingRule(at_least=5, seconds=0.5)
TRANSFER_ROUNDS = StoppingRule(at_least=3, seconds=0.5)
# A library's threads may share one core for the first tenth of a second.
BLAS_SIZE, BLAS_ROUNDS, BLAS_TURN = 1024, 4, StoppingRule(at_least=1, seconds=0.15)


def measure_peaks(device: DeviceInfo) -> Peaks:
    check_writable(peaks_path(device))
    nbytes = max(COPY_BYTES, CACHE_MULTIPLE * device.cache_bytes)
    nbytes = (
        min(nbytes, device.max_allocation_bytes // 2, available_memory() // 8, 2**31) >> 20 << 20
    )
    with Worker(device) as worker:
        limits = worker.call(_measure_device, nbytes)
    for (label, dtype), rate in _measure_libraries(device).items():
        limits.blas_gflops.update({label: rate} if dtype == "float32" else {})
        limits.peak_gflops[dtype] = max(rate, limits.peak_gflops.get(dtype, 0))
    store_peaks(device, limits)
    return limits


def _rate(amount: float, samples_ms: Sequence[float]) -> float:
    return float(f"{amount / min(samples_ms) / 1e6:.4g}")


def _measure_libraries(device: DeviceInfo) -> dict[tuple[str, str], float]:
    """In turn, so that a slow spell of the machine hits each alike."""
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        # One process for each, as two libraries can bring OpenMP runtimes that clash.
        children = {label: stack.enter_context(Supervisor()) for label in device.blas}
        for _, (label, path) in itertools.product(range(BLAS_ROUNDS), device.blas.items()):
            for dtype in ("float32", "float64"):
                turn = (path, device.compute_units, dtype)
                samples[label, dtype] += children[label].call(HOUSEKEEPING_S, _time_blas, *turn)
            time.sleep(SPIN_DOWN_S if len(children) > 1 else 0)
    return {key: _rate(2 * BLAS_SIZE**3, times) for key, times in samples.items()}


_open_blas = functools.cache(open_blas)


def _time_blas(path: str, threads: int, dtype: str) -> list[float]:
    blas, (a, b, c) = _open_blas(path), np.ones((3, BLAS_SIZE, BLAS_SIZE), dtype)
    with blas.threads(threads):
        return sample(wall_clock(blas.gemm, 1, a, b, 0, c), BLAS_TURN)


def _transfer_rates(backend: Backend, buffer: Buffer, nbytes: int) -> list[float]:
    """Up and down, in turn, and from two places in a page.

    On a CPU device they are memcpy, which some CPUs slow where the target lies just past the source
    within a page. From one place, that would fall on one direction alone.
    """
    room = np.ones(nbytes + mmap.PAGESIZE, np.uint8)
    hosts = [room[start:][:nbytes] for start in (0, mmap.PAGESIZE // 2)]
    ways = [
        wall_clock(move, buffer, host)
        for move in (backend.upload, backend.download)
        for host in hosts
    ]
    rounds = np.array(sample(lambda: [way() for way in ways], TRANSFER_ROUNDS))
    return [_rate(nbytes, half.ravel().tolist()) for half in np.hsplit(rounds, 2)]


def _measure_device(session: Session, nbytes: int) -> Peaks:
    backend, device = session.backend, session.backend.info

    def device_rate(amount: float, work: workloads.Work) -> float:
        announce(HOUSEKEEPING_S, "measurement")
        return _rate(amount, sample(functools.partial(backend.time, work), RUNS))

    source, target = backend.allocate(nbytes), backend.allocate(nbytes)
    upload, download = _transfer_rates(backend, source, nbytes)
    bandwidth = max(
        device_rate(2 * nbytes, workloads.copy(backend, source, target, nbytes, settings))
        for settings in workloads.copy_settings(device)
    )
    if device.is_host:
        return Peaks(bandwidth)
    peaks = {
        dtype: device_rate(*workloads.multiply_adds(backend, target, dtype))
        for dtype in (("float32", "float64") if device.fp64 else ("float32",))
    }
    latency = statistics.median(sample(wall_clock(workloads.round_trip(backend, target)), RUNS))
    return Peaks(bandwidth, peaks, upload, download, round(latency * 1e3, 1))
