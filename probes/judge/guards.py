"""Surrounds every array with known values and poisons the outputs, then sees what changed."""

import functools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.protocol import DeviceInfo
from gputool.devices.worker.arena import Region
from gputool.probes.reference.expectation import Expectation
from gputool.spec.dtypes import DTYPES, bits, fields_of, grain_of, type_of
from gputool.spec.plan import Array, Bytes, span_bytes

# Longer than most overruns.
GUARD_BYTES = 8192
_FINITE_POISON = -12345.0


def guard_bytes(device: DeviceInfo) -> int:
    return max(GUARD_BYTES, device.alignment_bytes)


@functools.lru_cache(512)
def _guard(label: str, type_name: str, nbytes: int, fenced: bool) -> NDArray[Any]:
    rng, grain = np.random.default_rng(zlib.crc32(label.encode())), DTYPES[type_name]
    return grain.guard(rng, nbytes // grain.itemsize, fenced)


def _guards(region: Region, expectation: Expectation) -> list[NDArray[Any]]:
    array, case = region.array, expectation.case
    fenced = case.pattern == "fenced" and array.role == "in"
    grain = grain_of(array.dtype).name
    labels = (f"{array.name} {side} {case.pattern}" for side in ("before", "after"))
    return [_guard(label, grain, region.guard, fenced) for label in labels]


def poison(target: NDArray[Any], want: NDArray[Any] | None, unordered: bool) -> None:
    """Fills an output with values that are wrong in every element, wherever it is sorted to."""
    if (row := type_of(target)).is_float:
        bits(target).fill(row.poison)
        if want is not None:
            # Without an infinity, overflow gives NaN.
            is_nan = np.isnan(want) if row.has_infinity else ~(np.abs(want) <= row.limits[1])
            finite = max(_FINITE_POISON, row.limits[0] / 2)
            target[is_nan.any() if unordered else is_nan.reshape(target.shape)] = finite
        return
    with np.errstate(invalid="ignore"):
        right = bits(np.asarray(() if want is None else want).astype(target.dtype))
    # In every byte, so that no near miss looks like it.
    patterns = (np.arange(256, dtype=right.dtype) ^ row.poison) * int("01" * row.itemsize, 16)
    if want is None or unordered or row.name == "bool":
        bits(target).fill(
            next((pattern for pattern in patterns if pattern not in right), patterns[0])
        )
    else:
        np.bitwise_xor(right.reshape(target.shape), patterns[0], out=bits(target))


def still_poisoned(got: NDArray[Any], want: NDArray[Any], field: Array) -> NDArray[np.bool_]:
    untouched = np.empty(got.shape, field.dtype)
    poison(untouched, want, field.unordered)
    return np.asarray(bits(got) == bits(untouched))


def stage(
    memory: Bytes, regions: Sequence[Region], expectation: Expectation, is_first: bool = True
) -> None:
    """Unless the launch `is_first`, scratch that lasts is left as it is."""
    for region in regions:
        array, (before, body, after) = region.array, region.parts(memory)
        before[:], after[:] = _guards(region, expectation)
        if array.role == "out":
            for name, field in fields_of(body, array.name).items():
                poison(field, expectation.want.get(name), array.unordered)
        elif array.initial is not None:
            if is_first:
                body.view(np.uint8)[:] = array.initial_bytes
        elif array.role == "scratch":
            # NaN as a float, and -1 as an integer.
            body.view(np.uint8).fill(0xFF)
        else:
            body.view(np.uint8)[:] = span_bytes(expectation.inputs[array.name])


def overwritten_guard(memory: Bytes, region: Region, expectation: Expectation) -> list[int]:
    """The indices outside the array that were written, nearest first."""
    before, body, after = region.parts(memory)
    was_before, was_after = _guards(region, expectation)
    if before.tobytes() == was_before.tobytes() and after.tobytes() == was_after.tobytes():
        return []
    past_end = np.flatnonzero(bits(after) != bits(was_after)) + body.nbytes // after.itemsize
    before_start = np.flatnonzero(bits(before) != bits(was_before))[::-1] - before.size
    indices = np.concatenate([past_end, before_start]) * before.itemsize // body.itemsize
    return list(dict.fromkeys(indices.tolist()))
