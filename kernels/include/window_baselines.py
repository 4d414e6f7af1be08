"""PyTorch's convolutions and pooling, which bring oneDNN on a CPU and cuDNN on a GPU."""

from typing import Any

import torch
from torch.nn import functional

torch.backends.cudnn.allow_tf32 = False


def _geometry(g: dict[str, Any]) -> dict[str, Any]:
    names = {"stride": "stride", "padding": "pad", "dilation": "dilation"}
    return {theirs: (g[f"{ours}_h"], g[f"{ours}_w"]) for theirs, ours in names.items()}


def conv2d(x: Any, weights: Any, **g: Any) -> Any:
    return functional.conv2d(torch.from_dlpack(x), torch.from_dlpack(weights), **_geometry(g))


def depthwise_conv2d(x: Any, weights: Any, **g: Any) -> Any:
    filters = torch.from_dlpack(weights)[:, None]
    return functional.conv2d(torch.from_dlpack(x), filters, groups=len(filters), **_geometry(g))


def conv_transpose2d(x: Any, weights: Any, **g: Any) -> Any:
    return functional.conv_transpose2d(*map(torch.from_dlpack, (x, weights)), **_geometry(g))


def pool2d(pooling: str, x: Any, **g: Any) -> Any:
    window, geometry = (g["window_h"], g["window_w"]), _geometry(g)
    if any(2 * pad > extent for pad, extent in zip(geometry["padding"], window, strict=True)):
        raise NotImplementedError("PyTorch pads by at most half a window")
    if pooling == "max":
        return functional.max_pool2d(torch.from_dlpack(x), window, **geometry)
    if geometry.pop("dilation") != (1, 1):
        raise NotImplementedError("PyTorch has no dilated average")
    return functional.avg_pool2d(torch.from_dlpack(x), window, **geometry)
