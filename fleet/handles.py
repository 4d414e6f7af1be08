"""A handle is one device on one machine. A fleet finds those that a command should use."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from gputool.devices.protocol import DeviceInfo
from gputool.devices.reservation import Waiting, exclusive_use, shared_use
from gputool.devices.worker.concurrency import side_by_side
from gputool.fleet.selection import Selector
from gputool.messages.errors import DeviceError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Unchecked:
    """A device that should have been checked, and was lost, could not be opened or fell short."""

    device: str
    reason: str


class DeviceHandle:
    """For a device of this machine. `cluster` has the subclass for others."""

    # Callbacks only work in this process.
    is_local = True

    def __init__(self, device: DeviceInfo) -> None:
        self.device = device
        # What users see, and what is the same for handles that must take turns.
        self.label, self.hardware = device.id, device.hardware

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls `function(device, *arguments)` there, under the device's lock."""
        with exclusive_use(self.device):
            return function(self.device, *arguments)

    def share(self, deadline: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """The same for work that times nothing, and so runs beside others of its kind."""
        with shared_use(self.device, deadline):
            return function(self.device, *arguments)

    def reserve(self, waiting: Waiting) -> AbstractContextManager[None]:
        """Takes the lock for as long as what `host` gave is in use."""
        return exclusive_use(self.device, waiting)

    def host(
        self, factory: Callable[..., AbstractContextManager[Result]], *arguments: Any
    ) -> AbstractContextManager[Result]:
        """Keeps `factory(device, *arguments)` there. Only its methods can be reached."""
        return factory(self.device, *arguments)


class Fleet(AbstractContextManager["Fleet"]):
    """The devices of this machine. `cluster` has the subclass for many."""

    def __init__(self, selector: Selector) -> None:
        self.selector = selector
        # Machines on which no device could be chosen.
        self.unreachable: list[Unchecked] = []

    def __exit__(self, *_: object) -> None:
        """Nothing is open."""

    def handles(self, languages: Collection[str]) -> list[DeviceHandle]:
        return [DeviceHandle(device) for device in self.selector.choose(languages)]

    def before_canaries(
        self, work: Callable[[], Result], shows_health: Callable[[Result], object]
    ) -> Result:
        """Does the work first, as a kernel that is right says more of a CPU than a canary would.

        After any other end the canaries run. If one fails, the work is done again without its CPU.
        """
        self.selector.trusts_cpus = True
        try:
            result = work()
        except DeviceError:
            if not self.selector.has_trusted_a_broken_cpu():
                raise
        else:
            if shows_health(result) or not self.selector.has_trusted_a_broken_cpu():
                return result
        return work()


def taking_turns(
    function: Callable[[DeviceHandle], Result], handles: Sequence[DeviceHandle]
) -> list[Result]:
    """All at once, except that those on the same hardware go one after another."""
    locks = {handle.hardware: threading.Lock() for handle in handles}

    def in_turn(handle: DeviceHandle) -> Result:
        with locks[handle.hardware]:
            return function(handle)

    return side_by_side(in_turn, handles)
