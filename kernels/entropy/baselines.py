import functools
from typing import Any

import numpy


def with_arrays(x: Any, **_: Any) -> Any:
    logs = x + 1e-12
    numpy.log(logs, out=logs)
    return numpy.einsum("ij,ij->i", x, logs)


@functools.cache
def _fused() -> Any:
    import cupy

    return cupy.ReductionKernel(
        "T x", "T y", "x * log(x + (T)1e-12)", "a + b", "y = a", "0", "terms"
    )


def with_cupy(x: Any, y: Any, **_: Any) -> None:
    _fused()(x, axis=1, out=y)
