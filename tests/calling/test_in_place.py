"""On a device that shares the host's memory, `load` works on the caller's own arrays."""

import numpy as np
import pytest
from conftest import array, at_offset, defined

import gputool


@pytest.mark.parametrize(
    ("before", "keys", "offset", "is_in_place"),
    [
        ("", {}, 16, True),
        ("typedef float4 wide;", {}, 16, True),
        ("typedef float8 wide;", {}, 16, False),
        ("typedef float8 wide;", {}, 32, True),
        ("#define WIDE(n) float##n", {}, 64, False),
        ("#define WIDE(n) float##n", {}, 0, True),
        ("typedef float8 wide;", {"any_alignment": True}, 4, True),
    ],
)
def test_an_array_is_lent_where_it_is_aligned_for_the_source(before, keys, offset, is_in_place):
    arrays = [array("x", "in"), array("y", "out", dtype="uint64")]
    signature, body = (
        "__global const float *x, __global ulong *y",
        "y[i] = (ulong)(i ? (__global float *)y : x);",
    )
    kernel = gputool.load(
        defined(signature, body, arrays, before, reference=print, **keys), device="opencl:0"
    )
    x = at_offset(np.ones(2, "f4"), offset)
    x.flags.writeable = False
    y = kernel(x=x)
    assert (y[0] == x.ctypes.data) == is_in_place and y[1] == y.ctypes.data


def test_an_output_over_an_input_and_results_that_stay():
    gemm, rng = gputool.load("gemm", device="opencl:0"), np.random.default_rng(0)
    a, b = (at_offset(rng.integers(-4, 5, (70, 70)).astype("f4"), 4) for _ in range(2))
    want, first, square = a @ b, gemm(a=a, b=b), gemm(a=a, b=a)
    assert np.array_equal(square, a @ a)
    assert gemm(a=a, b=b, c=a) is a and np.array_equal(a, want) and np.array_equal(first, want)
