"""Keeps every tensor on the CPU, and answers as if those asked for on "cuda" were there."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _device as default_device

from gputool.hosting.python.outbox import OUTBOX
from gputool.hosting.python.pytorch import autocasting
from gputool.hosting.python.pytorch.sides import (
    CARD,
    CPU,
    IS_FOR_THE_CARD,
    is_on_card,
    is_on_host,
    place,
    storage_of,
    tensors_in,
)

Handler = Callable[..., Any]
_HANDLERS: dict[Any, Handler] = {}
_NO_CPU_KERNEL = re.compile(
    r"Could not run '(aten::\S+)' with arguments from the 'CPU' backend"
    r"|No viable backend for (scaled_dot_product_attention)"
)
# It is told of each operator from outside PyTorch, before that is called.
on_custom_operator: list[Callable[[Any], None]] = []


def _type_of(device: Any) -> str | None:
    if isinstance(device, int):
        device = f"cuda:{device}"
    if not isinstance(device, str | torch.device):
        return None
    device = torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError("CUDA error: invalid device ordinal. The emulator has one device")
    return str(device.type)


def _handles(*functions: Any) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return add


def _call(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Any function that has no handler of its own."""
    if keywords.get("pin_memory"):
        return _pinned(None, _call(function, *arguments, **keywords | {"pin_memory": False}))
    device = keywords.get("device")
    if device is None and function in default_device._device_constructors():
        device = default_device.CURRENT_DEVICE
    if device is not None and (side := _type_of(device)) in ("cpu", "cuda"):
        token = IS_FOR_THE_CARD.set(side == "cuda")
        try:
            return place(function(*arguments, **keywords | {"device": CPU}), side == "cpu")
        finally:
            IS_FOR_THE_CARD.reset(token)
    if isinstance(function, torch._ops.OperatorBase | torch._ops.OpOverloadPacket):
        for listener in on_custom_operator:
            listener(function)
    try:
        if autocasting.is_on_for_the_card():
            has_cards = any(map(is_on_card, tensors_in((*arguments, *keywords.values()))))
            result = autocasting.call(function, arguments, keywords, has_cards)
        else:
            result = function(*arguments, **keywords)
    except RuntimeError as error:
        lacking = _NO_CPU_KERNEL.search(str(error))
        if lacking and any(map(is_on_card, tensors_in(arguments))):
            OUTBOX.stop(f"PyTorch cannot run this {lacking[1] or lacking[2]} on the CPU")
        raise
    if isinstance(result, Tensor | list | tuple):
        inputs = tensors_in((*arguments, *keywords.values()))
        if all(map(is_on_host, inputs)):
            place(result, is_hosts=True)
    return result


# ---- Questions
@_handles(Tensor.device.__get__)
def _device(function: Any, tensor: Any) -> Any:
    return CARD if is_on_card(tensor) else function(tensor)


_HANDLERS[Tensor.is_cuda.__get__] = lambda _, tensor: is_on_card(tensor)
_HANDLERS[Tensor.is_cpu.__get__] = lambda _, tensor: tensor.is_cpu and not is_on_card(tensor)
_HANDLERS[Tensor.get_device] = lambda _, tensor: 0 if is_on_card(tensor) else -1


@_handles(torch.device, torch._C._nn._parse_to, Tensor.data_ptr, Tensor.dtype.__get__)
@_handles(Tensor.shape.__get__, Tensor.size, Tensor.stride, Tensor.numel, Tensor.tolist)
def _as_it_is(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


# ---- Transfers
def _moved(tensor: Any, to_host: bool, convert: Callable[[Any], Any] = lambda same: same) -> Any:
    """A transfer copies, and autograd follows it."""
    moves, result = tensor.is_cpu and is_on_host(tensor) != to_host, convert(tensor)
    if moves and storage_of(result) is storage_of(tensor):
        result = result.clone()
    return place(result, to_host)


@_handles(Tensor.to)
def _to(function: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
    first = arguments[0] if arguments else keywords.get("device")
    if isinstance(first, Tensor):
        side = "cuda" if is_on_card(first) else first.device.type
    elif (side := _type_of(first)) in ("cpu", "cuda"):
        if arguments:
            arguments = (CPU, *arguments[1:])
        else:
            keywords["device"] = CPU
    if side not in ("cpu", "cuda"):
        return place(function(tensor, *arguments, **keywords), is_on_host(tensor))
    return _moved(tensor, side == "cpu", lambda same: function(same, *arguments, **keywords))


@_handles(Tensor.cuda)
def _cuda(_: Any, tensor: Any, device: Any = None, *others: Any, **keywords: Any) -> Any:
    return _to(Tensor.to, tensor, "cuda" if device is None else device, **keywords)


@_handles(Tensor.cpu)
def _cpu(_: Any, tensor: Any, **keywords: Any) -> Any:
    return _to(Tensor.to, tensor, CPU, **keywords)


@_handles(Tensor.type_as)
def _type_as(_: Any, tensor: Any, other: Any) -> Any:
    return _to(Tensor.to, tensor, other)


@_handles(Tensor.type)
def _type(function: Any, tensor: Any, dtype: Any = None, *others: Any, **keywords: Any) -> Any:
    if dtype is None:
        return function(tensor).replace("torch.", "torch.cuda." if is_on_card(tensor) else "torch.")
    if isinstance(dtype, torch.dtype):
        return _to(Tensor.to, tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    on_host = name.replace(".cuda.", ".")
    return _moved(tensor, on_host == name, lambda same: function(same, on_host))


@_handles(Tensor.pin_memory)
def _pinned(_: Any, tensor: Any, device: Any = None) -> Any:
    pinned = place(tensor.clone(), is_hosts=True)
    pinned.untyped_storage().is_pinned_copy = True
    return pinned


_HANDLERS[Tensor.is_pinned] = lambda _, tensor: "is_pinned_copy" in vars(tensor.untyped_storage())


@_handles(torch.as_tensor, torch.asarray)
def _as_tensor(function: Any, data: Any, *arguments: Any, **keywords: Any) -> Any:
    """These would share the memory of their argument."""
    device = keywords.pop("device", None)
    if device is None:
        device = default_device.CURRENT_DEVICE
    result = _call(function, data, *arguments, **keywords, **_on_cpu_unless_a_tensor(data))
    return result if device is None else _to(Tensor.to, result, device)


def _on_cpu_unless_a_tensor(data: Any) -> dict[str, Any]:
    return {} if isinstance(data, Tensor) else {"device": CPU}


# ---- Autograd
@_handles(Tensor.grad.__get__)
def _gradient(function: Any, tensor: Any) -> Any:
    return place(function(tensor), is_on_host(tensor))


@_handles(torch.autograd.grad)
def _gradients(function: Any, outputs: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
    gradients = function(outputs, inputs, *arguments, **keywords)
    if isinstance(gradients, tuple):
        for gradient, owner in zip(gradients, tensors_in([inputs]), strict=False):
            place(gradient, is_on_host(owner))
    return gradients


def handle(function: Any, arguments: Any, keywords: Any) -> Any:
    try:
        return _HANDLERS.get(function, _call)(function, *arguments, **keywords)
    except torch.OutOfMemoryError as error:
        OUTBOX.stop(f"this machine is {str(error).splitlines()[0]}. Use smaller sizes")
