"""Guesses which axes of its arrays are a Numba kernel's sizes, as it is given no integers."""

import math
from dataclasses import replace

from gputool.hosting.capture.recording import Recording, Sighting
from gputool.hosting.capture.sizes import Sizing, guess_sizes

# A shorter axis is taken to be fixed, as that of a point's three coordinates is.
LEAST_SIZE = 8
Axis = tuple[str, int]


def _name_of(axis: Axis, first: Sighting) -> str:
    name, place = axis
    return f"{name}_size" if len(first.shapes[name]) == 1 else f"{name}_axis{place}"


def _is_covered(extent: int, sighting: Sighting) -> bool:
    """Whether the grid has one thread for each, along one of its axes."""
    pairs = zip(sighting.grid, (*sighting.block, 1, 1), strict=False)
    return any(-(-extent // threads) == blocks for blocks, threads in pairs if threads > 1)


def _sizes_among(recording: Recording) -> list[Axis] | None:
    """None if an array's length may follow from them in a way that is not known."""
    first = recording.sightings[0]
    of_blocks = (*first.grid, math.prod(first.grid))
    extents = {
        (name, place): extent
        for name, shape in first.shapes.items()
        for place, extent in enumerate(shape)
        if extent >= LEAST_SIZE and extent not in of_blocks
    }
    if len(set(extents.values())) <= 1:
        return list(extents)
    sizes = [axis for axis, extent in extents.items() if _is_covered(extent, first)]
    return sizes if {name for name, _ in sizes} == {name for name, _ in extents} else None


def guess_axes(recording: Recording) -> Sizing:
    first = recording.sightings[0]
    if not (axes := _sizes_among(recording)):
        return Sizing(doubt="its arrays' lengths do not plainly follow from its grid")

    def with_axes(sighting: Sighting) -> Sighting:
        extents = {axis: sighting.shapes[axis[0]][axis[1]] for axis in axes}
        lengths = {
            name: math.prod(extent for axis, extent in extents.items() if axis[0] == name)
            for name in sighting.shapes
        }
        named = {_name_of(axis, first): extent for axis, extent in extents.items()}
        return sighting._replace(integers=sighting.integers | named, lengths=lengths)

    sizing = guess_sizes(replace(recording, sightings=list(map(with_axes, recording.sightings))))
    sizing.extents, sizing.lengths = {}, {}
    for name in dict(axes) if sizing.names else ():
        sizing.shapes[name] = [
            sizing.names.get(_name_of((name, place), first), extent)
            if (name, place) in axes
            else extent
            for place, extent in enumerate(first.shapes[name])
        ]
    return sizing
