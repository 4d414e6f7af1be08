from typing import Any


def transpose(x: Any, **_: int) -> Any:
    return x.T
