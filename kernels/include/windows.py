"""The references of the convolutions and of pooling. `g` is the geometry."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np


def _taps(x: Any, fill: float, g: dict[str, int]) -> Iterator[tuple[int, int, Any]]:
    """For each tap of the window, what it sees at every output pixel."""
    padding = [(0, 0), (0, 0), (g["pad_h"],) * 2, (g["pad_w"],) * 2]
    padded = np.pad(x, padding, constant_values=fill)
    for i, j in np.ndindex(g["window_h"], g["window_w"]):
        seen = padded[
            ..., i * g["dilation_h"] :: g["stride_h"], j * g["dilation_w"] :: g["stride_w"]
        ]
        yield i, j, seen[..., : g["out_h"], : g["out_w"]]


def _mix(weights: Any, image: Any) -> Any:
    """`weights` is [to, from], and the image's channels are `from`."""
    mixed = weights @ image.reshape(*image.shape[:2], -1)
    return mixed.reshape(len(image), len(weights), *image.shape[2:])


def conv2d(x: Any, weights: Any, **g: int) -> Any:
    return sum(_mix(weights[:, :, i, j].copy(), seen) for i, j, seen in _taps(x, 0, g))


def depthwise_conv2d(x: Any, weights: Any, **g: int) -> Any:
    return sum(weights[:, i, j, None, None] * seen for i, j, seen in _taps(x, 0, g))


def pool2d(pooling: str, x: Any, **g: int) -> Any:
    if pooling == "max":
        return functools.reduce(np.maximum, (seen for _, _, seen in _taps(x, -np.inf, g)))
    return sum(seen for _, _, seen in _taps(x, 0, g)) / (g["window_h"] * g["window_w"])


def conv_transpose2d(x: Any, weights: Any, **g: int) -> Any:
    pad_h, pad_w, out_h, out_w = (g[name] for name in ("pad_h", "pad_w", "out_h", "out_w"))
    y = np.zeros((len(x), weights.shape[1], out_h + 2 * pad_h, out_w + 2 * pad_w), x.dtype)
    for i, j in np.ndindex(weights.shape[2:]):
        reached = y[..., i * g["dilation_h"] :: g["stride_h"], j * g["dilation_w"] :: g["stride_w"]]
        reached[..., : g["height"], : g["width"]] += _mix(weights[:, :, i, j].T.copy(), x)
    return y[..., pad_h : pad_h + out_h, pad_w : pad_w + out_w]
