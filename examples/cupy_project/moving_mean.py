"""The mean of each element and its two neighbours, with two kinds of CuPy kernel."""

import cupy as cp

_moving_sum = cp.ElementwiseKernel(
    "raw T x",
    "T y",
    """
    y = x[i];
    if (i > 0) y += x[i - 1];
    if (i + 1 < x.size()) y += x[i + 1];
    """,
    "moving_sum",
)

_scale = cp.RawKernel(
    r"""
extern "C" __global__ void scale(const float *x, float *y, float factor, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = factor * x[i];
}
""",
    "scale",
)


def moving_mean(x):
    sums, means = _moving_sum(x, cp.empty_like(x)), cp.empty_like(x)
    _scale((-(-x.size // 128),), (128,), (sums, means, cp.float32(1 / 3), x.size))
    return means
