"""What is kept of a kernel's launches, for its description."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The fields of each struct, as `structs` in `kernel.yaml` has them.
Structs = dict[str, dict[str, Any]]


class Undescribable(Exception):
    """`kernel.yaml` has no way to say what this launch was given."""


class Sighting(NamedTuple):
    """The numbers of one launch."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    # Of its integer parameters, and the elements that each array has room for.
    integers: dict[str, int]
    lengths: dict[str, int]
    # Only for Numba, whose kernels know them.
    shapes: Mapping[str, tuple[int, ...]] = {}


@dataclass
class RecordedArray:
    name: str
    type: str
    # As they were before the launch. A vector type gives a second axis.
    values: NDArray[Any]
    is_symbol: bool = False
    had_values: bool = True
    is_changed: bool = False
    # For each element: whether it was read, and whether all of it was written.
    read: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    written: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))

    def note_accesses(
        self, read: NDArray[np.bool_], written: NDArray[np.bool_], now: bytes, forgets_reads: bool
    ) -> None:
        """`read` and `written` have a flag for each of its bytes, which are `now` as given."""
        element_bytes = self.values.itemsize * math.prod(self.values.shape[1:])
        read, written = (each.reshape(-1, element_bytes) for each in (read, written))
        self.written, self.is_changed = np.logical_and.reduce(written, 1), bool(written.any())
        # What it wrote only in part, it must be given.
        self.read = read.any(axis=1) | (written.any(axis=1) & ~self.written)
        # A write of the value that was there erases the record of a read too, as in `y[i] += 0`.
        if forgets_reads or now == self.values.tobytes():
            self.read |= self.written

    @property
    def extent(self) -> int:
        """Up to the last element that was used."""
        used = np.flatnonzero(self.read | self.written)
        return int(used[-1]) + 1 if used.size else 0


@dataclass
class RecordedScalar:
    name: str
    type: str
    # For a struct, a dict in which a pointer is the name of an array, or 0.
    value: Any


@dataclass
class Recording:
    name: str
    source: str
    entry: str
    flags: list[str]
    # The first launch, in full.
    arguments: list[RecordedArray | RecordedScalar] = field(default_factory=list)
    # For each parameter, the name of an argument, or 0 for a null pointer.
    passed: list[str | int] = field(default_factory=list)
    structs: Structs = field(default_factory=dict)
    # The first one, and then others that differ from it.
    sightings: list[Sighting] = field(default_factory=list)
    # Whether its threads work alone, so that blocks of another size should do as well.
    takes_any_block: bool = False
    max_block: int = 0
    # The card that was emulated, and the blocks of a cluster along each axis.
    architecture: str | None = None
    cluster: tuple[int, ...] = ()
    may_take_indices: bool = True
    # For Triton: its `tl.constexpr` arguments and its options. None for CUDA.
    constants: dict[str, Any] | None = None
    is_numbas: bool = False
    # Why it cannot be described, if it cannot.
    obstacle: str | None = None

    @property
    def key(self) -> object:
        """The same for the same kernel in another program."""
        return self.source, self.entry, *self.flags

    @property
    def arrays(self) -> list[RecordedArray]:
        return [argument for argument in self.arguments if isinstance(argument, RecordedArray)]
