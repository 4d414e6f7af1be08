from typing import Any

import numpy


def with_arrays(x: Any, **_: Any) -> Any:
    logs = x + 1e-12
    numpy.log(logs, out=logs)
    return numpy.einsum("ij,ij->i", x, logs)
