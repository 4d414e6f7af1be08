"""Shows each call of PyTorch's to `devices.py`, wherever the user's own code runs."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch._subclasses.meta_utils import MetaConverter
from torch.overrides import TorchFunctionMode

from gputool.hosting.python.pytorch import devices, sides

Function = Callable[..., Any]


class _Mode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if sides.is_suspended():
            return function(*arguments, **keywords or {})
        return devices.handle(function, arguments, keywords or {})


_MODE = _Mode()


@contextlib.contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def with_mode(function: Function, gets_real_tensors: bool = False) -> Function:
    """PyTorch turns a mode off while it handles a call, and so for the user's code within that."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        is_faking = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
        if sides.is_suspended() and (is_faking or not gets_real_tensors):
            return function(*arguments, **keywords)
        is_on = _MODE in torch.overrides._get_current_function_mode_stack()
        resumed = False if sides.is_suspended() else sides.IS_SUSPENDED.get()
        with _setting(sides.IS_SUSPENDED, resumed), contextlib.nullcontext() if is_on else _MODE:
            return function(*arguments, **keywords)

    return call


def _replace_modes(modes: list[Any]) -> None:
    for _ in range(torch._C._len_torch_function_stack()):
        torch._C._pop_torch_function_stack()
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)


def without_mode(function: Function) -> Function:
    """Dynamo would trace the mode, and then compile for a card that PyTorch does not have."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():
            return function(*arguments, **keywords)
        modes = torch.overrides._get_current_function_mode_stack()
        _replace_modes([mode for mode in modes if mode is not _MODE])
        try:
            inputs = list(sides.tensors_in((*arguments, *keywords.values())))
            is_hosts = bool(inputs) and all(map(sides.is_on_host, inputs))
            with _setting(sides.IS_SUSPENDED, True), _setting(sides.IS_FOR_THE_HOST, is_hosts):
                result = function(*arguments, **keywords)
            return sides.place(result, is_hosts=True) if is_hosts else result
        finally:
            _replace_modes(modes)

    return call


def _place_legacy_tensor(tensor: Any, *arguments: Any, **keywords: Any) -> None:
    """`torch.Tensor([1, 2])` passes by the mode."""
    if type(tensor) is torch.Tensor and next(sides.tensors_in(arguments), None) is None:
        with torch._C.DisableTorchFunction():
            sides.place(tensor, is_hosts=True)


def install() -> None:
    torch.autograd._engine_run_backward = with_mode(torch.autograd._engine_run_backward)
    # Each thread has its own modes.
    thread: Any = threading.Thread
    thread._bootstrap_inner = with_mode(thread._bootstrap_inner)
    # A fake tensor on "cuda" would take autograd to the real one.
    make_fake = MetaConverter.__call__

    def make_fake_for_the_cpu(*arguments: Any, **keywords: Any) -> Any:
        with _setting(sides.IS_SUSPENDED, True):
            return make_fake(*arguments, **keywords)

    MetaConverter.__call__ = make_fake_for_the_cpu
    torch.library.opcheck = without_mode(torch.library.opcheck)
    torch.Tensor.__init__ = _place_legacy_tensor
    # Its argument would be refused before the mode is asked.
    torch.Tensor.record_stream = lambda tensor, stream: None
    _MODE.__enter__()
