from typing import Any

import numpy


def with_arrays(scale: float, slope: float, x: Any, y: Any, **_: Any) -> None:
    numpy.multiply(numpy.arange(y.size, like=y).reshape(y.shape), slope, out=y)
    y += scale * x
