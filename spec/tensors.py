"""Arrays of other libraries, such as PyTorch's, which come and go through DLPack with no copy."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import UsageError
from gputool.spec.dtypes import DTYPES

# DLPack's device types that the host can read: plain memory, and that pinned by CUDA and by ROCm.
_ON_HOST = (1, 3, 11)


def library_of(value: Any) -> Any:
    """The module that makes more of its kind. A subclass may be defined anywhere."""
    if hasattr(value, "__array_namespace__"):
        return value.__array_namespace__()
    modules = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(value).__mro__)
    return next((module for module in modules if hasattr(module, "from_dlpack")), None)


def is_tensor(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic)


def is_on_host(tensor: Any) -> bool:
    return tensor.__dlpack_device__()[0] in _ON_HOST


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def exported(tensor: Any) -> tuple[Any, np.dtype[Any] | None]:
    """It as DLPack can take it. A type that NumPy lacks goes as integers, and is returned too."""
    if not _is_torch(tensor):
        return tensor, None
    row, tensor = DTYPES.get(str(tensor.dtype).removeprefix("torch.")), tensor.detach()
    if row is None or row.module == "numpy":
        return tensor, None
    return tensor.view(getattr(sys.modules["torch"], f"int{8 * row.itemsize}")), row.numpy


def imported(tensor: Any, from_dlpack: Callable[[Any], Any] = np.from_dlpack) -> Any:
    plain, dtype = exported(tensor)
    return from_dlpack(plain) if dtype is None else from_dlpack(plain).view(dtype)


def to_numpy(value: Any) -> NDArray[Any]:
    """Of what a user's function returned, wherever that is."""
    if not is_tensor(value):
        return np.asarray(value)
    if _is_torch(value):
        value = value.cpu().resolve_conj().resolve_neg()
    return np.asarray(imported(value) if is_on_host(value) else np.from_dlpack(value, device="cpu"))


def host_array(value: Any, name: str = "the array") -> NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    if np.ma.is_masked(value):
        raise UsageError(f"{name} has a mask, which a kernel cannot see. Pass its .filled().")
    try:
        if (array := np.asarray(value)).dtype == object:
            raise TypeError(f"a {type(value).__name__} is not an array of numbers")
        return array
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"{name} cannot be made a NumPy array: {error}") from None


def as_tensor(array: Any, library: Any) -> Any:
    """`array` is NumPy's or CuPy's."""
    if library.__name__ == "torch" and array.dtype.isbuiltin == 2:
        bits = library.from_dlpack(array.view(f"i{array.dtype.itemsize}"))
        return bits.view(getattr(library, array.dtype.name))
    return library.from_dlpack(array)


def stream_of(tensor: Any) -> int | None:
    """The stream on which its owner is working, where that is not CuPy's own."""
    if _is_torch(tensor) and not is_on_host(tensor):
        return int(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream)
    return None


def call_with_what_it_takes(function: Callable[..., Any], keywords: Mapping[str, Any]) -> Any:
    """One that is written in PyTorch gets tensors: if it says so, or once arrays have failed."""
    annotations = map(str, getattr(function, "__annotations__", {}).values())
    if not any("Tensor" in annotation for annotation in annotations):
        try:
            return function(**keywords)
        except (TypeError, AttributeError):
            names = getattr(inspect.unwrap(function), "__globals__", {}).values()
            homes = (
                getattr(name, "__module__", None) or getattr(name, "__name__", "") for name in names
            )
            if not any(str(home).partition(".")[0] == "torch" for home in homes):
                raise
    torch = importlib.import_module("torch")
    arrays = {name: value for name, value in keywords.items() if hasattr(value, "strides")}
    tensors = {
        name: as_tensor(array, torch)
        for name, array in arrays.items()
        if hasattr(array, "__dlpack__")
    }
    return function(**{**keywords, **tensors})
