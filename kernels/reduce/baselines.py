from typing import Any


def with_torch(operation: str, axis: int | str, x: Any, **_: Any) -> Any:
    import torch

    function = torch.amax if operation == "max" else getattr(torch, operation)
    return function(torch.from_dlpack(x), (0, 1) if axis == "all" else axis).reshape(-1)
