"""One observed run of a plan: its conditions, and what its launches have shown so far."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gputool.devices.emulated.builds import Build
from gputool.devices.protocol import Buffer
from gputool.devices.status import KernelFault, Status
from gputool.emulator.engine.abi import Role, Schedule
from gputool.emulator.launching import LaunchOrder
from gputool.emulator.memory import Allocation
from gputool.emulator.report import Report
from gputool.spec.conditions import Conditions, Twist
from gputool.spec.plan import Allowance, Array

_SCHEDULES = {
    Twist.REVERSED: Schedule.REVERSED,
    Twist.SHUFFLED: Schedule.SHUFFLED,
    Twist.SPLIT: Schedule.SPLIT,
}


@dataclass
class Run:
    allowed: Sequence[Allowance] = ()
    conditions: Conditions = field(default_factory=Conditions)
    report: Report = field(default_factory=Report)
    # Those that its launches have used.
    builds: list[Build] = field(default_factory=list)
    addresses: dict[str, int] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    # For each argument that an optimised build was given, whether any has used it.
    arguments: dict[str, bool] = field(default_factory=dict)
    reach: dict[str, int] = field(default_factory=dict)

    @property
    def has_only_far_blocks(self) -> bool:
        return self.conditions.twist is Twist.FAR_BLOCKS

    def allocation_over(self, buffer: Buffer, array: Array) -> Allocation:
        dtype, data = np.dtype(array.dtype), buffer[: array.nbytes]
        if self.has_only_far_blocks:
            role = Role.SCRATCH if array.role == "scratch" else Role.READ_ONLY
            return Allocation(array.name, data, dtype.itemsize, role, is_watched=False)
        if array.role == "in":
            role = Role.READ_ONLY
        elif array.role == "scratch" or dtype.names:
            # A struct is rightly copied out with padding that nothing has written.
            role = Role.SCRATCH
        else:
            role = Role.OUTPUT
        is_unwritten = array.role == "out" or (array.role == "scratch" and array.initial is None)
        is_shifted = self.conditions.twist is Twist.MISALIGNED and array.role != "scratch"
        shift = dtype.itemsize if is_shifted else 0
        return Allocation(array.name, data, dtype.itemsize, role, is_unwritten, shift=shift)

    def prepare(self, build: Build, order: LaunchOrder, names: Sequence[str]) -> LaunchOrder:
        """`names` are those of the arguments."""
        kernel, architecture = order.kernel, order.kernel.globals.architecture
        if kernel.is_optimised:
            for name, parameter in zip(names, kernel.parameters, strict=False):
                self.arguments[name] = self.arguments.get(name, False) or parameter.is_read
        shared_bytes = kernel.shared.static_bytes + order.shared_bytes
        if shared_bytes > architecture.static_shared_bytes and not order.runs_tiles:
            self.remarks.append(
                "a block has over 48 KiB of shared memory, so a host program must first call "
                "cudaFuncSetAttribute with cudaFuncAttributeMaxDynamicSharedMemorySize"
            )
        if self.has_only_far_blocks:
            return dataclasses.replace(order, only_blocks=_corners(order.grid))
        schedule = _SCHEDULES.get(self.conditions.twist, Schedule.IN_ORDER)
        if schedule is Schedule.SPLIT and build.runs_in_lockstep:
            schedule = Schedule.SHUFFLED
        seed = len(Schedule) * abs(self.conditions.seed) + schedule
        return dataclasses.replace(order, schedule=schedule, seed=seed)


def _corners(grid: Sequence[int]) -> list[int]:
    """The numbers of the blocks that are first or last along every axis."""
    if math.prod(grid) >= 2**32:
        raise KernelFault(Status.OUT_OF_REACH, "its grid has more blocks than the emulator counts")
    ends = ((0, (extent - 1) * math.prod(grid[:axis])) for axis, extent in enumerate(grid))
    return sorted(set(map(sum, itertools.product(*ends))), reverse=True)
