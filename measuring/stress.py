"""A sustained hardware check. Every expected value is exact, so one flipped bit shows."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices import nvidia
from gputool.devices.discovery import DRIVER_LIMIT_S
from gputool.devices.machine import available_memory
from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.arena import Region
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.session import Session
from gputool.devices.worker.supervisor import Supervisor
from gputool.measuring.sampler import StoppingRule, sample
from gputool.probes.cost import time_limit
from gputool.spec.model import Configuration
from gputool.spec.plan import Array
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

BLOCK_BYTES = 2**25
# Of a GPU's memory. A CPU device shares its memory with everything else, and gets a fixed amount.
GPU_MEMORY_SHARE, CPU_MEMORY_BYTES = 0.7, 2**29
# Each turn of the two tests lasts about this long, or a quarter of a shorter run.
TURN_S = 1.0
LARGEST_ENTRY = 8
MAX_MISMATCHES = 20
_PATTERNS = ("random", "checkerboard", "walking bit", "inverse checkerboard", "address")


@dataclass(frozen=True)
class Sample:
    seconds: float
    gflops: float
    transfer_gbps: float
    temperature_c: int | None = None
    clock_mhz: int | None = None
    throttling: tuple[str, ...] = ()


@dataclass
class DeviceStress:
    device: str
    name: str
    gemms: int = 0
    bytes_checked: int = 0
    # Wrong words and elements, and crashes.
    mismatches: int = 0
    failures: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    def fail(self, count: int, message: str) -> None:
        self.mismatches += count
        self.failures.append(message)


def _pattern(name: str, block: int, noise: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Unlike for every block, so that two blocks sharing an address show."""
    if name == "random":
        words = noise ^ np.uint32(block * 0x9E3779B1 & 0xFFFFFFFF)
    elif name == "address":
        words = np.arange(noise.size, dtype=np.uint32) + np.uint32(block * noise.size & 0xFFFFFFFF)
    elif name == "walking bit":
        words = np.resize(np.roll(1 << np.arange(32, dtype=np.uint32), block), noise.size)
    else:
        words = np.full(noise.size, 0x55555555 if name == "checkerboard" else 0xAAAAAAAA, np.uint32)
    words[0] ^= np.uint32(block)
    return words


class MemoryTest:
    """Goes round the device's memory. A block is read back a whole lap after it was written."""

    def __init__(self, worker: Worker, result: DeviceStress, seed: int) -> None:
        self._worker, self._result = worker, result
        device = worker.device
        total = min(CPU_MEMORY_BYTES, available_memory() // 4)
        if device.kind == "gpu" and not device.integrated:
            total = int(GPU_MEMORY_SHARE * device.memory_bytes)
        self._blocks = max(1, total // BLOCK_BYTES)
        self._noise = np.random.default_rng(seed).integers(
            2**32, size=BLOCK_BYTES // 4, dtype=np.uint32
        )
        self._region = worker.arena.lay_out(
            (Array("block", "uint32", self._noise.shape, "inout"),), 0
        )[0]
        self._held: dict[int, str] = {}
        self._steps = self._laps()

    def _laps(self) -> Iterator[float]:
        for name in itertools.cycle(_PATTERNS):
            for block in range(self._blocks):
                if block in self._held:
                    self._check(block)
                self._region.parts(self._worker.arena.memory)[1][:] = _pattern(
                    name, block, self._noise
                )
                try:
                    seconds = self._move(block, to_device=True)
                except KernelFault as fault:
                    # Other programs hold the rest of the memory.
                    if fault.status is not Status.PAST_CAPACITY or not block:
                        raise
                    self._blocks = block
                    break
                self._held[block] = name
                # Read at once as well, so that even the shortest run checks something.
                if name == _PATTERNS[0]:
                    self._check(block)
                yield seconds

    def _move(self, block: int, to_device: bool) -> float:
        size = self._worker.arena.memory.size
        return self._worker.call(_move_block, block, self._region, size, to_device)

    def _check(self, block: int) -> None:
        got = self._region.parts(self._worker.arena.memory)[1]
        want = _pattern(self._held[block], block, self._noise)
        np.invert(want, out=got)
        self._move(block, to_device=False)
        self._result.bytes_checked += BLOCK_BYTES
        if (wrong := np.flatnonzero(got != want)).size:
            at = int(wrong[0])
            words = f"read {got[at]:#010x}, wrote {want[at]:#010x} ({self._held[block]} pattern)"
            self._result.fail(wrong.size, f"memory, block {block}, byte {4 * at}: {words}")

    def turn(self, turn_s: float) -> float:
        """Returns the rate of the uploads in GB/s."""
        seconds = sample(self._steps.__next__, StoppingRule(1, seconds=turn_s))
        return round(BLOCK_BYTES / float(np.median(seconds)) / 1e9, 2)

    def finish(self) -> None:
        for block in list(self._held)[:: max(1, len(self._held) // 16)]:
            self._check(block)


def _move_block(
    session: Session, block: int, region: Region, arena_bytes: int, to_device: bool
) -> float:
    host, backend = region.whole(session.shared_memory(arena_bytes)), session.backend
    if block not in session.kept:
        try:
            session.kept[block] = backend.allocate(BLOCK_BYTES)
            backend.upload(session.kept[block], host)
        except KernelFault as fault:
            session.kept.pop(block, None)
            raise KernelFault(Status.PAST_CAPACITY, fault.message) from None
    start = time.perf_counter()
    (backend.upload if to_device else backend.download)(session.kept[block], host)
    return time.perf_counter() - start


class GemmTest:
    """Adds A B to C over and over. The entries are small integers, so no sum ever rounds."""

    def __init__(
        self,
        worker: Worker,
        result: DeviceStress,
        problem: Problem,
        configuration: Configuration,
        seed: int,
        timeout: float | None,
    ) -> None:
        self._worker, self._result, self._problem = worker, result, problem
        self._plan = make_plan(problem, configuration, worker.device.facts, {"beta": 1.0})
        self._limit_s = time_limit(problem, timeout, chosen=True)
        rng = np.random.default_rng(seed)
        self._inputs: dict[str, Any] = {
            array.name: rng.integers(-LARGEST_ENTRY, LARGEST_ENTRY + 1, array.shape).astype(
                np.float32
            )
            for array in problem.arrays
            if array.role == "in"
        }
        self._product = (self._inputs["a"].astype(np.float64) @ self._inputs["b"]).reshape(-1)
        headroom = 2**24 - LARGEST_ENTRY**2 * problem.sizes["k"]
        self._most_repeats = int(headroom // np.abs(self._product).max())
        self._repeats = 1

    def turn(self, turn_s: float) -> float:
        """Returns GFLOP/s."""
        worker, repeats = self._worker, self._repeats
        regions = {
            region.array.name: region for region in worker.arena.lay_out(self._plan.arrays, 0)
        }
        for name, region in regions.items():
            region.parts(worker.arena.memory)[1][:] = np.reshape(self._inputs.get(name, 0), -1)
        plan = dataclasses.replace(self._plan, launches=self._plan.launches * repeats)
        milliseconds = worker.run(plan, list(regions.values()), self._limit_s) / repeats
        got, want = regions["c"].parts(worker.arena.memory)[1], repeats * self._product
        self._result.gemms += repeats
        if (wrong := np.flatnonzero(got != want)).size:
            row, col = divmod(at := int(wrong[0]), self._problem.sizes["n"])
            message = f"gemm: c[{row}, {col}] is {got[at]:.9g}, expected exactly {want[at]:.9g}"
            self._result.fail(wrong.size, message)
        self._repeats = max(1, min(int(turn_s * 1e3 / milliseconds), self._most_repeats))
        return float(f"{(self._problem.flops or 0) / milliseconds / 1e6:.4g}")


def _health(monitor: Supervisor, device: DeviceInfo) -> dict[str, Any]:
    try:
        cards = monitor.call(DRIVER_LIMIT_S, nvidia.read_nvml).cards if device.pci_address else ()
    except KernelFault:
        return {}
    own = [card for card in cards if card.pci_address == device.pci_address]
    return {
        key: getattr(c, key) for c in own for key in ("temperature_c", "clock_mhz", "throttling")
    }


def stress_device(
    device: DeviceInfo,
    label: str,
    problem: Problem,
    configuration: Configuration,
    seconds: float,
    seed: int,
    timeout: float | None,
    progress: Callable[[DeviceStress, float], None] | None = None,
) -> DeviceStress:
    result, turn_s = DeviceStress(label, device.name), min(TURN_S, seconds / 4)
    with Worker(device) as worker, Supervisor() as monitor:
        worker.start()
        gemm = GemmTest(worker, result, problem, configuration, abs(seed), timeout)
        memory = MemoryTest(worker, result, abs(seed))
        try:
            # Builds the kernel, and takes its arrays before the memory test takes the rest.
            gemm.turn(turn_s)
            start = time.monotonic()
            while len(result.failures) < MAX_MISMATCHES:
                transfer_gbps, gflops = memory.turn(turn_s), gemm.turn(turn_s)
                elapsed = round(time.monotonic() - start, 1)
                result.samples.append(
                    Sample(elapsed, gflops, transfer_gbps, **_health(monitor, device))
                )
                if progress:
                    progress(result, elapsed / seconds)
                if elapsed >= seconds:
                    break
            memory.finish()
        except KernelFault as fault:
            result.fail(1, fault.message)
    return result
