from typing import Any

import numpy


def with_arrays(x: Any, y: Any, **_: Any) -> None:
    numpy.subtract(x, x.max(axis=1, keepdims=True), out=y)
    numpy.exp(y, out=y)
    y *= 1 / y.sum(axis=1, keepdims=True)


def with_scipy(x: Any, **_: Any) -> Any:
    from scipy.special import softmax

    return softmax(x, axis=1)


def with_torch(x: Any, y: Any, **_: Any) -> None:
    import torch

    torch.softmax(torch.from_dlpack(x), 1, out=torch.from_dlpack(y))
