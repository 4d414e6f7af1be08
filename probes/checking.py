"""Runs one configuration on one case, and says what went wrong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.devices.arena import Region
from gputool.devices.limits import check_plan, format_bytes
from gputool.devices.machine import available_memory
from gputool.devices.protocol import Bytes, DeviceInfo, KernelFault
from gputool.devices.worker import Worker
from gputool.probes import guards
from gputool.probes.reference import Expectation
from gputool.probes.tolerance import Judge, Miss
from gputool.probes.values import Case
from gputool.spec.model import Configuration
from gputool.spec.plan import Array, Plan
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem
from gputool.spec.schema import Tolerance

# Without --timeout, a launch gets this long plus the time its work takes on a very slow device.
BASE_LIMIT_S = 5.0
SLOWEST_WORK_PER_S = 2e7
# For sizes that the user chose, whose work may be far more than their product.
CHOSEN_SIZE_LIMIT_S = 30.0

# The worker is replaced after these, so each costs a restart.
FATAL_KINDS = ("crash", "hang", "out_of_bounds", "build_failure")
_KINDS = {"build_failed": "build_failure", "timeout": "hang"}


@dataclass(frozen=True)
class Symptom:
    kind: str
    message: str
    is_warning: bool = False


@dataclass(frozen=True)
class Outcome:
    case: Case
    configuration: Configuration
    symptom: Symptom | None = None
    milliseconds: float = 0.0

    @property
    def failed(self) -> bool:
        return self.symptom is not None and not self.symptom.is_warning


def symptom_of(fault: KernelFault) -> Symptom:
    advice = " If it is only slow, raise --timeout." if fault.status == "timeout" else ""
    return Symptom(_KINDS.get(fault.status, "crash"), f"{fault}{advice and '.'}{advice}")


def time_limit(problem: Problem, timeout: float | None, chosen: bool = False) -> float:
    automatic = BASE_LIMIT_S + problem.work / SLOWEST_WORK_PER_S
    return timeout or max(automatic, CHOSEN_SIZE_LIMIT_S * chosen)


def host_bytes(problem: Problem, device: DeviceInfo, workers: int = 1) -> int:
    """About the most that checking this problem takes of the host's memory."""
    stored = sum(array.nbytes for array in problem.arrays)
    # The reference's float64 arrays, with as much again for its temporaries and the bound.
    widened = 2 * 8 * sum(array.size for array in problem.arrays)
    return stored * (1 + workers * (2 if device.kind == "cpu" else 1)) + widened


def host_obstacle(problem: Problem, device: DeviceInfo) -> str | None:
    needed = host_bytes(problem, device)
    if needed < 2**26 or needed <= (free := available_memory()):
        return None
    return f"checking it needs {format_bytes(needed)} of memory, and {format_bytes(free)} is free"


def plan_for(case: Case, configuration: Configuration, device: DeviceInfo) -> Plan:
    """Raises OutOfRange, or KernelFault with the status `invalid`, if it cannot be run."""
    plan = make_plan(case.problem, configuration, device.facts, case.scalars)
    check_plan(plan, device)
    return plan


def run_checked(
    worker: Worker,
    plan: Plan,
    expectation: Expectation,
    tolerance: Tolerance,
    limit_s: float,
    strict: bool = False,
) -> tuple[Symptom | None, float]:
    """One guarded, poisoned run. Returns the worst symptom and the milliseconds it took."""
    regions = worker.arena.lay_out(plan.arrays, guards.guard_bytes(worker.device))
    memory = worker.arena.memory
    guards.stage(memory, regions, expectation)
    milliseconds = worker.run(plan, regions, limit_s)
    if trespass := _trespass(memory, regions, expectation):
        if trespass.kind == "out_of_bounds":
            # It may have reached past the guard too, into the worker itself.
            worker.process.stop()
        return trespass, milliseconds
    warning = None
    for region in regions:
        if region.array.role in ("out", "inout"):
            symptom = _judge(region.parts(memory)[1], region.array, expectation, tolerance, strict)
            if symptom and not symptom.is_warning:
                return symptom, milliseconds
            warning = warning or symptom
    return warning, milliseconds


def _element(array: Array, index: int) -> str:
    position = (index,) if array.strides else np.unravel_index(index, array.shape or (1,))
    return f"{array.name}[{', '.join(map(str, position))}]"


def _others(count: int, array: Array) -> str:
    return f"; {count:,} of {array.size:,} elements are affected" if count > 1 else ""


def _trespass(memory: Bytes, regions: Sequence[Region], expectation: Expectation) -> Symptom | None:
    for region in regions:
        array = region.array
        if written := guards.overwritten_guard(memory, region, expectation):
            side = "before the start" if written[0] < 0 else "past the end"
            more = f", and {len(written) - 1:,} more outside it" if len(written) > 1 else ""
            where = f"{side} of an array of {array.size:,}{more}"
            return Symptom("out_of_bounds", f"{array.name}[{written[0]}] was written, {where}")
    for region in regions:
        array = region.array
        if array.role == "in":
            now, was = region.parts(memory)[1], expectation.inputs[array.name].reshape(-1)
            if (changed := np.flatnonzero(guards.bits(now) != guards.bits(was))).size:
                first = int(changed[0])
                change = f"was changed from {was[first]:.6g} to {now[first]:.6g}"
                message = f"the input {_element(array, first)} {change}"
                return Symptom("input_changed", message + _others(changed.size, array))
    return None


def _judge(
    got: Any, array: Array, expectation: Expectation, tolerance: Tolerance, strict: bool
) -> Symptom | None:
    miss = Judge(expectation, array.name, tolerance).compare(got, strict)
    if miss is None:
        return None
    want = expectation.want[array.name]
    at = slice(miss.index, miss.index + 1)
    element, others = _element(array, miss.index), _others(miss.count, array)
    actual, expected = _distinguish(got[miss.index].item(), want[miss.index].item())
    if array.role == "out" and guards.still_poisoned(got[at], want[at])[0]:
        others = _others(int(guards.still_poisoned(got, want).sum()), array)
        fate = "was never written, or was read before it was"
        return Symptom("never_written", f"{element} {fate}; expected {expected}{others}")
    message = f"{element} is {actual}, expected {expected}{_excess(miss)}{others}"
    if miss.is_warning:
        return Symptom("precision", message, is_warning=not strict)
    is_finite = math.isfinite(got[miss.index]) and math.isfinite(want[miss.index])
    return Symptom("wrong_value" if is_finite else "nan", message)


def _distinguish(got: float, want: float) -> tuple[str, str]:
    """Both numbers, with enough digits to tell them apart."""
    if isinstance(got, int):
        return str(got), f"{want:.0f}" if isinstance(want, float) else str(int(want))
    digits = next((n for n in range(4, 17) if f"{got:.{n}g}" != f"{want:.{n}g}"), 16) + 1
    return f"{got:.{digits}g}", f"{want:.{digits}g}"


def _excess(miss: Miss) -> str:
    if not math.isfinite(miss.excess):
        return ""
    rounded = float(f"{miss.excess:.2g}")
    times = f"{rounded:,.0f}" if 10 <= rounded < 1e9 else f"{rounded:.2g}"
    return f" ({times} times the rounding bound)"
