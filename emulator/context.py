"""One emulated card, as a driver shows it: memory, modules and launches."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE, Architecture
from gputool.emulator.engine.abi import Layout
from gputool.emulator.engine.native import Native
from gputool.emulator.errors import Unsupported
from gputool.emulator.kernel import Kernel
from gputool.emulator.launching import Launcher, LaunchOrder
from gputool.emulator.limits import check_arguments, check_cluster, check_launch
from gputool.emulator.memory import AddressSpace, Allocation, Bytes
from gputool.emulator.module import Module
from gputool.emulator.ptx.addresses import Linkage
from gputool.emulator.report import Report
from gputool.emulator.stamps import Stamps

# With less in its arrays, a launch runs on one thread, and so the same way every time.
PARALLEL_BYTES = 2**18


class Context:
    """An address stays valid from launch to launch, until it is freed.

    Each call is done when it returns. One that is given a wrong address raises BadAddress.
    """

    def __init__(
        self,
        native: Native,
        architecture: Architecture = DEFAULT_ARCHITECTURE,
        cores: int = 1,
        first_window: int = Layout.FIRST_GLOBAL_WINDOW,
    ) -> None:
        if not architecture.is_emulated:
            raise Unsupported(architecture.name)
        self.architecture, self.memory = architecture, AddressSpace(first_window)
        self.native, self.cores, self.stamps = native, cores, Stamps(self.memory)
        # Kept, as making these would take a small launch longer than running it.
        self._threads = ThreadPoolExecutor(cores)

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
        linkage: Linkage | None = None,
    ) -> Module:
        """Findings name the innermost line that is in a file which `is_users`.

        The `extra_variables` do not count towards a card's limits.
        """
        return Module(
            self.native,
            self.architecture,
            self.memory,
            ptx,
            is_optimised,
            is_users,
            extra_variables,
            linkage or Linkage(),
        )

    def launch(self, order: LaunchOrder, report: Report, deadline: float = math.inf) -> None:
        """Adds what it shows to the report. `deadline` is a time of the monotonic clock.

        Raises BadLaunch where a card would refuse it.
        """
        check_launch(order.kernel, order.grid, order.block, order.shared_bytes)
        check_cluster(order.kernel, order.grid, order.cluster)
        check_arguments(order.kernel, order.arguments)
        launcher = self.launcher(order.kernel)
        launcher.follow(order)
        arguments = order.kernel.packed(order.arguments)
        launcher.start(arguments, self.stamps.first_page_for(launcher.pages_needed))
        try:
            launcher.run(self._useful_threads(order), deadline)
        finally:
            self.stamps.next_page += launcher.pages_used
        launcher.add_to(report)

    def launcher(self, kernel: Kernel) -> Launcher:
        """For a client that launches a kernel many times, and takes the stamps itself."""
        return Launcher(kernel, self.memory, self.stamps, self._threads)

    def _useful_threads(self, order: LaunchOrder) -> int:
        passed = set(filter(None, map(self.memory.holder_of, _addresses_in(order.arguments))))
        nbytes = sum(allocation.data.size for allocation in passed)
        nbytes += sum(variable.nbytes for variable in order.kernel.globals.variables)
        return self.cores if nbytes >= PARALLEL_BYTES else 1


def _addresses_in(arguments: Sequence[int | bytes]) -> Iterator[int]:
    """Also each word of a struct, which may be one."""
    for argument in arguments:
        if isinstance(argument, int):
            yield argument
        else:
            yield from np.frombuffer(argument, np.uint64, len(argument) // 8).tolist()
