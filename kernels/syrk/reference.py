from typing import Any


def syrk(x: Any, **_: int) -> Any:
    return x.T @ x
