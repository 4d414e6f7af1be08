"""One emulated card, as a driver shows it: memory, modules and launches."""

import math
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE, Architecture
from gputool.emulator.engine.native import Native
from gputool.emulator.errors import Unsupported
from gputool.emulator.launching import MAX_PAGES, LaunchOrder, RunningLaunch, pages_needed
from gputool.emulator.limits import check_arguments, check_launch
from gputool.emulator.memory import AddressSpace, Allocation, Bytes
from gputool.emulator.module import Module
from gputool.emulator.report import Report


class Context:
    """An address stays valid from launch to launch, until it is freed.

    Each call is done when it returns. One that is given a wrong address raises BadAddress.
    """

    def __init__(
        self, native: Native, architecture: Architecture = DEFAULT_ARCHITECTURE, cores: int = 1
    ) -> None:
        if not architecture.is_emulated:
            raise Unsupported(architecture.name)
        self.architecture, self.memory = architecture, AddressSpace()
        self._native, self._cores = native, cores
        # Stamps go on counting from launch to launch, so that no record needs clearing between
        # two. Page 0 stands for no access.
        self._next_page = 1
        # Kept, as making these would take a small launch longer than running it.
        self._owners, self._threads = np.empty(0, np.uint32), ThreadPoolExecutor(cores)

    def allocate(self, nbytes: int, name: str = "an allocation") -> int:
        """Its bytes count as unwritten."""
        return self.adopt(Allocation(name, np.zeros(nbytes, np.uint8), starts_unwritten=True))

    def adopt(self, allocation: Allocation, address: int | None = None) -> int:
        """Lets kernels work on the host's own bytes. It may have an earlier one's `address`."""
        address = address or self.memory.reserve()
        self.memory.map(address, allocation)
        return address

    def free(self, address: int) -> None:
        self.memory.unmap(address)

    def copy_to_device(self, address: int, data: NDArray[Any]) -> None:
        data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        allocation, offset = self.memory.find(address, data.size)
        allocation.write(offset, data)

    def copy_to_host(self, address: int, nbytes: int) -> Bytes:
        allocation, offset = self.memory.find(address, nbytes)
        return allocation.data[offset : offset + nbytes].copy()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """What was unwritten stays so."""
        origin, start = self.memory.find(source, nbytes)
        allocation, offset = self.memory.find(target, nbytes)
        data = origin.data[start : start + nbytes]
        allocation.write(offset, data, origin.origins_of(start, nbytes))

    def fill(self, address: int, byte: int, nbytes: int) -> None:
        allocation, offset = self.memory.find(address, nbytes)
        allocation.write(offset, np.broadcast_to(np.uint8(byte), nbytes))

    def load(
        self,
        ptx: str,
        is_optimised: bool = False,
        is_users: Callable[[str], bool] = lambda file: True,
        extra_variables: Collection[str] = (),
    ) -> Module:
        """Findings name the innermost line that is in a file which `is_users`.

        The `extra_variables` do not count towards a card's limits.
        """
        return Module(
            self._native,
            self.architecture,
            self.memory,
            ptx,
            is_optimised,
            is_users,
            extra_variables,
        )

    def launch(self, order: LaunchOrder, report: Report, deadline: float = math.inf) -> None:
        """Adds what it shows to the report. `deadline` is a time of the monotonic clock.

        Raises BadLaunch where a card would refuse it.
        """
        check_launch(order.kernel, order.grid, order.block, order.shared_bytes)
        check_arguments(order.kernel, order.arguments)
        if self._next_page + pages_needed(order) > MAX_PAGES:
            self.memory.forget_accesses()
            self._next_page = 1
        if self._owners.size < pages_needed(order):
            self._owners = np.empty(2 * pages_needed(order), np.uint32)
        launch = RunningLaunch(order, self.memory, self._next_page, self._owners, report)
        try:
            launch.run(self._threads, self._cores, deadline)
        finally:
            self._next_page += launch.pages_used
