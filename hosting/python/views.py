"""Names a launch's tensors in its findings, and finds an access outside all their views."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gputool.emulator.findings import VERBS
from gputool.hosting.python.session import Session
from gputool.hosting.report import Severity
from gputool.hosting.server.heap import Buffer
from gputool.hosting.server.kernels import Launch
from gputool.hosting.server.reporter import Account


class View(NamedTuple):
    name: str
    tensor: Any
    buffer: Buffer
    address: int

    @property
    def itemsize(self) -> int:
        return int(self.tensor.element_size())

    @property
    def layout(self) -> tuple[Sequence[int], Sequence[int]]:
        """Its shape, and its strides in bytes."""
        return self.tensor.shape, [stride * self.itemsize for stride in self.tensor.stride()]

    @property
    def is_whole(self) -> bool:
        tensor = self.tensor
        if tensor.numel() * tensor.element_size() != self.buffer.nbytes:
            return False
        return bool(tensor.is_contiguous()) or _is_dense(tensor.shape, tensor.stride())

    def __str__(self) -> str:
        tensor = self.tensor
        dtype = str(tensor.dtype).removeprefix("torch.")
        text = f"{self.name} is a {dtype} tensor of shape {tuple(tensor.shape)}"
        if not tensor.is_contiguous():
            text += f" and strides {tensor.stride()}"
        if not self.is_whole:
            text += f", which starts at element {tensor.storage_offset():,} of its storage"
        return text


class ArrayView(NamedTuple):
    """One of CuPy's or Numba's."""

    name: str
    array: NDArray[Any]
    buffer: Buffer
    address: int

    @property
    def itemsize(self) -> int:
        return self.array.itemsize

    @property
    def layout(self) -> tuple[Sequence[int], Sequence[int]]:
        return self.array.shape, self.array.strides

    @property
    def is_whole(self) -> bool:
        return self.array.nbytes == self.buffer.nbytes and self.array.flags.forc

    def __str__(self) -> str:
        array, start = self.array, (self.address - self.buffer.address) // self.itemsize
        text = f"{self.name} is an array of {array.dtype} with shape {array.shape}"
        if not array.flags.c_contiguous:
            text += f" and strides of {array.strides} bytes"
        return (
            text if self.is_whole else f"{text}, which starts at element {start:,} of its storage"
        )


AnyView = View | ArrayView


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    expected = 1
    for stride, extent in sorted(zip(strides, shape, strict=True)):
        if extent > 1 and stride != expected:
            return False
        expected *= extent
    return True


@contextlib.contextmanager
def watching(
    owner: Session, launch: Launch, views: Sequence[AnyView], indirect: Sequence[Buffer]
) -> Iterator[None]:
    """A storage that the kernel also reaches by an `indirect` way has only its own bounds."""
    space, partial = owner.process.heap.space, list[Buffer]()
    by_storage: dict[Buffer, list[AnyView]] = {}
    for view in views:
        by_storage.setdefault(view.buffer, []).append(view)
    for buffer, own in by_storage.items():
        whole = next((view for view in own if view.is_whole), None)
        space.rename(buffer.index, whole.name if whole else f"{own[0].name}.storage")
        assert buffer.allocation
        buffer.views, buffer.allocation.itemsize = own, (whole or own[0]).itemsize
        if not whole and buffer not in indirect:
            partial.append(buffer)
    try:
        yield
        for buffer in partial:
            _check_views(owner, launch, by_storage[buffer])
    finally:
        for buffer in by_storage:
            buffer.views = ()


def _check_views(owner: Session, launch: Launch, views: Sequence[AnyView]) -> None:
    buffer, process = views[0].buffer, owner.process
    if not (allocation := buffer.allocation) or not allocation.has_records:
        return
    covered, bits = np.zeros(buffer.nbytes, bool), allocation.granule_bits
    for view in views:
        (shape, strides), first = view.layout, covered[view.address - buffer.address :]
        as_strided(first, (*shape, view.itemsize), (*strides, 1)).fill(True)
    granules = covered[: covered.size >> bits << bits].view(f"u{1 << bits}")
    stray = allocation.first_access(process.timeline.order.first_page, granules == 0)
    if not stray:
        return
    granule, action, line = stray
    site = launch.kernel.built.sites[line]
    if owner.reporter.is_new("view", site.line):
        element = (granule << bits) // allocation.itemsize
        names = " and ".join(view.name for view in views)
        message = (
            f"out of bounds at {site}: it {VERBS[action]} element {element:,} of a storage, and "
            f"that is outside the view {names}. Check its masks and strides"
        )
        account = Account("out_of_bounds", message, site.lines, launch.kernel.name)
        account = launch.in_account(account, owner.reporter.stacks)
        owner.reporter.report(Severity.FAULT, process.heap.with_history(account, buffer))
