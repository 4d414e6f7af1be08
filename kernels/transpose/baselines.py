from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


def with_arrays(x: Any, y: Any, **_: Any) -> None:
    y[...] = x.T


def with_torch(x: "Tensor", y: "Tensor", **_: Any) -> None:
    y.copy_(x.T)
