from typing import Any

import numpy as np


def softmax(x: Any, **_: int) -> Any:
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
