from typing import Any


def add(x: Any, y: Any, **_: int) -> Any:
    return x + y
