from typing import Any

import numpy as np


def entropy(x: Any, **_: int) -> Any:
    return (x * np.log(x + 1e-12)).sum(axis=1)


def error_scale(x: Any, **_: int) -> Any:
    """x + 1e-12 rounds to x, which moves each term by up to x roundings even where its log is 0."""
    return np.sqrt((x * x * (1 + np.log(x + 1e-12) ** 2)).sum(axis=1))
