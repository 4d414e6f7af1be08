"""A sustained hardware check. Every expected value is exact, so one flipped bit shows."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputool.devices.cuda import nvidia
from gputool.devices.discovery import DRIVER_LIMIT_S
from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.supervisor import Supervisor
from gputool.measuring.memory_check import MemoryTest
from gputool.probes.plan.cost import time_limit
from gputool.spec.model import Configuration
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

# Each turn of the two tests lasts about this long, or a quarter of a shorter run.
TURN_S = 1.0
LARGEST_ENTRY = 8
MAX_MISMATCHES = 20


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
    matching = [card for card in cards if card.pci_address == device.pci_address]
    return {
        key: getattr(c, key)
        for c in matching
        for key in ("temperature_c", "clock_mhz", "throttling")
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
        memory = MemoryTest(worker, result.fail, abs(seed))
        try:
            # Builds the kernel, and takes its arrays before the memory test takes the rest.
            gemm.turn(turn_s)
            start = time.monotonic()
            while len(result.failures) < MAX_MISMATCHES:
                transfer_gbps, gflops = memory.turn(turn_s), gemm.turn(turn_s)
                result.bytes_checked = memory.bytes_checked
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
        result.bytes_checked = memory.bytes_checked
    return result
