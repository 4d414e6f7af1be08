"""What a device is asked to do, as plain data. The worker imports nothing else of the spec."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

Value = int | float | str
PORTABLE_HEADER = Path(__file__).with_name("portable.h")

# As OpenCL spells them.
C_TYPES = {
    "float16": "half",
    "float32": "float",
    "float64": "double",
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
}


def assignments(values: Mapping[str, object], separator: str = " ") -> str:
    return separator.join(f"{name}={value}" for name, value in values.items())


@dataclass(frozen=True)
class Formal:
    """An argument that an entry point is expected to take."""

    name: str
    dtype: str
    is_array: bool

    def __str__(self) -> str:
        return f"{self.name} ({self.dtype} {'array' if self.is_array else 'scalar'})"


@dataclass(frozen=True)
class Program:
    """A source that needs no other file, and the entry points wanted from it."""

    language: str
    text: str
    entries: tuple[tuple[str, tuple[Formal, ...]], ...]
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Array:
    name: str
    dtype: str
    shape: tuple[int, ...]
    role: str  # in, out, inout or scratch

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Launch:
    entry: str
    arguments: tuple[str, ...]
    block: tuple[int, ...] = (1,)
    grid: tuple[int, ...] = (1,)
    shared_memory: int = 0


@dataclass(frozen=True)
class Plan:
    """Everything needed to compute one problem with one configuration, except the data."""

    program: Program
    arrays: tuple[Array, ...]
    scalars: Mapping[str, np.generic]
    launches: tuple[Launch, ...]
    # Extra keywords for an entry point that is a Python function.
    keywords: Mapping[str, Value] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)
