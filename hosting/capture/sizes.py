"""Guesses which of a kernel's integers are sizes, and how its arrays and its grid follow from them.

A wrong guess would make `verify` fail a right kernel. So sizes only get smaller, they stay
multiples of whatever the kernel may need, and in any doubt they stay as they were.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gputool.hosting.capture.recording import RecordedArray, RecordedScalar, Recording, Sighting

MOST_FACTORS, MOST_SIZES = 3, 8
# A size stays a multiple of the part of this that its values have.
LARGEST_STEP = 256
# How many elements a thread may take.
_SHARES = (1, 2, 4, 8, 16)
ROWS = "programs"
# Names of sizes, to be multiplied.
Product = tuple[str, ...]


class _Doubt(Exception):
    """The argument says why the sizes stay as they were."""


@dataclass
class Sizing:
    # For each integer that is a size, that size's name. Those that were always equal share one.
    names: dict[str, str] = field(default_factory=dict)
    values: dict[str, int] = field(default_factory=dict)
    # Formulas, for the arrays, the strides and the axes of the grid that have one.
    lengths: dict[str, str] = field(default_factory=dict)
    strides: dict[str, str] = field(default_factory=dict)
    tiles: dict[int, tuple[str, int]] = field(default_factory=dict)
    # What each size, or product of sizes, stays a multiple of.
    steps: dict[str, int] = field(default_factory=dict)
    # Of the arrays whose formula, if they have one, leaves out an unused end.
    extents: dict[str, int] = field(default_factory=dict)
    # In place of lengths, for Numba.
    shapes: dict[str, list[str | int]] = field(default_factory=dict)
    doubt: str | None = None


def _value(product: Product, sighting: Sighting) -> int:
    return math.prod(sighting.integers[name] for name in product)


def _equals_integer(name: str, value: int, sighting: Sighting) -> bool:
    return value == sighting.integers[name]


class _Guesser:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._sightings, self.sizing = recording, recording.sightings, Sizing()
        histories: dict[tuple[int, ...], str] = {}
        for name, value in self._sightings[0].integers.items():
            if value > 1 and "stride" not in name.lower():
                history = tuple(sighting.integers[name] for sighting in self._sightings)
                self.sizing.names[name] = histories.setdefault(history, name)
        self._sizes = list(histories.values())
        self.sizing.values = {size: self._sightings[0].integers[size] for size in self._sizes}
        self._used: set[str] = set()

    def _products(self) -> Iterator[Product]:
        for count in range(1, MOST_FACTORS + 1):
            yield from itertools.combinations_with_replacement(self._sizes, count)

    def _fitting(self, holds: Callable[[int, Sighting], bool]) -> list[Product]:
        return [
            p
            for p in self._products()
            if all(holds(_value(p, each), each) for each in self._sightings)
        ]

    def guess(self) -> Sizing:
        if len(self._sizes) > MOST_SIZES:
            raise _Doubt("it has too many integers to tell apart")
        for array in self._recording.arrays:
            self._explain_length(array)
        if not self._used:
            raise _Doubt("no array's length is a product of its integers")
        if others := [name for name in self._sizes if name not in self._used]:
            raise _Doubt(f"{others[0]} may depend on them")
        self._check_for_indices()
        self._explain_strides()
        for size in self._sizes:
            values = (sighting.integers[size] for sighting in self._sightings)
            self.sizing.steps[size] = math.gcd(LARGEST_STEP, *values)
        for axis in range(len(self._sightings[0].grid)):
            self._explain_grid(axis)
        return self.sizing

    def _explain_length(self, array: RecordedArray) -> None:
        if array.is_symbol:
            return
        fitting = self._fitting(lambda value, sighting: value == sighting.lengths[array.name])
        if not fitting:
            # A program may allocate once, for its largest size.
            fitting = self._fitting(lambda value, sighting: value <= sighting.lengths[array.name])
            fitting = [each for each in fitting if _value(each, self._sightings[0]) == array.extent]
            self.sizing.extents[array.name] = array.extent
        if len(fitting) > 1:
            raise _Doubt(
                f"the length of {array.name} fits both {' * '.join(fitting[0])} and "
                f"{' * '.join(fitting[1])}"
            )
        if fitting:
            self._used.update(fitting[0])
            self.sizing.lengths[array.name] = " * ".join(fitting[0])

    def _explain_strides(self) -> None:
        for name, first in self._sightings[0].integers.items():
            if first > 1 and name not in self.sizing.names:
                fitting = self._fitting(functools.partial(_equals_integer, name))
                if len(fitting) != 1:
                    raise _Doubt(f"{name} is not one product of its other integers")
                self.sizing.strides[name] = " * ".join(fitting[0])

    def _check_for_indices(self) -> None:
        longest = max(self._sightings[0].lengths.values())
        for argument in self._recording.arguments:
            if isinstance(argument, RecordedScalar):
                if isinstance(argument.value, dict):
                    raise _Doubt(f"{argument.name} may hold sizes too")
            elif (
                self._recording.may_take_indices
                and argument.read.any()
                and argument.had_values
                and argument.values.dtype.kind in "iuV"
            ):
                is_struct = argument.values.dtype.kind == "V" and argument.values.dtype.names
                if is_struct or (
                    argument.values.dtype.kind != "V" and 1 < np.max(argument.values) <= longest
                ):
                    raise _Doubt(f"{argument.name} may hold indices")

    def _explain_grid(self, axis: int) -> None:
        first = self._sightings[0]
        threads = (*first.block, 1, 1, 1)[axis]

        def blocks(sighting: Sighting) -> int:
            return (*sighting.grid, 1, 1)[axis]

        def covers(tile: int, value: int, sighting: Sighting) -> bool:
            return -(-value // tile) == blocks(sighting)

        if blocks(first) == 1 and len(first.grid) > 1:
            return
        for tile in dict.fromkeys(
            (*(threads * share for share in _SHARES), 1, *(2**n for n in range(1, 12)))
        ):
            fitting = self._fitting(functools.partial(covers, tile))
            if len(fitting) > 1:
                raise _Doubt(
                    f"the grid fits both {' * '.join(fitting[0])} and {' * '.join(fitting[1])}"
                )
            if fitting:
                product = " * ".join(fitting[0])
                self.sizing.tiles[axis] = product, tile
                if not any(_value(fitting[0], sighting) % tile for sighting in self._sightings):
                    self.sizing.steps[product] = math.lcm(
                        tile, self.sizing.steps.get(product, 1) if tile == 1 else 1
                    )
                elif (tile == threads or not first.block) and product in self.sizing.steps:
                    self.sizing.steps[product] = 1
                return


def _with_rows(recording: Recording) -> Recording:
    """A Triton kernel that has a program for each row is seldom told how many there are."""
    sightings = [
        each._replace(integers=each.integers | {ROWS: each.grid[0]}) for each in recording.sightings
    ]
    return replace(recording, sightings=sightings)


def guess_sizes(recording: Recording) -> Sizing:
    may_have_rows = recording.constants and ROWS not in recording.sightings[0].integers
    guesses = []
    for candidate in (recording, *([_with_rows(recording)] if may_have_rows else ())):
        try:
            guesses.append(_Guesser(candidate).guess())
        except _Doubt as doubt:
            guesses.append(Sizing(doubt=str(doubt)))
    return max(guesses, key=lambda sizing: len(sizing.lengths))
