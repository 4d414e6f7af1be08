"""Surrounds every array with known values and poisons the outputs, then sees what changed."""

import functools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.protocol import DeviceInfo
from gputool.devices.worker.arena import Region
from gputool.probes.reference import Expectation
from gputool.spec.dtypes import DTYPES, bits, type_of
from gputool.spec.plan import Bytes

# Longer than most overruns.
GUARD_BYTES = 8192
_FINITE_POISON = -12345.0


def guard_bytes(device: DeviceInfo) -> int:
    return max(GUARD_BYTES, device.alignment_bytes)


@functools.lru_cache(512)
def _guard(label: str, dtype_name: str, nbytes: int, fenced: bool) -> NDArray[Any]:
    row, rng = DTYPES[dtype_name], np.random.default_rng(zlib.crc32(label.encode()))
    return row.guard(rng, nbytes // row.itemsize, fenced)


def _guards(region: Region, expectation: Expectation) -> list[NDArray[Any]]:
    array, case = region.array, expectation.case
    fenced = case.pattern == "fenced" and array.role == "in"
    return [
        _guard(f"{array.name} {side} {case.pattern}", array.dtype, region.guard, fenced)
        for side in ("before", "after")
    ]


def poison(target: NDArray[Any], want: NDArray[Any]) -> None:
    """Fills an output with values that are wrong in every element."""
    if (row := type_of(target)).is_float:
        bits(target).fill(row.poison)
        target[np.isnan(want)] = _FINITE_POISON
    else:
        with np.errstate(invalid="ignore"):
            np.bitwise_xor(want.astype(target.dtype), row.poison, out=target)


def still_poisoned(got: NDArray[Any], want: NDArray[Any]) -> NDArray[np.bool_]:
    untouched = np.empty_like(got)
    poison(untouched, want)
    return np.asarray(bits(got) == bits(untouched))


def stage(memory: Bytes, regions: Sequence[Region], expectation: Expectation) -> None:
    for region in regions:
        name, (before, body, after) = region.array.name, region.parts(memory)
        before[:], after[:] = _guards(region, expectation)
        if region.array.role == "out":
            poison(body, expectation.want[name])
        elif region.array.role == "scratch":
            # NaN as a float, and -1 as an integer.
            body.view(np.uint8).fill(0xFF)
        else:
            body[:] = expectation.inputs[name].reshape(-1)


def overwritten_guard(memory: Bytes, region: Region, expectation: Expectation) -> list[int]:
    """The indices outside the array that were written, nearest first."""
    before, body, after = region.parts(memory)
    was_before, was_after = _guards(region, expectation)
    past_end = np.flatnonzero(bits(after) != bits(was_after)) + body.size
    before_start = np.flatnonzero(bits(before) != bits(was_before))[::-1] - before.size
    return [*past_end.tolist(), *before_start.tolist()]
