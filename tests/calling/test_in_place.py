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


@pytest.mark.parametrize("is_on_device", [False, True])
def test_a_repeated_call_notices_all_that_has_changed(is_on_device):
    arguments = [
        {"name": "a", "type": "float32", "value": 2.0},
        array("x", "in"),
        array("y", "out"),
    ]
    signature, body = "float a, __global const float *x, __global float *y", "y[i] = a * x[n-1-i];"
    spec = defined(signature, body, arguments, reference=print)
    kernel, values = gputool.load(spec, device="opencl:0"), np.arange(200, dtype="f4")
    place = kernel.to_device if is_on_device else lambda values: at_offset(values, 0)
    fetch = (lambda values: values.get()) if is_on_device else np.asarray

    first, second = kernel(x=place(values)), kernel(x=place(values + 1), a=3)
    assert np.array_equal(fetch(first), 2 * values[::-1])
    assert np.array_equal(fetch(second), 3 * (values + 1)[::-1])
    assert np.array_equal(fetch(kernel(x=place(values))), 2 * values[::-1])
    x, y = place(values), place(0 * values)
    assert kernel(x=x, y=y) is y and np.array_equal(fetch(y), 2 * values[::-1])
    assert kernel(x=x, y=x) is x and np.array_equal(fetch(x), 2 * values[::-1])
