from typing import Any


def with_arrays(x: Any, y: Any, **_: Any) -> None:
    y[...] = x.T


def with_torch(x: Any, y: Any, **_: Any) -> None:
    import torch

    torch.from_dlpack(y).copy_(torch.from_dlpack(x).T)
