"""Lets a call take another library's tensors, and answers it with the same kind."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gputool.devices.abilities import TensorTaker
from gputool.devices.protocol import Backend
from gputool.messages.errors import UsageError
from gputool.spec import tensors


def foreign_among(given: Mapping[str, Any], backend: Backend) -> dict[str, Any]:
    return {k: x for k, x in given.items() if tensors.is_tensor(x) and not backend.owner_of(x)}


def borrowed(name: str, tensor: Any, backend: Backend) -> Any:
    """An array over the tensor's own memory."""
    try:
        if tensors.is_on_host(tensor):
            return tensors.imported(tensor)
        if isinstance(backend, TensorTaker):
            return tensors.imported(tensor, backend.from_dlpack)
    except (BufferError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} cannot be taken through DLPack: {error}") from None
    raise UsageError(f"{name} is on a GPU, and the kernel on {backend.info}. Move one of the two.")


def on_callers_stream(foreign: Mapping[str, Any], backend: Backend) -> Any:
    for stream in map(tensors.stream_of, foreign.values()):
        if stream is not None and isinstance(backend, TensorTaker):
            return backend.on_stream(stream)
    return contextlib.nullcontext()


def answered(
    outputs: Mapping[str, Any], given: Mapping[str, Any], foreign: Mapping[str, Any]
) -> dict[str, Any]:
    """An output that was passed in is returned itself."""
    library = next(filter(None, map(tensors.library_of, foreign.values())), np)
    is_foreign = library is not np and hasattr(library, "from_dlpack")
    return {
        name: given[name]
        if given.get(name) is not None
        else tensors.as_tensor(array, library)
        if is_foreign and hasattr(array, "__dlpack__") and not array.dtype.names
        else array
        for name, array in outputs.items()
    }
