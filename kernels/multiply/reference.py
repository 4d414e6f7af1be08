from typing import Any


def multiply(x: Any, y: Any, **_: int) -> Any:
    return x * y
