from typing import Any


def with_arrays(x: Any, y: Any, **_: Any) -> None:
    y[...] = x.T
