"""Faults that show only at the largest declared sizes, in another order, or at another address."""

import pytest
from conftest import array

import gputool

HEAD = "__global__ void k(const float *x, float *y, int rows, int cols) {\n"
BY_ROWS = {"rows": {"default": 4, "max": 2**20}, "cols": {"default": 64, "max": 2**13}}


def kernel(body, sizes, reference=lambda x: x, **keys):
    scalars = [{"name": name, "type": "int32", "value": name} for name in ("rows", "cols")]
    shape = {"shape": ["rows", "cols"]}
    return gputool.define(
        **{"name": "k", "language": "cuda", "entry": "k", "block": [32], "grid": ["rows"]} | keys,
        source=f"{HEAD}{body}\n}}",
        sizes=sizes,
        arguments=[array("x", "in") | shape, array("y", "out") | shape, *scalars],
        reference=reference,
    )


def copy_with(offset):
    return f"""{offset} start = ({offset})blockIdx.x * cols;
    for (int c = threadIdx.x; c < cols; c += 32) y[start + c] = x[start + c];"""


def at_largest(offset):
    sizes = {name: rule["max"] for name, rule in BY_ROWS.items()}
    return gputool.verify(kernel(copy_with(offset), BY_ROWS), sizes=sizes, case="normal")


def test_a_signed_offset_overflows():
    (failure,) = at_largest("int").failures
    assert failure.kind == "bad_access" and "x[-" in failure.message


def test_an_unsigned_offset_wraps():
    (failure,) = at_largest("unsigned").failures
    assert failure.kind == "never_written" and f"only byte {4 * 2**32:,}" in failure.message


@pytest.mark.slow
def test_the_largest_sizes_are_checked_unasked():
    (failure,) = gputool.verify(kernel(copy_with("int"), BY_ROWS), case="normal").failures
    assert failure.sizes == {"rows": 2**20, "cols": 2**13}
    result = gputool.verify(kernel(copy_with("size_t"), BY_ROWS), case="normal")
    assert result.passed and not result.warnings
    assert not any("largest sizes" in skip.reason for skip in result.skipped)


def fixed(**sizes):
    return {name: {"default": n, "min": n, "max": n} for name, n in sizes.items()}


def test_a_grid_must_fit_at_the_largest_size():
    body = "y[blockIdx.y] = x[blockIdx.y];"
    sizes = fixed(cols=1) | {"rows": {"default": 65535, "min": 65535, "max": 65536}}
    too_tall = kernel(body, sizes, block=[1, 1], grid=[1, "rows"])
    (failure,) = gputool.verify(too_tall, sizes={"rows": 65536}).failures
    assert failure.kind == "past_limit" and "65535" in failure.message


def test_reliance_on_the_order_of_blocks_fails_with_its_seed():
    body = """static __device__ unsigned ticket;
    if (!threadIdx.x) y[atomicInc(&ticket, rows - 1)] = x[blockIdx.x];"""
    (failure,) = gputool.verify(kernel(body, fixed(rows=4, cols=1)), case="normal").failures
    assert "in reverse order" in failure.message and "seed=0" in failure.reproduce


def test_reliance_on_the_active_mask_is_fragile():
    body = """float v = 0;
    for (int c = threadIdx.x; c < cols; c += 32) v = x[c];
    unsigned lanes = __activemask();
    for (int c = threadIdx.x; c < cols; c += 32) y[c] = x[c] * __popc(lanes) / 32;"""
    result = gputool.verify(kernel(body, fixed(rows=1, cols=33)), case="normal")
    assert result.passed and "__activemask()" in result.warnings[0].message
    assert not gputool.verify(kernel(body, fixed(rows=1, cols=33)), case="normal", strict=True)


def test_any_alignment_is_held_to_its_word():
    body = "if (!threadIdx.x) *(float2 *)y = *(const float2 *)x;"
    claiming = kernel(body, fixed(rows=1, cols=2), any_alignment=True)
    (failure,) = gputool.verify(claiming, case="normal").failures
    assert "misaligned" in failure.message and "`any_alignment`" in failure.message


def test_a_stride_that_is_never_read_is_fragile():
    strides = [{"name": name, "type": "int32", "value": 1} for name in ("x_stride", "y_stride")]
    mixed_up = gputool.define(
        name="k",
        language="cuda",
        entry="k",
        source="__global__ void k(const float *x, float *y, int x_stride, int y_stride)"
        "{ y[threadIdx.x * x_stride] = x[threadIdx.x * x_stride]; }",
        sizes=fixed(n=4),
        block=[4],
        grid=[1],
        arguments=[array("x", "in"), array("y", "out"), *strides],
        reference=lambda x: x,
    )
    (warning,) = gputool.verify(mixed_up, case="normal").warnings
    assert "never reads y_stride" in warning.message
