from typing import Any

import numpy


@numpy.errstate(divide="ignore")
def with_arrays(x: Any, y: Any, **_: Any) -> None:
    factors = numpy.minimum(1 / numpy.sqrt(numpy.einsum("ij,ij->i", x, x)), 1e12)
    numpy.multiply(x, factors[:, None], out=y)


def with_torch(x: Any, y: Any, **_: Any) -> None:
    import torch

    torch.nn.functional.normalize(torch.from_dlpack(x), eps=1e-12, out=torch.from_dlpack(y))
