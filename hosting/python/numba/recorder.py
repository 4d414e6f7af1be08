"""Keeps the first launch of each Numba kernel with its inputs, and the sizes of later ones."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numba import types

from gputool.hosting.capture.indexing import loads_decide_addresses
from gputool.hosting.capture.recorder import MAX_BYTES, SIGHTINGS_KEPT, works_alone
from gputool.hosting.capture.recording import (
    RecordedArray,
    RecordedScalar,
    Recording,
    Sighting,
    Undescribable,
)
from gputool.hosting.python.recording import complete, snapshot
from gputool.hosting.python.session import Session
from gputool.hosting.python.views import ArrayView
from gputool.hosting.server.kernels import CudaKernel, Launch, without_ones

# For each parameter, Numba's type and what it was given.
Given = Mapping[str, tuple[Any, Any]]


def _scalars(given: Given) -> list[RecordedScalar]:
    scalars = []
    for name, (kind, value) in given.items():
        if isinstance(kind, types.Integer | types.Float | types.Boolean):
            scalars.append(RecordedScalar(name, str(kind), np.asarray(value, str(kind)).item()))
        elif not isinstance(kind, types.Array):
            raise Undescribable(f"{name} is a {kind}")
    return scalars


def _check_describable(function: Any, given: Given, views: Sequence[ArrayView]) -> None:
    if "<locals>" in function.__qualname__:
        raise Undescribable("it is defined inside a function")
    if len(views) != sum(isinstance(kind, types.Array) for kind, _ in given.values()):
        raise Undescribable("one of its arrays is empty")
    for view in views:
        if view.array.dtype.kind not in "biufc" or not view.array.ndim:
            raise Undescribable(f"{view.name} holds records or dates, or has no axes")
        if not view.array.flags.c_contiguous:
            raise Undescribable(f"{view.name} is not C-contiguous")
    if sum(view.array.nbytes for view in views) > MAX_BYTES:
        raise Undescribable(f"its arrays have over {MAX_BYTES >> 20} MiB")


class Recorder:
    def __init__(self, owner: Session) -> None:
        self._owner = owner
        self._recordings: dict[object, Recording] = {}

    def recordings(self) -> Iterator[Recording]:
        return (each for each in self._recordings.values() if each.obstacle or each.arguments)

    @contextlib.contextmanager
    def watching(
        self, function: Any, given: Given, launch: Launch, views: Sequence[ArrayView]
    ) -> Iterator[None]:
        file, name = os.path.abspath(function.__code__.co_filename), function.__name__  # noqa: PTH100
        recording = self._recordings.setdefault(
            (file, name), Recording(name, file, name, [], is_numbas=True)
        )
        arrays = []
        if not recording.obstacle and len(recording.sightings) < SIGHTINGS_KEPT:
            try:
                _check_describable(function, given, views)
                arrays = _record(recording, _scalars(given), launch, views)
            except Undescribable as error:
                recording.obstacle = None if recording.sightings else str(error)
        yield
        if arrays:
            complete(
                self._owner, launch.kernel, recording, views, arrays, _scalars(given), list(given)
            )
            for view, array in zip(views, arrays, strict=True):
                array.values = array.values.reshape(view.array.shape)


def _record(
    recording: Recording,
    scalars: Sequence[RecordedScalar],
    launch: Launch,
    views: Sequence[ArrayView],
) -> list[RecordedArray]:
    """The arrays, if this is the first launch."""
    integers = {scalar.name: scalar.value for scalar in scalars if "int" in scalar.type}
    shapes = {view.name: view.array.shape for view in views}
    geometry = without_ones(launch.grid), without_ones(launch.block), launch.shared_bytes
    sighting = Sighting(*geometry, integers, {}, shapes)
    if recording.sightings:
        first = recording.sightings[0]
        is_alike = first.integers.keys() == integers.keys() and (
            list(map(len, first.shapes.values())) == list(map(len, shapes.values()))
        )
        recording.sightings += [sighting] * (is_alike and sighting not in recording.sightings)
        return []
    kernel = launch.kernel
    assert isinstance(kernel, CudaKernel)
    recording.sightings, recording.max_block = [sighting], kernel.built.max_block
    recording.takes_any_block = works_alone(kernel)
    entry = kernel.optimised.kernel.globals.module.functions[kernel.symbol.name]
    recording.may_take_indices = loads_decide_addresses(entry.text or "")
    return [snapshot(view, view.array.dtype) for view in views]


@functools.cache
def recorder_of(owner: Session) -> Recorder:
    owner.recorders.append(recorder := Recorder(owner))
    return recorder
