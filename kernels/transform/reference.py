from typing import Any

import numpy as np


def transform(scale: float, slope: float, x: Any, **_: int) -> Any:
    return scale * x + slope * np.arange(x.size).reshape(x.shape)
