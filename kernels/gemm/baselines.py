import ctypes
import ctypes.util
import functools
from typing import TYPE_CHECKING, Any

import numpy

from gputool.kernels.include.activations import refuse_tf32

if TYPE_CHECKING:
    from torch import Tensor


def numpy_gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: Any) -> None:
    # With two dimensions NumPy calls plain GEMM, which is faster than a batch of one.
    if len(a) == 1:
        a, b, c = a[0], b[0], c[0]
    if a.itemsize == 2:
        c[...] = alpha * (a.astype("f4") @ b.astype("f4")) + (beta * c.astype("f4") if beta else 0)
    elif beta == 0:
        numpy.matmul(a, b, out=c)
        if alpha != 1:
            c *= alpha
    else:
        c *= beta
        c += alpha * (a @ b)


def torch_gemm(
    alpha: float, beta: float, a: "Tensor", b: "Tensor", c: "Tensor", tf32: int, **_: Any
) -> None:
    refuse_tf32(tf32 and a.is_cuda)
    c.baddbmm_(a, b, beta=beta, alpha=alpha)


@functools.cache
def _clblast() -> ctypes.CDLL:
    if (path := ctypes.util.find_library("clblast")) is None:
        raise NotImplementedError("CLBlast is not installed")
    return ctypes.CDLL(path)


def clblast_gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: Any) -> None:
    if a.dtype.itemsize == 2:
        raise NotImplementedError("CLBlast cannot sum 16-bit numbers in float32")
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
