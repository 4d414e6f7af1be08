"""Starts a trial runner on each of the devices that share a sweep."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gputool.devices.worker.concurrency import side_by_side
from gputool.fleet.handles import DeviceHandle
from gputool.messages.errors import DeviceError
from gputool.probes.plan.cases import Settings
from gputool.spec.problem import Problem
from gputool.tuning.trials import TrialRunner


@dataclass(frozen=True)
class PlacedRunner:
    label: str
    runner: TrialRunner
    width: int
    # Held while measuring, and shared by the runners on one piece of hardware.
    hardware: threading.Lock


@contextlib.contextmanager
def runners_on(
    handles: Sequence[DeviceHandle],
    problem: Problem,
    settings: Settings,
    waiting: Callable[[], object],
    notes: list[str],
    kind: type[TrialRunner] = TrialRunner,
) -> Iterator[list[PlacedRunner]]:
    locks = {handle.hardware: threading.Lock() for handle in handles}
    with contextlib.ExitStack() as stack:
        # In a fixed order, so that two commands cannot each hold what the other waits for.
        for _, handle in sorted({handle.hardware: handle for handle in handles}.items()):
            stack.enter_context(handle.reserve(waiting))

        def start(handle: DeviceHandle) -> PlacedRunner | None:
            try:
                runner = stack.enter_context(handle.host(kind, problem, settings))
                return PlacedRunner(handle.label, runner, runner.width(), locks[handle.hardware])
            except DeviceError as error:
                notes.append(f"{handle.label} was lost: {str(error).rstrip('.')}.")
                return None

        if not (runners := list(filter(None, side_by_side(start, handles)))):
            raise DeviceError(" ".join(notes[-len(handles) :]))
        yield runners
