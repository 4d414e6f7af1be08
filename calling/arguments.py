"""Sorts a call's keywords into arrays, scalars and sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.devices.protocol import Backend
from gputool.messages.errors import UsageError
from gputool.spec.model import KernelSpec
from gputool.spec.tensors import host_array


@dataclass(slots=True)
class Call:
    arrays: dict[str, Any]
    scalars: dict[str, Any]
    # The sizes, and any keyword that the kernel does not have.
    others: dict[str, Any]
    # Where the device arrays are. None if there are none.
    backend: Backend | None
    returns_host: bool
    # Equal for calls that one plan can serve.
    signature: tuple[object, ...]


class Sorter:
    def __init__(self, spec: KernelSpec, backend: Backend) -> None:
        self._spec, self._backend = spec, backend
        self._arrays = {array.name for array in spec.arrays}
        self._scalars = {scalar.name for scalar in spec.scalars} - set(spec.sizes)

    def sort(self, kept: Mapping[str, Any], given: Mapping[str, Any]) -> Call:
        backend, passed_resident, passed_host = None, False, False
        arrays, scalars, others = {}, {}, {}
        key: list[object] = []
        for name, value in ({**kept, **given} if kept else given).items():
            if value is None:
                continue
            if name in self._arrays:
                if (owner := self._backend.owner_of(value)) is None:
                    value, passed_host = host_array(value, name), True
                else:
                    backend = _same_place(backend, owner) if backend else owner
                    passed_resident |= name in given
                arrays[name] = value
                key += (name, value.shape, value.strides, value.dtype, owner)
            elif name in self._scalars:
                scalars[name] = value
            else:
                others[name] = value
                key += (name, repr(value))
        # A kept array alone does not show that the caller wants device arrays back.
        returns_host = passed_host or not passed_resident
        return Call(arrays, scalars, others, backend, returns_host, (*key, returns_host))


def check_outputs_are_arrays(names: tuple[str, ...], call: Call, given: Mapping[str, Any]) -> None:
    """What NumPy has to copy, such as a list, would never see the result."""
    for name in names:
        value, array = given.get(name), call.arrays.get(name)
        if value is not array and array.size and not np.shares_memory(array, np.asarray(value)):  # type: ignore[union-attr]
            kind = type(value).__name__
            raise UsageError(f"{name} is an output, and a {kind} cannot be written. Pass an array.")


def _same_place(first: Backend, other: Backend) -> Backend:
    if first is not other and getattr(first, "context", None) != getattr(other, "context", None):
        raise UsageError("The arrays belong to different OpenCL contexts. Put them in one.")
    return first


def check_elements_are_apart(name: str, output: Any) -> None:
    """In a broadcast or a sliding window, results would overwrite each other."""
    axes = [(n, abs(step)) for n, step in zip(output.shape, output.strides, strict=True) if n > 1]
    itemsize = output.dtype.itemsize
    span = itemsize + sum((n - 1) * step for n, step in axes)
    if output.size and (span < output.size * itemsize or any(not step for _, step in axes)):
        raise UsageError(f"{name} is an output, but its elements share memory. Pass a copy.")
