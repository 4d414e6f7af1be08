"""Runs the default configuration, where its results stand in for a reference's."""

import dataclasses
import math
import threading
import time

import numpy as np

from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.devices.suitability import default_configuration
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.supervisor import Cancelled
from gputool.messages.errors import DeviceError, UsageError
from gputool.probes.plan.cost import time_limit
from gputool.probes.plan.forecast import Cost
from gputool.probes.plan.values import Case
from gputool.probes.reference.outputs import as_left, with_lost_pairs
from gputool.spec.dtypes import type_of
from gputool.spec.model import Configuration
from gputool.spec.plan import Arrays, Plan, span_bytes
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

# Room for an overrun, which the default's own checked run then reports.
MARGIN_BYTES = 8192


def default_at(problem: Problem, device: DeviceInfo) -> Configuration | None:
    """None if no configuration can compute this problem on this device."""
    try:
        return default_configuration(problem, device)
    except (UsageError, DeviceError):
        return None


@dataclasses.dataclass(frozen=True)
class DefaultLaunch:
    configuration: Configuration
    plan: Plan
    limit_s: float


class DefaultRunner:
    """It has a worker of its own, as it is called while another's results are being judged."""

    def __init__(self, device: DeviceInfo, timeout: float | None) -> None:
        self._device, self._timeout = device, timeout
        self._worker: Worker | None = None
        self._is_cancelled = False
        self._turn = threading.Lock()

    def cancel(self) -> None:
        """May be called from another thread."""
        self._is_cancelled = True
        if worker := self._worker:
            worker.process.close()

    def close(self) -> None:
        self.cancel()
        with self._turn:
            if worker := self._worker:
                self._worker = None
                worker.__exit__()

    def launch_for(self, case: Case, is_chosen: bool) -> DefaultLaunch:
        """Raises KernelFault if there is no default. `is_chosen` is as for `time_limit`."""
        device, checking = self._device, self._device.checking
        if (default := default_at(case.problem, device)) is None:
            raise KernelFault(Status.NOT_APPLICABLE, "no variant that suits the device can run")
        try:
            plan = make_plan(
                case.problem.under(default.parameters), default, device.facts, case.scalars
            )
        except UsageError as error:
            raise KernelFault(Status.NOT_APPLICABLE, str(error)) from None
        threads = sum(math.prod((*launch.grid, *launch.block)) for launch in plan.launches)
        usual_s = checking.slowdown * time_limit(case.problem, None, is_chosen)
        limit_s = self._timeout or usual_s + checking.seconds_per_thread * threads
        return DefaultLaunch(default, plan, limit_s)

    def run(self, launch: DefaultLaunch, inputs: Arrays) -> tuple[Arrays, Cost]:
        """Each field of the outputs, as a reference would give it. Raises KernelFault."""
        with self._turn:
            worker = self._worker = self._worker or Worker(self._device)
            if self._is_cancelled:
                raise Cancelled
            return _run(worker, launch, inputs)


def _run(worker: Worker, launch: DefaultLaunch, inputs: Arrays) -> tuple[Arrays, Cost]:
    """All but the inputs is zeros, where a checked run has guards and poison.

    So the two runs differ if the kernel reads any of that, or leaves an output unwritten.
    """
    margin = max(MARGIN_BYTES, worker.device.alignment_bytes)
    regions, start = worker.arena.lay_out(launch.plan.arrays, margin), time.perf_counter()
    memory = worker.arena.memory
    for region in regions:
        region.whole(memory).fill(0)
        if region.array.initial is not None:
            region.body(memory)[:] = region.array.initial_bytes
        elif region.array.role in ("in", "inout"):
            region.body(memory)[:] = span_bytes(inputs[region.array.name])
    seconds = time.perf_counter() - start
    try:
        # A build is paid for once, and says nothing of what a larger case would cost.
        seconds += worker.run(launch.plan, regions, launch.limit_s) / 1e3
    except KernelFault as fault:
        if fault.status.kind != "build_failure":
            worker.observation(keeps_variables=False)
        raise
    worker.observation(keeps_variables=False)
    outputs: Arrays = {}
    for region in regions:
        whole = region.whole(memory)
        if whole[:margin].any() or whole[-margin:].any():
            # A stray write may have gone on into the worker.
            worker.process.stop()
        if region.array.role in ("out", "inout"):
            for name, field in as_left(region.array, region.parts(memory)[1], {}).items():
                with np.errstate(invalid="ignore"):
                    outputs[name] = field.astype(float if type_of(field).is_float else field.dtype)
    return with_lost_pairs(outputs), Cost(seconds)
