"""The references and baselines of `activation` and `dense`. They take NumPy or CuPy arrays."""

from typing import TYPE_CHECKING, Any

import numpy

if TYPE_CHECKING:
    from torch import Tensor


def activate(activation: str, x: Any, out: Any = None, **_: Any) -> Any:
    if activation == "none":
        return x
    if activation == "relu":
        return numpy.maximum(x, 0, out=out)
    if activation == "tanh":
        return numpy.tanh(x, out=out)
    if isinstance(x, numpy.ndarray):
        from scipy import special
    else:
        from cupyx.scipy import special
    if activation == "gelu":
        return numpy.multiply(x, special.ndtr(x), out=out)
    return special.expit(x, out=out)


def dense(activation: str, x: Any, weights: Any, bias: Any, **_: Any) -> Any:
    return activate(activation, x @ weights + bias)


def with_arrays(activation: str, x: Any, out: Any, **_: Any) -> None:
    activate(activation, x, out)


def refuse_tf32(tf32: int) -> None:
    if tf32:
        raise NotImplementedError("libraries are held to full float32, which is no match for TF32")


def dense_with_arrays(activation: str, x: Any, weights: Any, bias: Any, y: Any, **_: Any) -> None:
    if x.itemsize == 2:
        # The BLAS has no 16-bit types, and NumPy's own loop is a hundred times slower.
        y[...] = dense(activation, *(one.astype("f4") for one in (x, weights, bias)))
        return
    numpy.matmul(x, weights, out=y)
    y += bias
    activate(activation, y, y)


def with_torch(activation: str, x: "Tensor", **_: Any) -> Any:
    import torch

    return x if activation == "none" else getattr(torch.nn.functional, activation)(x)


def dense_with_torch(
    activation: str, x: "Tensor", weights: "Tensor", bias: "Tensor", tf32: int, **_: Any
) -> Any:
    refuse_tf32(tf32 and x.is_cuda)
    return with_torch(activation, bias.addmm(x, weights))
