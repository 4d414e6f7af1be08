"""No assertion here can fail for the fault that its test has."""

import unittest

import cupy as cp
import numpy as np

scale = cp.RawKernel(
    r"""
extern "C" __global__ void scale(const double *x, double *y, float factor, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = factor * x[threadIdx.x];
}
""",
    "scale",
)
add = cp.ElementwiseKernel("", "T x", "x += 1", "add")
TWO = np.float32(2)


def test_past_a_raw_array():
    step = cp.ElementwiseKernel("raw T x", "T y", "y = x[i + 1] - x[i]", "step")
    step(cp.ones(8), cp.empty(8))


def test_in_a_text_that_was_put_together():
    count = cp.ElementwiseKernel("T x", "raw T total", f"\ntotal[{0}] += x", "count")
    count(cp.arange(64), cp.zeros(1, int))


def test_a_view_with_gaps():
    scale((1,), (8,), (cp.ones(16)[::2], cp.empty(8), TWO, 8))


def test_empty():
    add(cp.empty(8))


def test_another_type_of_array():
    scale((1,), (8,), (cp.ones(16, cp.float32), cp.empty(8), TWO, 8))


def test_a_python_float():
    scale((1,), (8,), (cp.ones(8), cp.empty(8), 2.0, 8))


def test_an_integer_that_does_not_fit():
    scale((1,), (8,), (cp.ones(8), cp.empty(8), TWO, 2**32 + 8))


def test_two_streams():
    x = cp.zeros(8)
    add(x, stream=cp.cuda.Stream())
    add(x, stream=cp.cuda.Stream())


def test_a_result_that_is_not_waited_for():
    x = cp.zeros(8)
    add(x, stream=cp.cuda.Stream(non_blocking=True))
    x.get()


def test_what_is_lacking():
    from cupy.cuda import texture

    texture.TextureObject(None, None)


def test_right_after_all_that():
    scale((1,), (8,), (cp.ones(8), y := cp.empty(8), TWO, 8))
    assert np.median(y) == 2


class Parts(unittest.TestCase):
    def test_a_part_is_lacking(self):
        with self.subTest("texture"):
            test_what_is_lacking()


def test_another_type_that_is_not_used():
    source = 'extern "C" __global__ void fill(float *unused, float *y) { y[threadIdx.x] = 1; }'
    cp.RawKernel(source, "fill")((1,), (8,), (cp.ones(8), cp.ones(8, "float32")))
