"""Whether a tensor counts as the host's or as the card's. Ask with the mode off.

The host's storages are marked. All others count as the card's, as gradients and the results of
extensions are made in C++, out of sight.
"""

import contextvars
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import torch._guards
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor

from gputool.hosting.python.pytorch.allocator import allocator

CARD, CPU = torch.device("cuda", 0), torch.device("cpu")
# Set while a tensor is being made that was asked for on the card.
IS_FOR_THE_CARD = contextvars.ContextVar("is_for_the_card", default=False)
# Set while PyTorch works unseen on tensors that are all the host's.
IS_FOR_THE_HOST = contextvars.ContextVar("is_for_the_host", default=False)
# None leaves it to whether PyTorch is tracing.
IS_SUSPENDED = contextvars.ContextVar[bool | None]("is_suspended", default=None)
_FAKE = torch._C._TorchDispatchModeKey.FAKE


def is_suspended() -> bool:
    """What traces or compiles must see the CPU, as PyTorch may have no code for a card."""
    if (is_set := IS_SUSPENDED.get()) is not None:
        return is_set
    return bool(torch._guards.TracingContext.try_get() or torch._C._get_dispatch_mode(_FAKE))


def storage_of(tensor: Any) -> Any:
    """None for one that is on neither side, such as a meta tensor."""
    if not tensor.is_cpu or isinstance(tensor, FakeTensor):
        return None
    if tensor.layout is not torch.strided:
        return None if tensor.is_mkldnn else storage_of(_values_of(tensor))
    try:
        return tensor.untyped_storage()
    except (NotImplementedError, RuntimeError):
        return None


def _values_of(sparse: Any) -> Any:
    return sparse._values() if sparse.is_sparse else sparse.values()


def is_on_host(tensor: Any) -> bool:
    if (storage := storage_of(tensor)) is None:
        return False
    if (is_hosts := storage.__dict__.get("is_hosts")) is None:
        # NumPy's memory, or a file's.
        is_foreign = (pointer := _pointer_of(storage)) and not allocator().start_of(pointer)
        is_hosts = storage.is_hosts = bool(is_foreign) or IS_FOR_THE_HOST.get()
    return bool(is_hosts)


def _pointer_of(storage: Any) -> int:
    try:
        return int(storage.data_ptr())
    except RuntimeError:
        # That of a tensor which only wraps others.
        return 0


def can_be_reached(tensor: Any) -> bool:
    """Whether a kernel could use its memory. `torch.compile` makes kernels for the host's too."""
    marks = vars(tensor.untyped_storage())
    return not marks.get("is_hosts") or "is_pinned_copy" in marks or is_suspended()


def is_on_card(tensor: Any) -> bool:
    return tensor.is_cpu and not isinstance(tensor, FakeTensor) and not is_on_host(tensor)


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], float):
            yield from tensors_in(value)


def place(result: Any, is_hosts: bool) -> Any:
    for tensor in tensors_in([result]):
        if (storage := storage_of(tensor)) is not None:
            storage.is_hosts = is_hosts
    return result
