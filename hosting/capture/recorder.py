"""Watches a program's launches, and keeps the first of each kernel with its inputs."""

import functools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gputool.emulator.cuda.device_code import DeviceCode
from gputool.emulator.cuda.intermediate import SYMBOL
from gputool.emulator.ptx.externals import readable
from gputool.hosting.capture.indexing import loads_decide_addresses
from gputool.hosting.capture.parameters import POINTER, Parameter, Type, TypeReader, entry_and_types
from gputool.hosting.capture.recording import (
    RecordedArray,
    RecordedScalar,
    Recording,
    Sighting,
    Undescribable,
)
from gputool.hosting.server.heap import Buffer, Heap
from gputool.hosting.server.kernels import CudaKernel, Launch, without_ones
from gputool.hosting.server.modules import without_file_mark

MAX_BYTES = 2**28
SIGHTINGS_KEPT = 16
CUT_SHORT = "its first launch did not end"
# With these, a kernel's threads depend on each other, or on where they are in their block.
_WORKING_TOGETHER = re.compile(r"addrspace\(3\)|nvvm\.(bar|shfl|vote|match|redux)|\basm sideeffect")


def works_alone(kernel: CudaKernel) -> bool:
    return not _WORKING_TOGETHER.search(kernel.code.reached_from(kernel.symbol.name))


class _Place(NamedTuple):
    """Where an array lies."""

    name: str
    type: Type
    buffer: Buffer
    start: int
    is_symbol: bool = False


class _Arguments:
    """Those of one launch."""

    def __init__(
        self, heap: Heap, reader: TypeReader, launch: Launch, parameters: list[Parameter]
    ) -> None:
        self._heap, self._reader, self._kernel = heap, reader, launch.kernel
        self.places: dict[int, _Place] = {}
        self.scalars: list[RecordedScalar] = []
        self.passed: list[str | int] = []
        for (name, kind, is_pointer), content in zip(parameters, launch.values, strict=True):
            if is_pointer:
                self.passed.append(self._array_at(int.from_bytes(content, "little"), name, kind))
                continue
            if reader.dtype(kind.name).itemsize != len(content):
                raise Undescribable(f"{name} is a struct that is not laid out as C would")
            value = self._value(
                np.frombuffer(content, reader.dtype(kind.name))[0], kind, name, None
            )
            self.scalars.append(RecordedScalar(name, kind.name, value))
            self.passed.append(name)

    def _array_at(self, address: int, name: str, kind: Type, is_symbol: bool = False) -> str | int:
        if not address:
            return 0
        if address not in self.places:
            buffer = self._heap.near(address)
            if not (buffer and buffer.allocation and 0 <= address - buffer.address < buffer.nbytes):
                raise Undescribable(f"{name} points to no allocation")
            if self._reader.holds_pointers(kind.name):
                raise Undescribable(f"{name} has pointers in the device's memory")
            while name in (place.name for place in self.places.values()):
                name += "_"
            self.places[address] = _Place(name, kind, buffer, address - buffer.address, is_symbol)
        return self.places[address].name

    def add_symbol(self, address: int, name: str, kind: Type) -> None:
        self._array_at(address, name, Type(kind.name), is_symbol=True)

    def _value(self, value: Any, kind: Type, name: str, owner: str | None) -> Any:
        if kind.extents:
            return [
                self._value(each, Type(kind.name, kind.extents[1:]), name, owner) for each in value
            ]
        if "CUtensorMap" in kind.name:
            raise Undescribable(f"{name} is a tensor map. Describe it by hand, as a `tensor_map`")
        if kind.name == POINTER:
            return self._array_at(int(value), name, self._reader.target_of(owner or "", name))
        if fields := self._reader.structs.get(kind.name):
            members = ((field, self._reader.member(declared)) for field, declared in fields.items())
            return {
                field: self._value(value[field], member, field, kind.name)
                for field, member in members
            }
        if kind.name.endswith("int64") and self._heap.near(int(value) % 2**64):
            raise Undescribable(f"{name} is a texture object, or a pointer as an integer")
        # The shortest digits that give a float again.
        return int(value) if value.dtype.kind in "iub" else float(str(value))

    def element_bytes(self, place: _Place) -> int:
        return self._reader.dtype(place.type.name).itemsize * math.prod(place.type.extents)

    def length(self, place: _Place) -> int:
        """Up to the next array in its allocation."""
        later = (
            other.start
            for other in self.places.values()
            if other.buffer is place.buffer and other.start > place.start
        )
        return (min(later, default=place.buffer.nbytes) - place.start) // self.element_bytes(place)

    def snapshot(self, place: _Place) -> RecordedArray:
        assert place.buffer.allocation
        allocation, nbytes = place.buffer.allocation, self.length(place) * self.element_bytes(place)
        values = np.frombuffer(
            allocation.data[place.start :][:nbytes].tobytes(), self._reader.dtype(place.type.name)
        )
        had_values = place.buffer.is_hosts or not allocation.origins_of(place.start, nbytes).all()
        return RecordedArray(
            place.name,
            place.type.name,
            values.reshape(-1, *place.type.extents),
            place.is_symbol,
            had_values,
        )

    def note_accesses(self, place: _Place, array: RecordedArray, first_page: int) -> None:
        assert place.buffer.allocation
        allocation, size = place.buffer.allocation, self.element_bytes(place)
        if not allocation.is_watched:
            array.read, array.written = (
                np.ones(len(array.values), bool),
                np.zeros(len(array.values), bool),
            )
            return
        read, written = (
            np.repeat(each, 1 << allocation.granule_bits)
            for each in allocation.accessed_since(first_page)
        )
        lowest = min(other.start for other in self.places.values() if other.buffer is place.buffer)
        if read[:lowest].any() or written[:lowest].any():
            raise Undescribable(f"it reaches memory before {place.name}")
        span = slice(place.start, place.start + len(array.values) * size)
        now = allocation.data[span].tobytes()
        array.note_accesses(read[span], written[span], now, self._kernel.forgets_reads)


class Recorder:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._recordings: dict[CudaKernel, Recording] = {}
        self._readers: dict[CudaKernel, tuple[TypeReader, list[Parameter]]] = {}

    def recordings(self) -> Iterator[Recording]:
        for recording in self._recordings.values():
            is_cut_short = not (recording.obstacle or recording.arguments)
            yield replace(recording, obstacle=CUT_SHORT) if is_cut_short else recording

    def before_launch(self, launch: Launch) -> Callable[[int], None] | None:
        if (
            not isinstance(kernel := launch.kernel, CudaKernel)
            or not kernel.is_described_by_its_types
        ):
            return None
        if not ((image := kernel.symbol.image) and kernel.symbol.is_the_users):
            return None
        if kernel not in self._recordings:
            entry = entry_and_types(kernel.symbol.signature)[0]
            self._recordings[kernel] = Recording(kernel.name, image.source, entry, image.flags)
        recording = self._recordings[kernel]
        if recording.obstacle or len(recording.sightings) == SIGHTINGS_KEPT:
            return None
        try:
            return self._record(kernel, launch, recording)
        except (Undescribable, OSError) as error:
            # A later launch that is stranger than the first is only left out.
            recording.obstacle = None if recording.sightings else str(error)
            return None

    def _record(
        self, kernel: CudaKernel, launch: Launch, recording: Recording
    ) -> Callable[[int], None] | None:
        if kernel not in self._readers:
            reader = TypeReader(kernel.code, recording.source)
            self._readers[kernel] = (
                reader,
                reader.parameters(kernel.symbol.name, kernel.symbol.signature),
            )
        reader, parameters = self._readers[kernel]
        arguments = _Arguments(self._heap, reader, launch, parameters)
        is_first = not recording.sightings
        if is_first:
            _add_symbols(kernel, reader, arguments)
        integers = {
            scalar.name: scalar.value
            for scalar in arguments.scalars
            if "int" in scalar.type and scalar.type not in reader.structs
        }
        lengths = {
            place.name: arguments.length(place)
            for place in arguments.places.values()
            if not place.is_symbol
        }
        sighting = Sighting(
            without_ones(launch.grid),
            without_ones(launch.block),
            launch.shared_bytes,
            integers,
            lengths,
        )
        if not is_first:
            is_new = (
                sighting not in recording.sightings
                and lengths.keys() == recording.sightings[0].lengths.keys()
            )
            recording.sightings += [sighting] * is_new
            return None
        places = list(arguments.places.values())
        if (
            sum(arguments.length(place) * arguments.element_bytes(place) for place in places)
            > MAX_BYTES
        ):
            raise Undescribable(
                f"its arrays have over {MAX_BYTES >> 20} MiB. Launch it on smaller ones first"
            )
        arrays = list(map(arguments.snapshot, places))
        recording.sightings.append(sighting)
        recording.passed, recording.structs, recording.max_block = (
            arguments.passed,
            reader.structs,
            kernel.built.max_block,
        )
        recording.takes_any_block = works_alone(kernel)
        recording.architecture = kernel.built.globals.architecture.name
        recording.cluster = tuple(launch.cluster or kernel.built.cluster)
        if any(array.values.dtype.kind in "iu" for array in arrays):
            function = kernel.optimised.kernel.globals.module.functions[kernel.symbol.name]
            recording.may_take_indices = loads_decide_addresses(function.text or "")
        return functools.partial(_complete, recording, arguments, arrays)


def _complete(
    recording: Recording, arguments: _Arguments, arrays: list[RecordedArray], first_page: int
) -> None:
    try:
        for place, array in zip(arguments.places.values(), arrays, strict=True):
            arguments.note_accesses(place, array, first_page)
    except Undescribable as error:
        recording.obstacle = str(error)
    if not any(array.is_changed for array in arrays):
        recording.obstacle = recording.obstacle or "its first launch wrote to none of its arrays"
    order = {name: place for place, name in reversed(list(enumerate(recording.passed)))}
    everything: list[RecordedArray | RecordedScalar] = [*arrays, *arguments.scalars]
    recording.arguments = sorted(everything, key=lambda argument: order.get(argument.name, -1))


def _add_symbols(kernel: CudaKernel, reader: TypeReader, arguments: _Arguments) -> None:
    """The variables that it uses, as they are now."""
    symbol, reached = kernel.symbol, kernel.code.reached_from(kernel.symbol.name)
    assert symbol.image
    own = DeviceCode(symbol.image.ir) if len(symbol.unit.images) > 1 else kernel.code
    if own.reached_from(symbol.name).count("\ndefine") != reached.count("\ndefine"):
        raise Undescribable("it calls device functions of another file")
    for name in dict.fromkeys(SYMBOL.findall(reached)):
        if (
            name not in symbol.unit.linkage.addresses
            or "__grid_arrivals" in name
            or name.startswith("_ZZ")
        ):
            continue
        if name not in own.variables or name.startswith("_ZN"):
            raise Undescribable(
                f"it uses {readable(name)}, which is in a namespace or in another file"
            )
        plain = readable(without_file_mark(name))
        arguments.add_symbol(
            symbol.unit.linkage.addresses[name], plain, reader.of_ir(own.type_of_variable(name))
        )
