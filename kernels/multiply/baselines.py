from typing import Any

import numpy


def with_arrays(x: Any, y: Any, out: Any, **_: Any) -> None:
    numpy.multiply(x, y, out=out)


def with_torch(x: Any, y: Any, out: Any, **_: Any) -> None:
    import torch

    torch.multiply(torch.from_dlpack(x), torch.from_dlpack(y), out=torch.from_dlpack(out))
