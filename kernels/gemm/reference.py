from typing import Any

import numpy as np


def gemm(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: int) -> Any:
    product = alpha * (a @ b)
    return product if beta == 0 else product + beta * c


def error_scale(alpha: float, beta: float, a: Any, b: Any, c: Any, **_: int) -> Any:
    """How far C moves when each input is off by its own size: the 2-norm of the terms."""
    squares = gemm(alpha**2, beta**2, a * a, b * b, c * c)
    return np.sqrt(squares, out=squares)
