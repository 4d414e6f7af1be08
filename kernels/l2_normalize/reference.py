from typing import Any

import numpy as np


def l2_normalize(x: Any, **_: int) -> Any:
    return x * np.minimum(1 / np.sqrt((x * x).sum(axis=1, keepdims=True)), 1e12)
