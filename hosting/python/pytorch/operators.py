"""Sends an operator of `torch.library` to its CUDA kernel, if its tensors count as the card's.

The dispatcher sees only CPU tensors, so such an operator gets a CPU kernel that chooses.
"""

import functools
import warnings
from typing import Any

import torch

from gputool.hosting.python.pytorch import devices

_CUDA = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
_register = torch.library.Library.impl
_PYTORCHS = ("aten", "prims", "inductor", "quantized", "c10d", "_c10d_functional")
_LIBRARIES: dict[str, Any] = {}


def _has_cuda_kernel(operator: Any) -> bool:
    """A CUDA build of PyTorch has real ones for its own operators, and those cannot run."""
    name = operator.name()
    if operator.namespace in _PYTORCHS or not torch._C._dispatch_has_kernel(name):
        return False
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA"))


def _is_for_the_card(arguments: Any, keywords: Any) -> bool:
    with torch._C.DisableTorchFunction():
        return any(map(devices.is_on_card, devices.tensors_in((*arguments, *keywords.values()))))


def _add_chooser(library: Any, operator: Any) -> None:
    name = operator.name()
    has_own = torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, "CPU")
    # Before PyTorch 2.9, a kernel that has been replaced cannot be called.
    can_call = has_own and hasattr(torch.library, "get_kernel")
    on_host = torch.library.get_kernel(operator, "CPU") if can_call else None

    def choose(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        if on_host and not _is_for_the_card(arguments, keywords):
            return on_host.call_boxed(keys, *arguments, **keywords)
        return operator.redispatch(_CUDA, *arguments, **keywords)

    with warnings.catch_warnings(action="ignore"):
        library.m.impl(name.partition("::")[2], "CPU", choose, True)


@functools.cache
def _route(operator: Any) -> None:
    """At its first call, when C++ and Python have both registered their kernels."""
    if isinstance(operator, torch._ops.OpOverloadPacket):
        for overload in operator.overloads():
            _route(getattr(operator, overload))
    elif isinstance(operator, torch._ops.OpOverload) and _has_cuda_kernel(operator):
        if operator.namespace not in _LIBRARIES:
            _LIBRARIES[operator.namespace] = torch.library.Library(operator.namespace, "IMPL")
        _add_chooser(_LIBRARIES[operator.namespace], operator)


def _implement(library: Any, name: Any, fn: Any, dispatch_key: str = "", **keywords: Any) -> None:
    key = dispatch_key or library.dispatch_key
    is_pytorchs = getattr(fn, "__module__", "").startswith("torch.") and library.ns in _PYTORCHS
    if fn is not torch.library.fallthrough_kernel and key != "Meta" and not is_pytorchs:
        fn = devices.with_mode(fn)
    _register(library, name, fn, dispatch_key, **keywords)
    # PyTorch's own operators are called under other names, which `_route` never sees.
    if key == "CUDA" and library.ns == "aten":
        packet, _, overload = (name if isinstance(name, str) else name.name()).partition(".")
        operator = getattr(torch.ops.aten, packet.removeprefix("aten::"))
        _add_chooser(library, getattr(operator, overload or "default"))


def install() -> None:
    torch.library.Library.impl = lambda self, op_name, fn, dispatch_key="", **keywords: _implement(
        self, op_name, fn, dispatch_key, **keywords
    )
    devices.on_custom_operator.append(_route)
