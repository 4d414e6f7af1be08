"""Keeps the first launch of each Triton kernel with its inputs, and the sizes of later ones."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from gputool.devices.triton.kernels import NUMPY_TYPES
from gputool.hosting.capture.indexing import loads_decide_addresses
from gputool.hosting.capture.recorder import MAX_BYTES, SIGHTINGS_KEPT
from gputool.hosting.capture.recording import (
    RecordedArray,
    RecordedScalar,
    Recording,
    Sighting,
    Undescribable,
)
from gputool.hosting.python.recording import complete, snapshot, span_of
from gputool.hosting.python.session import Session
from gputool.hosting.python.triton.arguments import Arguments
from gputool.hosting.python.triton.comparing import dtype_of
from gputool.hosting.python.views import View
from gputool.hosting.server.kernels import Launch, without_ones

_OPTIONS = ("num_warps", "num_stages")


def _nbytes(view: View) -> int:
    return int(span_of(view).stop - span_of(view).start)


def _as_define(name: str, value: Any) -> Any:
    """As `defines` spells it."""
    value = getattr(value, "value", value)
    if value is None or isinstance(value, bool):
        return f"'{value}'"
    if isinstance(value, int | float):
        return value
    if hasattr(value, "codegen_name"):
        return f"'tl.{value.codegen_name()}'"
    if isinstance(value, str) and value.isprintable() and "'" not in value:
        return f"'{value}'"
    raise Undescribable(f"{name} is a {type(value).__name__}")


class Recorder:
    def __init__(self, owner: Session) -> None:
        self._owner = owner
        self._recordings: dict[object, Recording] = {}

    def recordings(self) -> Iterator[Recording]:
        return (each for each in self._recordings.values() if each.obstacle or each.arguments)

    @contextlib.contextmanager
    def watching(
        self, function: Any, metadata: Any, launch: Launch, arguments: Arguments
    ) -> Iterator[None]:
        file, name = function.fn.__code__.co_filename, function.fn.__name__
        recording = self._recordings.setdefault((file, name), Recording(name, file, name, []))
        recording.architecture = launch.kernel.built.globals.architecture.name
        arrays = []
        if not recording.obstacle and len(recording.sightings) < SIGHTINGS_KEPT:
            try:
                arrays = self._record(recording, function, metadata, launch, arguments)
            except Undescribable as error:
                recording.obstacle = None if recording.sightings else str(error)
        yield
        if arrays:
            scalars = _scalars(function, arguments)
            complete(
                self._owner,
                launch.kernel,
                recording,
                arguments.views,
                arrays,
                scalars,
                function.arg_names,
            )

    def _record(
        self,
        recording: Recording,
        function: Any,
        metadata: Any,
        launch: Launch,
        arguments: Arguments,
    ) -> list[RecordedArray]:
        """The arrays, if this is the first launch."""
        _check_describable(function, arguments)
        scalars = _scalars(function, arguments)
        passed = {view.name for view in arguments.views} | {scalar.name for scalar in scalars}
        constants = {
            name: _as_define(name, value)
            for name, value in zip(function.arg_names, arguments.given, strict=True)
            if name not in passed
        } | {option: getattr(metadata, option) for option in _OPTIONS}
        integers = {scalar.name: scalar.value for scalar in scalars if "int" in scalar.type}
        lengths = {view.name: _nbytes(view) // view.itemsize for view in arguments.views}
        sighting = Sighting(without_ones(launch.grid), (), 0, integers, lengths)
        if recording.sightings:
            is_alike = constants == recording.constants and sighting not in recording.sightings
            recording.sightings += [sighting] * is_alike
            return []
        if sum(map(_nbytes, arguments.views)) > MAX_BYTES:
            raise Undescribable(f"its tensors have over {MAX_BYTES >> 20} MiB")
        recording.sightings, recording.constants = [sighting], constants
        entry = launch.kernel.built.globals.module.functions[launch.kernel.name]
        recording.may_take_indices = loads_decide_addresses(entry.text or "")
        return [snapshot(view, dtype_of(view)) for view in arguments.views]


def _check_describable(function: Any, arguments: Arguments) -> None:
    if "<locals>" in function.fn.__qualname__:
        raise Undescribable("it is defined inside a function")
    if arguments.indirect:
        raise Undescribable("it is given addresses as integers")
    if any(isinstance(value, tuple) or hasattr(value, "block_shape") for value in arguments.given):
        raise Undescribable("it takes a tuple or a tensor descriptor")


def _scalars(function: Any, arguments: Arguments) -> list[RecordedScalar]:
    """Also the integers that Triton has specialised on, as they were 1."""
    types = {parameter.name: parameter.type for parameter in arguments.parameters}
    return [
        RecordedScalar(declared.name, NUMPY_TYPES[types.get(declared.name, "i32")], value)
        for declared, value in zip(function.params, arguments.given, strict=True)
        if isinstance(value, int | float) and not declared.is_constexpr
    ]


@functools.cache
def recorder_of(owner: Session) -> Recorder:
    owner.recorders.append(recorder := Recorder(owner))
    return recorder
