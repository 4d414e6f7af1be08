from typing import TYPE_CHECKING, Any

import numpy

if TYPE_CHECKING:
    from torch import Tensor


def with_arrays(x: Any, y: Any, **_: Any) -> None:
    numpy.subtract(x, x.max(axis=1, keepdims=True), out=y)
    numpy.exp(y, out=y)
    y *= 1 / y.sum(axis=1, keepdims=True)


def with_scipy(x: Any, **_: Any) -> Any:
    from scipy.special import softmax

    return softmax(x, axis=1)


def with_torch(x: "Tensor", y: "Tensor", **_: Any) -> None:
    import torch

    torch.softmax(x, 1, out=y)
