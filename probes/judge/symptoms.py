"""Reads the memory that a run left behind, and says what is wrong with it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.arena import Region
from gputool.probes.judge import guards
from gputool.probes.judge.tolerance import Judge, Miss
from gputool.probes.reference.expectation import Expectation
from gputool.probes.reference.outputs import as_left
from gputool.spec.dtypes import bits, fields_of
from gputool.spec.plan import Array, Arrays, Bytes
from gputool.spec.schema import Tolerance

INDETERMINATE = (
    "The reference makes this NaN from an infinite input, as in 0 * inf. "
    "Other rounding, or another order of the steps, gives an infinity."
)


def read_outputs(memory: Bytes, regions: Sequence[Region], expectation: Expectation) -> Arrays:
    """Each field, flat. They may be views of `memory`."""
    outputs = (region for region in regions if region.array.role in ("out", "inout"))
    parts = (as_left(output.array, output.parts(memory)[1], expectation.want) for output in outputs)
    return {name: field for part in parts for name, field in part.items()}


def consult_check(
    memory: Bytes, regions: Sequence[Region], expectation: Expectation
) -> tuple[Status, str]:
    outputs = {
        region.array.name: region.array.view(region.parts(memory)[1])
        for region in regions
        if region.array.role in ("out", "inout")
    }
    complaint = expectation.complaint(outputs)
    return Status.WRONG_VALUE if complaint else Status.RIGHT, complaint


def judge_outputs(
    outputs: Arrays, expectation: Expectation, tolerance: Tolerance, strict: bool, has_warned: bool
) -> tuple[Status, str]:
    """The first failure, or else the first warning."""
    worst = Status.RIGHT, ""
    for name, got in outputs.items():
        miss = Judge(expectation, name, tolerance, has_warned).compare(got)
        field = expectation.case.problem.output_fields[name]
        if (found := _describe(miss, got, field, expectation, strict))[0].is_failure:
            return found
        worst = found if worst[0] is Status.RIGHT else worst
    return worst


def _element(array: Array, index: int) -> str:
    position = (index,) if array.strides else np.unravel_index(index, array.shape or (1,))
    name = f"sorted {array.name}" if array.unordered else array.name
    return f"{name}[{', '.join(map(str, position))}]"


def _others(count: int, array: Array) -> str:
    return f"; {count:,} of {array.size:,} elements are affected" if count > 1 else ""


def check_untouched(memory: Bytes, regions: Sequence[Region], expectation: Expectation) -> None:
    """Raises KernelFault if a guard or an input was written."""
    for region in regions:
        array = region.array
        if written := guards.overwritten_guard(memory, region, expectation):
            side = "before the start" if written[0] < 0 else "past the end"
            more = f", and {len(written) - 1:,} more outside it" if len(written) > 1 else ""
            where = f"{side} of an array of {array.size:,}{more}"
            raise KernelFault(
                Status.OUT_OF_BOUNDS, f"{array.name}[{written[0]}] was written, {where}"
            )
    for region in (region for region in regions if region.array.role == "in"):
        body, before = region.parts(memory)[1], expectation.inputs[region.array.name].reshape(-1)
        pairs = zip(fields_of(body).values(), fields_of(before).values(), strict=True)
        for field, (now, was) in zip(region.array.fields, pairs, strict=True):
            if (changed := np.flatnonzero(bits(now) != bits(was))).size:
                first = int(changed[0])
                change = f"from {was.item(first):.6g} to {now.item(first):.6g}"
                message = f"the input {_element(field, first)} was changed {change}"
                raise KernelFault(Status.INPUT_CHANGED, message + _others(changed.size, field))


def _describe(
    miss: Miss | None, got: Any, array: Array, expectation: Expectation, strict: bool
) -> tuple[Status, str]:
    if miss is None:
        return Status.RIGHT, ""
    want = expectation.want[array.name]
    element, others = _element(array, miss.index), _others(miss.places.size, array)
    actual, expected = _distinguish(got[miss.index].item(), want[miss.index].item())
    unwritten = guards.still_poisoned(got, want, array) if array.role == "out" else None
    if unwritten is not None and array.unordered and unwritten.any() and not miss.is_warning:
        return Status.NEVER_WRITTEN, f"{array.name} has {unwritten.sum():,} elements never written"
    if unwritten is not None and unwritten[miss.index]:
        others = _others(int(unwritten.sum()), array)
        fate = "was never written, or was read before it was"
        if expectation.case.problem.spec.has_independent_reference:
            fate += f"; expected {expected}"
        return Status.NEVER_WRITTEN, f"{element} {fate}{others}"
    message = f"{element} is {actual}, expected {expected}{_excess(miss)}{others}"
    if miss.is_warning:
        message += f"\n{INDETERMINATE}" if math.isnan(want[miss.index]) else ""
        return Status.TOO_IMPRECISE if strict else Status.IMPRECISE, message
    is_finite = math.isfinite(got[miss.index]) and math.isfinite(want[miss.index])
    return Status.WRONG_VALUE if is_finite else Status.NAN, message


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
