"""TMA's boxes, against NumPy's slices."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputool.devices.emulated.builds import new_context
from gputool.emulator.architectures import ARCHITECTURES
from gputool.emulator.launching import LaunchOrder
from gputool.emulator.memory import Allocation
from gputool.emulator.report import Report
from gputool.emulator.tensor_maps import SWIZZLES, Tiling
from gputool.spec.plan import span_bytes

# Loads a box through one map, and stores it as it lies in shared memory and through another map.
PTX = """
.version 8.6
.target sm_90a
.extern .shared .align 1024 .b8 tile[];
.entry k(.param .align 64 .b8 from[128], .param .align 64 .b8 to[128], .param .u64 plain,
         .param .u32 bytes, .param .align 4 .b8 corner[20])
{
    .shared .align 8 .b64 full;
    .reg .b64 a, b, c; .reg .b32 n, x<5>; .reg .pred p;
    cvta.param.u64 a, from; cvta.param.u64 b, to; ld.param.u64 c, [plain]; ld.param.u32 n, [bytes];
    LOADS
    mbarrier.init.shared.b64 [full], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [full], n;
    cp.async.bulk.tensor.AXESd.shared::cta.global.mbarrier::complete_tx::bytes
        [tile], [a, {CORNER}], [full];
again:
    mbarrier.try_wait.parity.shared.b64 p, [full], 0; @!p bra again;
    cp.async.bulk.global.shared::cta.bulk_group [c], [tile], n;
    cp.async.bulk.tensor.AXESd.global.shared::cta.bulk_group [b, {CORNER}], [tile];
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
}
"""


@functools.cache
def loaded(axes):
    loads = "".join(f"ld.param.u32 x{i}, [corner+{4 * i}];" for i in range(axes))
    corner = ", ".join(f"x{i}" for i in range(axes))
    text = PTX.replace("LOADS", loads).replace("AXES", str(axes)).replace("CORNER", corner)
    context = new_context(ARCHITECTURES[90])
    return context, context.load(text).kernel("k")


def copied(tensor, box, corner, swizzle=0, extents=None):
    """All are in NumPy's order. Returns the tile, the tensor that it was stored to, and faults."""
    context, kernel = loaded(tensor.ndim)
    tile, target, report = np.zeros(box, tensor.dtype), np.zeros_like(tensor), Report()
    arrays = [context.adopt(Allocation("a", span_bytes(each))) for each in (tensor, target, tile)]
    shape = (extents or tensor.shape)[::-1]
    tiling = Tiling(tensor.dtype.name, shape, tensor.strides[-2::-1], box[::-1], swizzle)
    assert not tiling.flaw()
    arguments = [*map(tiling.encoded, arrays[:2]), arrays[2], tile.nbytes]
    arguments.append(np.int32(corner[::-1]).tobytes())
    context.launch(LaunchOrder(kernel, [1], [1], arguments, tile.nbytes), report)
    for address in arrays:
        context.free(address)
    return tile, target, [found.message for found in report.findings]


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from(["uint8", "uint16", "uint32", "uint64"])))
    swizzle, each = draw(st.sampled_from(SWIZZLES)), 16 // dtype.itemsize
    outer = draw(st.lists(st.integers(1, 4), max_size=4))
    shape = [*outer, each * draw(st.integers(1, 9))]
    box = [draw(st.integers(1, 5)) for _ in outer]
    box.append(each * (swizzle // 16 or draw(st.integers(1, 3))))
    corner = [draw(st.integers(-2, extent)) for extent in outer]
    corner.append(each * draw(st.integers(-1, 9)))
    tensor = (np.arange(np.prod(shape)) % 250 + 1).astype(dtype).reshape(shape)
    return tensor, box, corner, swizzle


@settings(max_examples=60, derandomize=True, deadline=None)
@given(boxes())
def test_a_box_is_the_slice_with_zeros_outside_and_then_swizzled(drawn):
    tensor, box, corner, swizzle = drawn
    tile, target, faults = copied(*drawn)
    assert all("negative coordinate" in fault for fault in faults)
    assert bool(faults) == (min(corner) < 0)
    places = np.ix_(*(start + np.arange(side) for start, side in zip(corner, box, strict=True)))
    is_inside = functools.reduce(
        np.logical_and, ((at >= 0) & (at < n) for at, n in zip(places, tensor.shape, strict=True))
    )
    clipped = tuple(at.clip(0, n - 1) for at, n in zip(places, tensor.shape, strict=True))
    pieces = np.where(is_inside, tensor[clipped], 0).astype(tensor.dtype).view("V16").ravel()
    index = np.arange(pieces.size)
    swizzled = index ^ (index // 8 % (swizzle // 16)) if swizzle else index
    assert tile.view("V16").ravel()[swizzled].tobytes() == pieces.tobytes()
    stored = tuple(slice(max(at, 0), max(at + n, 0)) for at, n in zip(corner, box, strict=True))
    assert np.array_equal(target[stored], tensor[stored])
    assert np.count_nonzero(target) == tensor[stored].size


def test_a_map_that_is_larger_than_its_array_is_found():
    *_, faults = copied(np.ones((4, 4), np.uint32), [2, 4], [3, 0], extents=(8, 4))
    assert "64 bytes past the end of that array" in faults[0]


@pytest.mark.parametrize(
    ("tiling", "words"),
    [
        (Tiling("float32", [6, 4], [24], [4, 4]), "strides that are multiples of 16"),
        (Tiling("float32", [8, 4], [32], [2, 4]), "rows are multiples of 16 bytes, not 8"),
        (Tiling("float32", [8, 4], [32], [4, 257]), "sides from 1 to 256"),
        (Tiling("float32", [64, 4], [256], [64, 4], 128), "fit its swizzle of 128 bytes"),
        (Tiling("float32", [0], [], [4]), "extents from 1"),
        (Tiling("int32", [8], [], [4], fills_with_nan=True), "needs floats"),
    ],
)
def test_the_drivers_limits_hold(tiling, words):
    assert words in tiling.flaw()
