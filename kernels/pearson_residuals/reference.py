from typing import Any

import numpy as np


def pearson_residuals(theta: float, clip: float, x: Any, mu: Any, **_: int) -> Any:
    return np.where(mu == 0, 0, np.clip((x - mu) / np.sqrt(mu + mu * mu / theta), -clip, clip))
