"""The references and baselines of `activation` and `dense`. They take NumPy or CuPy arrays."""

from typing import Any

import numpy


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


def dense_with_arrays(activation: str, x: Any, weights: Any, bias: Any, y: Any, **_: Any) -> None:
    numpy.matmul(x, weights, out=y)
    y += bias
    activate(activation, y, y)


def with_torch(activation: str, x: Any, **_: Any) -> Any:
    import torch

    tensor = torch.from_dlpack(x)
    return tensor if activation == "none" else getattr(torch.nn.functional, activation)(tensor)


def dense_with_torch(activation: str, x: Any, weights: Any, bias: Any, **_: Any) -> Any:
    import torch

    return with_torch(activation, torch.addmm(*map(torch.from_dlpack, (bias, x, weights))))
