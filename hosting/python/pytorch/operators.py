"""Sends an operator of `torch.library` to its CUDA kernel, if its tensors count as the card's.

The dispatcher sees only CPU tensors, so such an operator gets a CPU kernel that chooses.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from gputool.hosting.python.pytorch import devices, sides
from gputool.hosting.python.pytorch.mode import with_mode

_CUDA = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
_PYTORCHS = ("aten", "prims", "inductor", "quantized", "c10d", "_c10d_functional")
_BACK_ENDS = ("CPU", "CUDA", "CompositeExplicitAutograd")
_WRAPPED_AS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
_register = torch.library.Library.impl


def _is_for_the_card(arguments: Any, keywords: Any) -> bool:
    with torch._C.DisableTorchFunction():
        tensors = list(sides.tensors_in((*arguments, *keywords.values())))
        return any(map(sides.is_on_card, tensors)) if tensors else sides.IS_FOR_THE_CARD.get()


def _hosts_kernel(name: str) -> Any:
    """Before PyTorch 2.9, a kernel that has been replaced cannot be called."""
    if not (hasattr(torch.library, "get_kernel") and torch._C._dispatch_has_kernel(name)):
        return None
    has_one = torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, "CPU")
    return torch.library.get_kernel(name, "CPU") if has_one else None


def _as_declared(name: str, namespace: str, arguments: tuple[Any, ...]) -> list[Any]:
    """A number that PyTorch has wrapped in a tensor reaches Python as a number again."""
    base, _, overload = name.partition(".")
    declared = torch._C._get_schema(f"{namespace}::{base}", overload).arguments
    return [
        torch.scalar_tensor(value, dtype=_WRAPPED_AS[type(value)], device=sides.CPU)
        if type(value) in _WRAPPED_AS and isinstance(parameter.type, torch.TensorType)
        else value
        for value, parameter in zip(arguments, declared, strict=False)
    ]


def _add_chooser(library: Any, name: str, on_card: Callable[..., Any]) -> None:
    on_host = _hosts_kernel(f"{library.ns}::{name}")

    def choose(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        if on_host and not _is_for_the_card(arguments, keywords):
            return on_host.call_boxed(keys, *_as_declared(name, library.ns, arguments), **keywords)
        if keywords.get("device") is not None:
            keywords["device"] = sides.CARD
        return on_card(*arguments, **keywords)

    with warnings.catch_warnings(action="ignore"):
        library.m.impl(name, "CPU", choose, True)


def _has_cuda_kernel(operator: Any) -> bool:
    """A CUDA build of PyTorch has real ones for its own operators, and those cannot run."""
    name = operator.name()
    if operator.namespace in _PYTORCHS or not torch._C._dispatch_has_kernel(name):
        return False
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA"))


@functools.cache
def _library_of(namespace: str) -> Any:
    return torch.library.Library(namespace, "IMPL")


@functools.cache
def _route(operator: Any) -> None:
    """At its first call, when C++ and Python have both registered their kernels."""
    if isinstance(operator, torch._ops.OpOverloadPacket):
        for overload in operator.overloads():
            _route(getattr(operator, overload))
    elif isinstance(operator, torch._ops.OpOverload) and _has_cuda_kernel(operator):
        namespace, _, name = operator.name().partition("::")
        _add_chooser(_library_of(namespace), name, functools.partial(operator.redispatch, _CUDA))


def _implement(self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **keywords: Any) -> None:
    key = dispatch_key or self.dispatch_key
    is_pytorchs = self.ns in _PYTORCHS and getattr(fn, "__module__", "").startswith("torch.")
    if is_pytorchs or key == "Meta" or fn is torch.library.fallthrough_kernel:
        _register(self, op_name, fn, dispatch_key, **keywords)
    elif key == "CUDA" and self.ns == "aten":
        # PyTorch's own operators are called under other names, which `_route` never sees.
        name = op_name if isinstance(op_name, str) else op_name.name()
        _add_chooser(self, name.removeprefix("aten::"), with_mode(fn, gets_real_tensors=True))
    else:
        _register(self, op_name, with_mode(fn, key in _BACK_ENDS), dispatch_key, **keywords)


def install() -> None:
    torch.library.Library.impl = _implement
    devices.on_custom_operator.append(_route)
