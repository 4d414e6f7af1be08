"""The vendor's BLAS, called directly. CuPy's matmul casts 16-bit batches, and has no syrk."""

import functools
from typing import Any

import numpy

from gputool.kernels.include.activations import activate, refuse_tf32

# cudaDataType
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}


def gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, tf32: int = 0, **_: Any) -> None:
    import cupy
    from cupy_backends.cuda.libs import cublas

    refuse_tf32(tf32)
    (m, k), n, is_double = a.shape[-2:], b.shape[-1], a.dtype == numpy.float64
    factors = numpy.array([alpha, beta], "float64" if is_double else "float32")
    compute = cublas.CUBLAS_COMPUTE_64F if is_double else cublas.CUBLAS_COMPUTE_32F
    if cupy.cuda.runtime.is_hip:
        compute = _TYPES[factors.dtype.name]
    # One matrix goes to plain GEMM, which is faster than a batch of one.
    batch = [] if (count := a.size // (m * k)) == 1 else [count]

    def operand(x: Any) -> list[int]:
        stride = [x.size // count] if batch else []
        return [x.data.ptr, _TYPES[x.dtype.name], x.shape[-1], *stride]

    # It is column-major, and so computes the transpose: B'A'.
    (cublas.gemmStridedBatchedEx if batch else cublas.gemmEx)(
        *(cupy.cuda.device.get_cublas_handle(), cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, n, m, k),
        *(factors.ctypes.data, *operand(b), *operand(a), factors[1:].ctypes.data, *operand(c)),
        *(*batch, compute, cublas.CUBLAS_GEMM_DEFAULT),
    )


def dense(activation: str, x: Any, weights: Any, bias: Any, y: Any, tf32: int, **_: Any) -> None:
    y[...] = bias
    gemm(1, 1, x, weights, y, tf32)
    activate(activation, y, y)


@functools.cache
def _mirror() -> Any:
    import cupy

    copy = "if (i / n > i % n) c[i] = c[i % n * n + i / n]"
    return cupy.ElementwiseKernel("int64 n", "raw T c", copy, "mirror")


def syrk(x: Any, c: Any, **_: Any) -> None:
    from cupy import cublas

    cublas.syrk("T", x, out=c)
    _mirror()(len(c), c, size=c.size)
