"""A PTX module with its variables: what a card's driver would load."""

from collections.abc import Callable

import numpy as np

from gputool.emulator.engine.abi import Role
from gputool.emulator.engine.native import Native
from gputool.emulator.errors import BadSource
from gputool.emulator.kernel import Kernel
from gputool.emulator.memory import Array
from gputool.emulator.ptx import syntax
from gputool.emulator.ptx.addresses import Globals, split
from gputool.emulator.ptx.externals import readable


class Module:
    def __init__(
        self,
        native: Native,
        ptx: str,
        is_optimised: bool = False,
        is_users: Callable[[str], bool] = lambda file: True,
    ) -> None:
        self._native, self._is_optimised, self._is_users = native, is_optimised, is_users
        self.parsed = syntax.parse(ptx)
        self._globals, self._variables = Globals(self.parsed), list[Array]()

    def kernel(self, symbol: str) -> Kernel:
        entry = self.parsed.functions.get(symbol)
        if entry is None or entry.text is None or not entry.is_entry:
            raise BadSource(f"{readable(symbol)} is not a __global__ function with a body")
        return Kernel(self._native, self._globals, entry, self._is_users, self._is_optimised)

    def variable(self, symbol: str) -> Array:
        index = split(self._globals.address(self.parsed.variables[symbol]))[1]
        return self.variables[index]

    def changed(self) -> list[str]:
        """The symbols of the variables that no longer have their first values."""
        pairs = zip(self._globals.variables, self._variables, strict=False)
        starts = ((one.name, array.data, self._globals.initial[one.name]) for one, array in pairs)
        return [
            name
            for name, data, start in starts
            if data[: len(start)].tobytes() != start or data[len(start) :].any()
        ]

    def reset(self) -> None:
        """As after a fault on a card, where the module has to be loaded again."""
        self._variables.clear()

    @property
    def variables(self) -> list[Array]:
        """Those that its kernels use. They keep their values from launch to launch."""
        for variable in self._globals.variables[len(self._variables) :]:
            data, start = np.zeros(variable.nbytes, np.uint8), self._globals.initial[variable.name]
            data[: len(start)] = np.frombuffer(start, np.uint8)
            role = Role.READ_ONLY if variable.space == "const" else Role.SCRATCH
            self._variables.append(
                Array(readable(variable.name), data, variable.element_bytes, role)
            )
        return self._variables
