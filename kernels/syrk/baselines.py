from typing import Any

import numpy


def with_arrays(x: Any, c: Any, **_: Any) -> None:
    """NumPy sees that both operands are one array, and calls the BLAS's own syrk."""
    numpy.matmul(x.T, x, out=c)
