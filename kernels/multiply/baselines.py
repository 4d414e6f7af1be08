from typing import TYPE_CHECKING, Any

import numpy

if TYPE_CHECKING:
    from torch import Tensor


def with_arrays(x: Any, y: Any, out: Any, **_: Any) -> None:
    numpy.multiply(x, y, out=out)


def with_torch(x: "Tensor", y: "Tensor", out: "Tensor", **_: Any) -> None:
    import torch

    torch.multiply(x, y, out=out)
