import functools
from typing import TYPE_CHECKING, Any

import numpy

if TYPE_CHECKING:
    from torch import Tensor


@numpy.errstate(divide="ignore")
def with_arrays(x: Any, y: Any, **_: Any) -> None:
    factors = numpy.minimum(1 / numpy.sqrt(numpy.einsum("ij,ij->i", x, x)), 1e12)
    numpy.multiply(x, factors[:, None], out=y)


def with_torch(x: "Tensor", y: "Tensor", **_: Any) -> None:
    import torch

    torch.nn.functional.normalize(x, eps=1e-12, out=y)


@functools.cache
def _fused() -> tuple[Any, Any]:
    import cupy

    factor = "f = min(rsqrt(a), (R)1e12)"
    return (
        cupy.ReductionKernel("T x", "R f", "(R)x * (R)x", "a + b", factor, "0", "factors"),
        cupy.ElementwiseKernel("T x, R f", "T y", "y = (T)((R)x * f)", "scaled"),
    )


def with_cupy(x: Any, y: Any, **_: Any) -> None:
    import cupy

    find, scale = _fused()
    factors = cupy.empty((len(x), 1), "f8" if x.itemsize == 8 else "f4")
    scale(x, find(x, axis=1, keepdims=True, out=factors), y)
