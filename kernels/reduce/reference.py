from typing import Any


def reduce(operation: str, axis: int | str, x: Any, **_: Any) -> Any:
    return getattr(x, operation)(axis=None if axis == "all" else axis).reshape(-1)
