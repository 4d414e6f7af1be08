"""Records the arrays of a launch that was made from Python, for `--capture`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputool.hosting.capture.recording import RecordedArray, RecordedScalar, Recording
from gputool.hosting.python.session import Session
from gputool.hosting.python.views import AnyView
from gputool.hosting.server.kernels import ProgramKernel
from gputool.hosting.server.transfers import as_allocated


def span_of(view: AnyView) -> slice:
    """The bytes of its storage from its first element to its last, with any gaps."""
    start, pairs = view.address - view.buffer.address, zip(*view.layout, strict=True)
    reach = sum(int((extent - 1) * stride) for extent, stride in pairs)
    return slice(start, start + reach + view.itemsize)


def snapshot(view: AnyView, dtype: np.dtype[Any]) -> RecordedArray:
    assert view.buffer.allocation
    data = view.buffer.allocation.data[span_of(view)].copy()
    origins = as_allocated(data)
    had_values = origins is None or not origins[: data.size // 4 * 4].all()
    return RecordedArray(view.name, dtype.name, data.view(dtype), had_values=had_values)


def _note_accesses(
    view: AnyView, array: RecordedArray, first_page: int, kernel: ProgramKernel
) -> None:
    allocation = view.buffer.allocation
    assert allocation
    read, written = (
        np.repeat(each, 1 << allocation.granule_bits)[span_of(view)]
        for each in allocation.accessed_since(first_page)
    )
    now = allocation.data[span_of(view)].tobytes()
    array.note_accesses(read, written, now, kernel.forgets_reads)


def complete(
    owner: Session,
    kernel: ProgramKernel,
    recording: Recording,
    views: Sequence[AnyView],
    arrays: Sequence[RecordedArray],
    scalars: Sequence[RecordedScalar],
    order: Sequence[str],
) -> None:
    """After the first launch. `arrays` are the snapshots of its views."""
    for view, array in zip(views, arrays, strict=True):
        _note_accesses(view, array, owner.process.timeline.order.first_page, kernel)
    if not any(array.is_changed for array in arrays):
        recording.obstacle = "its first launch wrote to none of its arrays"
    everything: list[RecordedArray | RecordedScalar] = [*arrays, *scalars]
    recording.arguments = sorted(everything, key=lambda each: order.index(each.name))
    recording.passed = [each.name for each in recording.arguments]
