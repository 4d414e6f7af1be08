"""`cupyx`, `cupy.cublas`, and the few private functions of CuPy's that libraries import."""

import contextlib
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gputool.hosting.python.cupy.arrays import OnDevice, on_the_host


class PerformanceWarning(RuntimeWarning):
    pass


@contextlib.contextmanager
def _any_range(*arguments: object, **keywords: object) -> Iterator[None]:
    yield


def _gemm(
    transa: Any, transb: Any, a: Any, b: Any, out: Any = None, alpha: Any = 1, beta: Any = 0
) -> Any:
    def taken(matrix: Any, how: Any) -> Any:
        return matrix if how in ("N", 0) else matrix.T if how in ("T", 1) else matrix.conj().T

    product = alpha * (taken(a, transa) @ taken(b, transb))
    if out is None:
        return product
    out[...] = product + beta * out if beta else product
    return out


def _copy_elements(source: Any, target: Any) -> Any:
    np.copyto(target, source, "unsafe")
    return target


def _normalized_axes(axes: Any, ndim: int, sort_axes: bool = True) -> tuple[int, ...]:
    normalized = normalize_axis_tuple(range(ndim) if axes is None else axes, ndim)
    return tuple(sorted(normalized)) if sort_axes else normalized


def _scipy_for(*values: Any) -> Any:
    is_devices = any(isinstance(value, OnDevice) for value in values)
    return sys.modules["cupyx.scipy"] if is_devices else __import__("scipy")


CUPYX = {
    "rsqrt": on_the_host(lambda x, *out: np.reciprocal(np.sqrt(x), *out), "rsqrt"),
    **{
        f"scatter_{name}": on_the_host(combine.at, f"scatter_{name}")
        for name, combine in (("add", np.add), ("max", np.maximum), ("min", np.minimum))
    },
    **{
        f"{name}_pinned": getattr(np, name)
        for name in ("empty", "empty_like", "zeros", "zeros_like")
    },
    **dict.fromkeys(("errstate", "allow_synchronize"), _any_range),
}
SCIPY = {"get_array_module": _scipy_for}
PROFILER = dict.fromkeys(("time_range", "profile"), _any_range)
CUBLAS = {"gemm": on_the_host(_gemm, "cublas.gemm")}
INTERNAL = {
    "prod": math.prod,
    "_normalize_axis_index": normalize_axis_index,
    "_normalize_axis_indices": _normalized_axes,
}
CORE = {"elementwise_copy": on_the_host(_copy_elements, "copy", is_counted=False)}
INDEXING = {"_ndarray_argwhere": on_the_host(np.argwhere, "argwhere")}
