"""Keeps each tensor's side through `torch.save` and `torch.load`, and through recomputation."""

from typing import Any

import torch

from gputool.hosting.python.pytorch.allocator import allocator

# Before PyTorch's own, for the CPU and for CUDA.
PRIORITY = 5


def _is_ours(storage: Any) -> bool:
    return bool(allocator().start_of(storage.data_ptr()))


def _location_of(storage: Any) -> str | None:
    if storage.device.type != "cpu" or vars(storage).get("is_hosts") or not _is_ours(storage):
        return None
    return "cuda:0"


def _restored(storage: Any, location: str) -> Any:
    if not location.startswith(("cpu", "cuda")):
        return None
    # A file may be mapped, and a kernel cannot reach that.
    if location != "cpu" and not _is_ours(storage):
        storage = storage.clone()
    storage.is_hosts = location.startswith("cpu")
    return storage


def install() -> None:
    torch.serialization.register_package(PRIORITY, _location_of, _restored)


def prepare(checkpoint: Any) -> None:
    """It compares the devices of saved tensors, which it sees with the mode off and then on."""
    checks = checkpoint._allowed_determinism_checks_to_fns
    describe = checks["default"]

    def describe_plainly(tensor: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return describe(tensor)

    checks["default"] = describe_plainly
