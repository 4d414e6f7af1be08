"""Launches a kernel that a Python library has compiled, on NumPy's bytes."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from gputool.emulator.architectures import in_three
from gputool.emulator.engine.abi import Action
from gputool.hosting.nvcc.image import Image
from gputool.hosting.python import views
from gputool.hosting.python.arrays.storages import STORAGES
from gputool.hosting.python.arrays.streams import Stream
from gputool.hosting.python.session import Session, session
from gputool.hosting.python.views import ArrayView
from gputool.hosting.report import Severity
from gputool.hosting.server import timeline
from gputool.hosting.server.heap import Buffer
from gputool.hosting.server.kernels import CudaKernel, Launch
from gputool.hosting.server.modules import Symbol, Unit
from gputool.hosting.server.reporter import Account

LAUNCH = timeline.Call("a launch", 0)
# An integer below this is not taken for a pointer.
LEAST_POINTER = 2**22


class NamedArray(NamedTuple):
    name: str
    array: NDArray[Any]


class Geometry(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int = 0
    is_cooperative: bool = False


# For each parameter: an array, an integer that may be an address, or the bytes of a value.
Argument = NamedArray | int | bytes
Watcher = Callable[[Launch, Sequence[ArrayView]], contextlib.AbstractContextManager[None]]


class LaunchFailed(RuntimeError):
    """It ended with a fault, which has been reported."""


def symbol_in(image: Image, name: str, unit: Unit | None = None) -> Symbol:
    return Symbol(name, image, session().process.modules.add(image, unit or Unit()))


def loaded(symbol: Symbol) -> CudaKernel:
    """Call it in a turn."""
    process = session().process
    kernel = CudaKernel(symbol, process.modules, process.context)
    process.launches.kernels[id(kernel)] = kernel
    return kernel


def launch(
    kernel: CudaKernel,
    geometry: Geometry,
    arguments: Sequence[Argument],
    stream: Stream,
    watcher: Watcher | None = None,
) -> None:
    """Raises CallFailed where a card would refuse it."""
    owner = session()
    process, grid, block = owner.process, in_three(geometry.grid), in_three(geometry.block)
    with owner.turn(keeps_order=Stream.are_followed):
        process.call = LAUNCH
        kernel.check(grid, block, geometry.shared_bytes, geometry.is_cooperative)
        passed = _Passed(owner)
        packed = kernel.built.packed(list(map(passed.value_of, arguments)))
        order = Launch(LAUNCH, kernel, grid, block, geometry[2], packed, geometry.is_cooperative)
        with (
            views.watching(owner, order, passed.views, passed.indirect),
            watcher(order, passed.views) if watcher else contextlib.nullcontext(),
        ):
            process.launches.run(order, stream.of(owner))
    if failure := process.launches.failure:
        process.launches.failure = None
        raise LaunchFailed(f"the launch of {kernel.name} ended with cudaError{failure}")


def report_argument(kernel: CudaKernel, problem: str, severity: Severity) -> None:
    owner = session()
    with owner.turn(keeps_order=True):
        site = owner.reporter.stacks.site(0)
        if owner.reporter.is_new("argument_type", site, problem):
            message = f"in the launch of {kernel.name} at {site}, {problem}"
            lines = (*site.lines[:1], *filter(None, [site.test]))
            owner.reporter.report(severity, Account("argument_type", message, lines, kernel.name))


class _Passed:
    """The storages of one launch."""

    def __init__(self, owner: Session) -> None:
        self._tensors = owner.tensors
        self.views: list[ArrayView] = []
        # Those that it is given real addresses of, in a table, in a struct or as integers.
        self.indirect: list[Buffer] = []

    def value_of(self, argument: Argument) -> int | bytes:
        if isinstance(argument, NamedArray):
            return self._address_of(*argument)
        if isinstance(argument, int):
            return self._translated(argument % 2**64)
        if len(argument) > 8:
            for word in np.frombuffer(argument, np.uint64, len(argument) // 8).tolist():
                self.indirect += filter(None, [self._tensors.reach_by_real_address(word)])
        return argument

    def _translated(self, word: int) -> int:
        if word < LEAST_POINTER or not (place := self._tensors.place_of(word)):
            return word
        self.indirect.append(place[0])
        return place[1]

    def _address_of(self, name: str, array: NDArray[Any]) -> int:
        if not (place := self._tensors.place_of(STORAGES.pointer_to(array), array.itemsize)):
            return 0
        self.views.append(ArrayView(name, array, *place))
        if array.itemsize == 8 and array.dtype.kind in "iu":
            self.indirect += self._tensors.follow_tables([place[0]])
        return place[1]


def check_reads(
    owner: Session, name: str, stream: timeline.Stream, arrays: Iterable[NDArray[Any]]
) -> None:
    """Against the launches of other streams. An array with gaps is not checked."""
    process, reporter = owner.process, owner.reporter
    process.timeline.look_from(process.timeline.clock_of(stream))
    for array in arrays if process.timeline.has_rivals else ():
        start, end = byte_bounds(array)
        if end - start != array.nbytes or not (place := owner.tensors.place_of(start)):
            continue
        buffer, address = place
        race = process.rivals.watch(buffer, address - buffer.address, array.nbytes, Action.READS)
        if race and reporter.is_new("stream_race", site := reporter.stacks.site(0)):
            opening = Account(
                "", f"{name} reads {process.heap.name_of(buffer)} at {site}", site.lines
            )
            other = (race.other_page, race.other_line, race.other_action)
            reporter.report(
                Severity.FAULT, process.rivals.account("stream_race", opening, stream, *other)
            )
