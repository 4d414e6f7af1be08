"""What a device is asked to do, as plain data. The worker imports nothing else of the spec."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.spec.conditions import Conditions
from gputool.spec.dtypes import Element, fields_of
from gputool.spec.languages.python.imports import LocalModule
from gputool.spec.structs import describe

Value = int | float | str

Bytes = NDArray[np.uint8]
Arrays = dict[str, NDArray[Any]]


def assignments(values: Mapping[str, object], separator: str = " ") -> str:
    return separator.join(f"{name}={value}" for name, value in values.items())


class Memory(StrEnum):
    """Where a kernel finds an argument."""

    GLOBAL = "array"
    LOCAL = "local array"
    IMAGE = "image"
    NORMALIZED = "normalized image"
    SYMBOL = "symbol"

    @property
    def is_image(self) -> bool:
        return self in (Memory.IMAGE, Memory.NORMALIZED)


@dataclass(frozen=True)
class Formal:
    """An argument that an entry point is expected to take."""

    name: str
    dtype: Element
    is_array: bool
    memory: Memory = Memory.GLOBAL

    @property
    def is_literal(self) -> bool:
        """Whether it is a number from a launch's list, which takes the parameter's own type."""
        return not self.name.isidentifier()

    def __str__(self) -> str:
        if self.is_literal:
            return f"the number {self.name}"
        kind, size = self.memory if self.is_array else "scalar", np.dtype(self.dtype).itemsize
        if np.dtype(self.dtype).names:
            kind = f"{kind}, {size} bytes{' each' * self.is_array}"
        return f"{self.name} ({describe(self.dtype)} {kind})"


Entries = tuple[tuple[str, tuple[Formal, ...]], ...]


@dataclass(frozen=True)
class Allowance:
    """A finding of the emulator that is not to count as a failure."""

    finding: str
    reason: str
    file: str | None = None
    line: int | None = None
    # Only for `run`, where a kernel's source may have no file.
    kernel: str | None = None

    def covers(self, file: str, line: int) -> bool:
        return self.file in (None, file) and self.line in (None, line)


@dataclass(frozen=True)
class Program:
    """A source that needs no other file, and the entry points wanted from it.

    It is the key of a build, so it holds nothing that only bears on a run.
    """

    language: str
    text: str
    entries: Entries
    flags: tuple[str, ...] = ()
    # For Python and Triton: the file that the text is, and the function, where that was given.
    path: Path = Path("<program>")
    pickled: bytes | None = None
    # The variables of the program that are arguments.
    symbols: tuple[Formal, ...] = ()
    # The text and the entries for launches that have other macros.
    others: tuple[tuple[str, Entries], ...] = ()
    # For Triton, in place of macros: values for `tl.constexpr` arguments, num_warps and num_stages.
    constants: tuple[tuple[str, Value], ...] = ()
    # Only the emulator builds without optimising.
    is_optimised: bool = True
    # For Python and Triton: the user's own modules that the text imports.
    imports: tuple[LocalModule, ...] = ()
    # Whether its entries are Python functions, which no back end builds.
    is_function: bool = False

    @property
    def builds(self) -> list["Program"]:
        return [
            dataclasses.replace(self, text=text, entries=entries, others=())
            for text, entries in ((self.text, self.entries), *self.others)
        ]


@dataclass(frozen=True)
class Array:
    name: str
    dtype: Element
    shape: tuple[int, ...]
    role: str  # in, out, inout or scratch
    # In elements. Empty for a C-contiguous array.
    strides: tuple[int, ...] = ()
    # Whether its last axis may come in any order.
    unordered: bool = False
    # For scratch that lasts from launch to launch, the bytes that each element starts with.
    initial: bytes | None = None

    @functools.cached_property
    def fields(self) -> tuple["Array", ...]:
        """Itself, or an array of real numbers for each part of a struct or a complex number."""
        return tuple(
            dataclasses.replace(
                self, name=name, dtype=field.dtype, shape=self.shape + field.shape[1:]
            )
            for name, field in fields_of(np.empty(0, self.dtype), self.name).items()
        )

    @property
    def initial_bytes(self) -> Bytes:
        return np.tile(np.frombuffer(self.initial or b"", np.uint8), self.size)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """The elements of memory from its first element to its last."""
        if not self.strides or not self.size:
            return self.size
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    @property
    def byte_strides(self) -> tuple[int, ...] | None:
        return tuple(step * np.dtype(self.dtype).itemsize for step in self.strides) or None

    @functools.cached_property
    def nbytes(self) -> int:
        return self.span * np.dtype(self.dtype).itemsize

    def view(self, memory: NDArray[Any]) -> NDArray[Any]:
        """The array, over contiguous memory that holds its span."""
        return np.ndarray(self.shape, self.dtype, memory, strides=self.byte_strides)


@dataclass(frozen=True)
class Pointer:
    """A field of a struct that is to hold an array's address."""

    # As in `params.rows[1]`.
    field: str
    # In bytes, from the start of the outermost struct.
    offset: int
    array: str


@dataclass(frozen=True)
class TensorMap:
    name: str
    array: Array
    # In the order of the array's shape.
    box: tuple[int, ...]
    # In bytes, or 0.
    swizzle: int

    @property
    def byte_strides(self) -> tuple[int, ...]:
        shape, itemsize = self.array.shape, np.dtype(self.array.dtype).itemsize
        contiguous = (itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return self.array.byte_strides or tuple(contiguous)


@dataclass(frozen=True)
class Launch:
    entry: str
    arguments: tuple[str, ...]
    block: tuple[int, ...] = (1,)
    grid: tuple[int, ...] = (1,)
    shared_memory: int = 0
    # The bytes of each argument that is a local array.
    local_arrays: tuple[tuple[str, int], ...] = ()
    # Which of the program's builds it uses.
    build: int = 0
    # Whether all its blocks must be resident at once. None leaves that to what the code does.
    cooperative: bool | None = None
    # For a language whose kernels are told their arrays' shapes: those arrays.
    layouts: tuple[Array, ...] = ()
    # The blocks of a cluster along each axis. Empty leaves that to the source.
    cluster: tuple[int, ...] = ()


@dataclass(frozen=True)
class Plan:
    """Everything needed to compute one problem with one configuration, except the data."""

    program: Program
    arrays: tuple[Array, ...]
    scalars: Mapping[str, np.generic]
    launches: tuple[Launch, ...]
    # Extra keywords for an entry point that is a Python function.
    keywords: Mapping[str, Value] = field(default_factory=dict)
    # For each output that is written in place, the input that it is.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Whether outputs and scratch may start with any content.
    fills_outputs: bool = False
    # Whether an array may start wherever one of its elements may.
    any_alignment: bool = False
    # The findings that are not to fail it, on a device that checks accesses.
    allowed: tuple[Allowance, ...] = ()
    # For each struct among the scalars, the pointers to set once the arrays have addresses.
    pointers: Mapping[str, tuple[Pointer, ...]] = field(default_factory=dict)
    conditions: Conditions = Conditions()  # noqa: RUF009 - it is frozen
    # Each is encoded once its array has an address.
    tensor_maps: tuple[TensorMap, ...] = ()


def span_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The memory from an array's first element to its last. No stride may be negative."""
    if not array.flags.c_contiguous:
        last = sum((n - 1) * step for n, step in zip(array.shape, array.strides, strict=True))
        array = np.lib.stride_tricks.as_strided(
            array, (last // array.itemsize + 1,), (array.itemsize,)
        )
    return array.reshape(-1).view(np.uint8)
