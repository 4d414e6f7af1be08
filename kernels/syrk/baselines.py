from typing import Any

import numpy


def with_arrays(x: Any, c: Any, **_: Any) -> None:
    """NumPy sees that both operands are one array, and calls the BLAS's own syrk."""
    numpy.matmul(x.T, x, out=c)


def with_torch(x: Any, c: Any, **_: Any) -> None:
    import torch

    matrix = torch.from_dlpack(x)
    torch.matmul(matrix.T, matrix, out=torch.from_dlpack(c))
