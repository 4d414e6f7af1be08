"""A PTX module with its variables: what a card's driver would load."""

import weakref
from collections.abc import Callable, Collection, Sequence

import numpy as np

from gputool.emulator.architectures import Architecture
from gputool.emulator.engine.abi import Role
from gputool.emulator.engine.native import Native
from gputool.emulator.errors import BadSource
from gputool.emulator.kernel import Kernel
from gputool.emulator.limits import check_kernel, check_module
from gputool.emulator.memory import AddressSpace, Allocation, Bytes
from gputool.emulator.ptx import syntax
from gputool.emulator.ptx.addresses import Globals, Linkage, promised_alignment
from gputool.emulator.ptx.externals import readable
from gputool.emulator.ptx.lowering import Site


def _unmap_all(memory: AddressSpace, addresses: dict[str, int]) -> None:
    for address in addresses.values():
        memory.unmap(address)


class Module:
    """Its variables keep their values from launch to launch. Only those in use take memory."""

    def __init__(
        self,
        native: Native,
        architecture: Architecture,
        memory: AddressSpace,
        ptx: str,
        is_optimised: bool,
        is_users: Callable[[str], bool],
        extra_variables: Collection[str],
        linkage: Linkage,
    ) -> None:
        self._native, self._memory = native, memory
        self._is_optimised, self._is_users = is_optimised, is_users
        self.parsed = syntax.parse(ptx)
        self._declared = [
            variable
            for name, variable in self.parsed.variables.items()
            if name not in extra_variables
        ]
        check_module(self.parsed.capability, self._declared, architecture)
        self._globals = Globals(self.parsed, architecture, memory.reserve, linkage)
        # The address of each variable that has its memory, by its symbol.
        self._mapped: dict[str, int] = {}
        # Its kernels hold the globals, and may outlive it.
        weakref.finalize(self._globals, _unmap_all, memory, self._mapped).atexit = False

    def kernel(self, symbol: str, sites: Sequence[Site] = ()) -> Kernel:
        """Given the `sites` of another build of it, the two can run the blocks of one launch."""
        entry = self.parsed.functions.get(symbol)
        if entry is None or entry.text is None or not entry.is_entry:
            raise BadSource(f"{readable(symbol)} is not a __global__ function with a body")
        kernel = Kernel(
            self._native, self._globals, entry, self._is_users, self._is_optimised, sites
        )
        check_kernel(kernel)
        self._map_new_variables()
        return kernel

    def address_of(self, symbol: str) -> int:
        address = self._globals.address(self.parsed.variables[symbol])
        self._map_new_variables()
        return address

    def variable(self, symbol: str) -> Allocation:
        return self._memory.find(self.address_of(symbol), 0)[0]

    def changed(self) -> list[str]:
        """The symbols of the variables that no longer have their first values."""
        return [
            variable.name
            for variable in self._globals.variables
            if not np.array_equal(self._data_of(variable), self._first_value(variable))
        ]

    def reset(self) -> None:
        """As after a fault on a card, where the module has to be loaded again."""
        for variable in self._globals.variables:
            self._map(variable)

    def _data_of(self, variable: syntax.Variable) -> Bytes:
        return self._memory.find(self._mapped[variable.name], 0)[0].data

    def _first_value(self, variable: syntax.Variable) -> Bytes:
        data, start = np.zeros(variable.nbytes, np.uint8), self._globals.initial[variable.name]
        data[: len(start)] = np.frombuffer(start, np.uint8)
        return data

    def _map_new_variables(self) -> None:
        for variable in self._globals.variables[len(self._mapped) :]:
            self._map(variable)

    def _map(self, variable: syntax.Variable) -> None:
        role = Role.READ_ONLY if variable.space == "const" else Role.SCRATCH
        name, data = readable(variable.name), self._first_value(variable)
        address = self._mapped[variable.name] = self._globals.address(variable)
        neighbours = (
            other.nbytes
            for other in self._declared
            if other.space == variable.space and other.name != variable.name
        )
        alignment = promised_alignment(variable.alignment, neighbours)
        allocation = Allocation(name, data, variable.element_bytes, role, alignment=alignment)
        self._memory.map(address, allocation)
