"""`detect --measure`: the most that a device can do, for other commands to compare with."""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydantic

from gputool.devices.blas import open_blas
from gputool.devices.child import announce
from gputool.devices.executable import Executable
from gputool.devices.machine import available_memory
from gputool.devices.protocol import Backend, Buffer, DeviceInfo
from gputool.devices.session import HOUSEKEEPING_S, Session
from gputool.devices.supervisor import Supervisor
from gputool.devices.worker import Worker
from gputool.profiles.profile import DeviceRecord
from gputool.profiles.storage import check_writable, home, replace_file
from gputool.spec.model import digest
from gputool.spec.plan import C_TYPES, PORTABLE_HEADER, Formal, Launch, Plan, Program, Value

SOURCE = Path(__file__).with_name("limits.gpu")
# Each array of a copy is this many times the last cache, and at least COPY_BYTES.
CACHE_MULTIPLE, COPY_BYTES = 8, 2**28
MEASURE_S = 0.4
CHAINS = 12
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
        with Supervisor() as child:
            rates = child.call(HOUSEKEEPING_S, _measure_blas, path, device.compute_units)
        limits.blas_gflops[label] = rates["float32"]
        for dtype, rate in rates.items():
            limits.peak_gflops[dtype] = max(rate, limits.peak_gflops.get(dtype, 0))
    replace_file(_path(device), _LIMITS.dump_json(limits, indent=2).decode())
    return limits


def _samples(measure_ms: Callable[[], float]) -> Iterator[float]:
    end = time.monotonic() + MEASURE_S
    yield from (measure_ms() for _ in range(2))
    while time.monotonic() < end:
        yield measure_ms()


def _rate(amount: float, measure_ms: Callable[[], float]) -> float:
    return float(f"{amount / min(_samples(measure_ms)) / 1e6:.4g}")


def _wall_clock(work: Callable[[], object]) -> Callable[[], float]:
    def measure_ms() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1e3

    return measure_ms


def _measure_blas(path: str, threads: int) -> dict[str, float]:
    blas, rates = open_blas(path), {}
    for dtype in ("float32", "float64"):
        a, b, c = np.ones((3, BLAS_SIZE, BLAS_SIZE), dtype)
        with blas.threads(threads):
            rates[dtype] = _rate(2 * BLAS_SIZE**3, _wall_clock(lambda: blas.gemm(1, a, b, 0, c)))  # noqa: B023
    return rates


def _kernel(
    backend: Backend,
    entry: str,
    arguments: dict[str, Buffer],
    groups: int,
    dtype: str = "float32",
    **chosen: Value,
) -> Callable[[], None]:
    on_cpu = backend.info.kind == "cpu"
    defines = {"REAL": C_TYPES[dtype], "CHAINS": CHAINS, "ITEMS": 1, "STREAM": 0, **chosen}
    defines |= {"BLOCK": _block(backend.info), "WIDTH": _lanes(backend.info, dtype)}
    header = "".join(f"#define {k} {v}\n" for k, v in defines.items()) + "#define ON_CPU\n" * on_cpu
    formals = tuple(
        Formal(name, value.dtype.name, False)
        if isinstance(value, np.generic)
        else Formal(name, "uint8", True)
        for name, value in arguments.items()
    )
    text = header + PORTABLE_HEADER.read_text() + SOURCE.read_text()
    program = Program("portable", text, ((entry, formals),))
    plan = Plan(
        program, (), {}, (Launch(entry, tuple(arguments), (_block(backend.info),), (groups,)),)
    )
    executable = Executable(backend, program)
    return lambda: executable.run(plan, arguments)


def _block(device: DeviceInfo) -> int:
    return 1 if device.kind == "cpu" else min(256, device.max_block_size)


def _lanes(device: DeviceInfo, dtype: str) -> int:
    return min(device.vector_bytes, 64) // np.dtype(dtype).itemsize if device.kind == "cpu" else 1


def _measure_device(session: Session, nbytes: int) -> Limits:
    backend, device = session.backend, session.backend.info
    source, target = backend.allocate(nbytes), backend.allocate(nbytes)
    host = np.full(nbytes, 1, np.uint8)
    upload = _rate(nbytes, _wall_clock(lambda: backend.upload(source, host)))
    copies: list[Callable[[], None]] = [lambda: backend.copy(target, source, nbytes)]
    if device.backend == "cpu":
        return Limits(_rate(2 * nbytes, lambda: backend.time(copies[0])))
    download = _rate(nbytes, _wall_clock(lambda: backend.download(source, host)))
    piece_bytes = 4 * _lanes(device, "float32") if device.kind == "cpu" else 16
    choices = itertools.product([4096], [0, 1]) if device.kind == "cpu" else [(1, 0), (4, 0)]
    for items, stream in choices:
        groups = nbytes // (piece_bytes * items * _block(device))
        arguments = {"from": source, "to": target}
        copies.append(_kernel(backend, "copy", arguments, groups, ITEMS=items, STREAM=stream))
    bandwidth = max(_rate(2 * nbytes, lambda: backend.time(copy)) for copy in copies)  # noqa: B023

    peaks, groups = {}, device.compute_units * 32
    turns = 2**17 if device.kind == "cpu" else 2**12
    for dtype in ["float32"] + ["float64"] * device.fp64:
        announce(HOUSEKEEPING_S, "measurement")
        arguments = {"turns": np.int32(turns), "factor": np.dtype(dtype).type(0.5), "to": target}
        work = _kernel(backend, "multiply_add", arguments, groups, dtype)
        flops = 2 * turns * CHAINS * groups * _block(device) * _lanes(device, dtype)
        peaks[dtype] = _rate(flops, lambda: backend.time(work))  # noqa: B023

    empty = _kernel(
        backend, "multiply_add", {"turns": np.int32(0), "factor": np.float32(0), "to": target}, 1
    )
    latency = statistics.median(_samples(_wall_clock(lambda: (empty(), backend.finish()))))  # type: ignore[func-returns-value]
    return Limits(bandwidth, peaks, upload, download, round(latency * 1e3, 1))
