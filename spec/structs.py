"""Structs and vectors, as NumPy types with the layout that a kernel's compiler gives them."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gputool.messages.errors import UsageError, unknown
from gputool.spec.dtypes import DTYPES, Element

MAX_BYTES, MAX_FIELDS = 2**20, 256
# The one field of a vector. No struct can have it.
LANES = "its lanes"
# The type of a `pointer` field. Its own field has a name that sets it apart from every struct.
POINTER = np.dtype([("its address", np.uint64)])
_VECTOR = re.compile(r"(\w+)x(2|3|4|8|16)")
# Each field's type, and then its extents if it is an array.
Declaration = Mapping[str, Sequence[Any]]


class Types:
    """The types that one kernel can name."""

    def __init__(self, structs: Mapping[str, Declaration], prefix: str, is_opencl: bool) -> None:
        self._declared, self._prefix, self._is_opencl = structs, prefix, is_opencl
        self._alignments: dict[str, int] = {}
        self._counts: dict[str, int] = {}
        self.structs: dict[str, np.dtype[Any]] = {}
        for name in structs:
            if name in DTYPES or name in ("real", "accumulator") or self._vector(name):
                raise UsageError(f"{prefix}structs.{name}: a type has this name. Choose another.")
            self._lay_out(name)

    def named(self, name: str, where: str, others: Sequence[str] = ()) -> np.dtype[Any]:
        if name in self.structs or name in DTYPES:
            return self.structs[name] if name in self.structs else DTYPES[name].numpy
        if (vector := self._vector(name)) is not None:
            return vector
        advice = " A vector is written as float32x4, and a struct is declared under `structs`."
        if name in self._declared:
            raise UsageError(f"{where}: {name} is not declared yet. Move it above this struct.")
        if name == "pointer":
            problem = "only a field of a struct can be a pointer"
            raise UsageError(f"{where}: {problem}. Give an array's element type, and its `shape`.")
        known = [*DTYPES, *others, *self.structs]
        raise UsageError(f"{where}: {unknown('type', name, known)}{advice}")

    def _vector(self, name: str) -> np.dtype[Any] | None:
        if not (found := _VECTOR.fullmatch(name)) or found[1] not in DTYPES:
            return None
        lane, count = DTYPES[found[1]].numpy, int(found[2])
        size = lane.itemsize * (4 if count == 3 and self._is_opencl else count)
        in_cuda = lane.itemsize if count == 3 else min(size, 16)
        self._alignments[name] = size if self._is_opencl else in_cuda
        return np.dtype({"names": [LANES], "formats": [(lane, (count,))], "itemsize": size})

    def _lay_out(self, name: str) -> None:
        formats: list[Any] = []
        offsets, end, strictest, count = [], 0, 1, 0
        for field, (type_name, *extents) in self._declared[name].items():
            where = f"{self._prefix}structs.{name}.{field}"
            # A struct may have that name too.
            is_pointer = type_name == "pointer" and type_name not in self._declared
            dtype = POINTER if is_pointer else self.named(type_name, where, ["pointer"])
            alignment = self._alignments.get(type_name, dtype.itemsize)
            offsets.append(-(-end // alignment) * alignment)
            end = offsets[-1] + dtype.itemsize * math.prod(extents)
            strictest, count = max(strictest, alignment), count + self._counts.get(type_name, 1)
            if end > MAX_BYTES or count > MAX_FIELDS:
                raise UsageError(f"{where}: past the limit of 1 MiB and {MAX_FIELDS} fields.")
            if is_vector(dtype):
                lane, lanes = dtype[LANES].base, dtype[LANES].shape[0]
                # An array of them has the unused lane of a 3-vector too.
                extents.append(dtype.itemsize // lane.itemsize if extents else lanes)
                dtype = lane
            formats.append((dtype, tuple(extents)))
        self._alignments[name], self._counts[name] = strictest, count
        names, size = list(self._declared[name]), -(-end // strictest) * strictest
        self.structs[name] = np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
        )


def is_vector(dtype: Element) -> bool:
    return np.dtype(dtype).names == (LANES,)


@functools.cache
def has_pointers(dtype: np.dtype[Any]) -> bool:
    base = dtype.base
    return base == POINTER or any(has_pointers(base[name]) for name in base.names or ())


@functools.cache
def is_all_pointers(dtype: np.dtype[Any]) -> bool:
    """Whether it is a pointer, or an array or a struct of nothing else."""
    base = dtype.base
    if base.names is None:
        return False
    return base == POINTER or all(is_all_pointers(base[name]) for name in base.names)


def describe(dtype: Element) -> str:
    dtype = np.dtype(dtype)
    if dtype == POINTER:
        return "pointer"
    if is_vector(dtype):
        return f"{dtype[LANES].base.name}x{dtype[LANES].shape[0]}"
    if dtype.names is None:
        return dtype.name
    fields = (f"{n}: {describe(dtype[n].base)}{list(dtype[n].shape) or ''}" for n in dtype.names)
    return f"{{{', '.join(fields)}}}"


def is_alike(element: Element, other: Element) -> bool:
    """Whether they differ at most in byte order and padding."""
    return element == other or describe(element) == describe(other)
