"""Keeps every tensor on the CPU, and answers as if those that were asked for on "cuda" were there.

The host's storages are marked. All others count as the card's, as gradients and the results of
extensions are made in C++, out of sight.
"""

import contextlib
import contextvars
import functools
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import torch._guards
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from gputool.hosting.python.outbox import OUTBOX
from gputool.hosting.python.pytorch.allocator import allocator

Tensor = torch.Tensor
CARD, CPU = torch.device("cuda", 0), torch.device("cpu")
Handler = Callable[..., Any]
_HANDLERS: dict[Any, Handler] = {}
_NO_CPU_KERNEL = re.compile(r"Could not run '(aten::\S+)' with arguments from the 'CPU' backend")
# While a tensor is being made that was asked for on the card.
IS_FOR_THE_CARD = contextvars.ContextVar("is_for_the_card", default=False)
# It is told of each operator from outside PyTorch, before that is called.
on_custom_operator: list[Callable[[Any], None]] = []


def _storage_of(tensor: Any) -> Any:
    """None for one that is on neither side, such as a meta tensor."""
    if not tensor.is_cpu:
        return None
    if tensor.layout is not torch.strided:
        return None if tensor.is_mkldnn else _storage_of(_values_of(tensor))
    try:
        return tensor.untyped_storage()
    except (NotImplementedError, RuntimeError):
        return None


def _values_of(sparse: Any) -> Any:
    return sparse._values() if sparse.is_sparse else sparse.values()


def is_on_host(tensor: Any) -> bool:
    """With the mode off."""
    if (storage := _storage_of(tensor)) is None:
        return False
    if (is_hosts := storage.__dict__.get("is_hosts")) is None:
        # NumPy's memory, or a file's.
        pointer = storage.data_ptr() if type(tensor) in (Tensor, torch.nn.Parameter) else 0
        is_hosts = storage.is_hosts = bool(pointer) and not allocator().start_of(pointer)
    return bool(is_hosts)


def can_be_reached(tensor: Any) -> bool:
    """Whether a kernel could use its memory. `torch.compile` makes kernels for the host's too."""
    marks = vars(tensor.untyped_storage())
    return not marks.get("is_hosts") or "is_pinned_copy" in marks or is_suspended()


def is_on_card(tensor: Any) -> bool:
    return tensor.is_cpu and not is_on_host(tensor)


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], float):
            yield from tensors_in(value)


def place(result: Any, is_hosts: bool) -> Any:
    for tensor in tensors_in([result]):
        if (storage := _storage_of(tensor)) is not None:
            storage.is_hosts = is_hosts
    return result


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
    if "pin_memory" in keywords:
        keywords["pin_memory"] = False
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
        result = function(*arguments, **keywords)
    except NotImplementedError as error:
        lacking = _NO_CPU_KERNEL.search(str(error))
        if lacking and any(map(is_on_card, tensors_in(arguments))):
            OUTBOX.stop(f"PyTorch cannot run {lacking[1]} on the CPU, in place of a card")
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
_HANDLERS[Tensor.record_stream] = lambda *_: None


@_handles(torch.device, torch._C._nn._parse_to, Tensor.data_ptr, Tensor.dtype.__get__)
@_handles(Tensor.shape.__get__, Tensor.size, Tensor.stride, Tensor.numel, Tensor.tolist)
def _as_it_is(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


# ---- Transfers
def _moved(tensor: Any, to_host: bool, convert: Callable[[Any], Any] = lambda same: same) -> Any:
    """A transfer copies, and autograd follows it."""
    moves, result = tensor.is_cpu and is_on_host(tensor) != to_host, convert(tensor)
    if moves and _storage_of(result) is _storage_of(tensor):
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


_SUSPENDED = contextvars.ContextVar("suspended", default=False)


def is_suspended() -> bool:
    """For `torch.compile`, which must see the CPU that it compiles for."""
    return _SUSPENDED.get() or torch._guards.TracingContext.try_get() is not None


class _Mode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if is_suspended():
            return function(*arguments, **keywords or {})
        try:
            return _HANDLERS.get(function, _call)(function, *arguments, **keywords or {})
        except torch.OutOfMemoryError as error:
            OUTBOX.stop(f"this machine is {str(error).splitlines()[0]}. Use smaller sizes")


MODE = _Mode()


def _is_on() -> bool:
    return MODE in torch.overrides._get_current_function_mode_stack()


def with_mode(function: Handler) -> Handler:
    """PyTorch turns a mode off while it handles a call, and so for the user's code within that."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.nullcontext() if is_suspended() or _is_on() else MODE:
            return function(*arguments, **keywords)

    return call


@contextlib.contextmanager
def mode_off() -> Iterator[None]:
    stack = [
        torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())
    ]
    others = [mode for mode in reversed(stack) if mode is not MODE]
    for mode in others:
        torch._C._push_on_torch_function_stack(mode)
    token = _SUSPENDED.set(True)
    try:
        yield
    finally:
        _SUSPENDED.reset(token)
        for _ in others:
            torch._C._pop_torch_function_stack()
        for mode in reversed(stack):
            torch._C._push_on_torch_function_stack(mode)


def _place_legacy_tensor(tensor: Any, *arguments: Any, **keywords: Any) -> None:
    """`torch.Tensor([1, 2])` passes by the mode."""
    if type(tensor) is Tensor and not any(isinstance(each, Tensor) for each in arguments):
        with torch._C.DisableTorchFunction():
            place(tensor, is_hosts=True)


def install() -> None:
    torch.autograd._engine_run_backward = with_mode(torch.autograd._engine_run_backward)
    # Each thread has its own modes.
    thread: Any = threading.Thread
    thread._bootstrap_inner = with_mode(thread._bootstrap_inner)
    Tensor.__init__ = _place_legacy_tensor
    MODE.__enter__()
