import ctypes
import ctypes.util
import functools
from typing import Any

import numpy


def _gemm(library: Any, alpha: float, beta: float, a: Any, b: Any, c: Any) -> None:
    # With two dimensions a library calls plain GEMM, which is faster than a batch of one.
    if len(a) == 1:
        a, b, c = a[0], b[0], c[0]
    if beta == 0:
        library.matmul(a, b, out=c)
        if alpha != 1:
            c *= alpha
    else:
        c *= beta
        c += alpha * library.matmul(a, b)


def numpy_gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: Any) -> None:
    if a.dtype == numpy.float16:
        c[...] = alpha * (a.astype("f4") @ b.astype("f4")) + (beta * c.astype("f4") if beta else 0)
    else:
        _gemm(numpy, alpha, beta, a, b, c)


def cupy_gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: Any) -> None:
    import cupy

    _gemm(cupy, alpha, beta, a, b, c)


def torch_gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: Any) -> None:
    import torch

    a, b, c = map(torch.from_dlpack, (a, b, c))
    torch.baddbmm(c, a, b, beta=beta, alpha=alpha, out=c)


@functools.cache
def _clblast() -> ctypes.CDLL:
    if (path := ctypes.util.find_library("clblast")) is None:
        raise NotImplementedError("CLBlast is not installed")
    return ctypes.CDLL(path)


def clblast_gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: Any) -> None:
    if a.dtype == numpy.float16:
        raise NotImplementedError("CLBlast sums float16 in float16")
    letter, real = ("S", ctypes.c_float) if a.dtype == numpy.float32 else ("D", ctypes.c_double)
    (batch, m, k), n, size = a.shape, b.shape[2], ctypes.c_size_t
    row_major, as_stored = 101, 111
    queue = ctypes.c_void_p(a.queue.int_ptr)
    for i in range(batch):
        first, second, result = (
            (ctypes.c_void_p(x.base_data.int_ptr), size(i * x.size // batch), size(x.shape[2]))
            for x in (a, b, c)
        )
        status = getattr(_clblast(), f"CLBlast{letter}gemm")(
            *(row_major, as_stored, as_stored, size(m), size(n), size(k), real(alpha)),
            *(*first, *second, real(beta), *result, ctypes.byref(queue), None),
        )
        if status:
            raise RuntimeError(f"CLBlast returned status {status}")
