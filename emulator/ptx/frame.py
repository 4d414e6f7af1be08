"""Lays out a thread's local memory and parameters, as a stack."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gputool.emulator.architectures import rounded_up
from gputool.emulator.engine.abi import Layout
from gputool.emulator.errors import TooLarge, Unsupported
from gputool.emulator.ptx.addresses import LOCAL_BASE, split, variable_address

WORD_BYTES = 4
# A card's limit for one thread.
MAX_LOCAL_BYTES = 2**19
MAX_LOCAL_VARIABLES = 2 ** (Layout.WINDOW_BITS - Layout.VARIABLE_BITS) - 2


class LocalVariable(NamedTuple):
    # Empty where the compiler has merged several.
    name: str
    start: int
    nbytes: int
    # So many of its bytes lie in each word of the frame, and are written or unwritten together.
    granule: int

    @property
    def words(self) -> int:
        return -(-self.nbytes // self.granule)


class Place(NamedTuple):
    """Where a value starts in the frame."""

    offset: int
    variable: LocalVariable


@dataclass
class Frame:
    variables: list[LocalVariable] = field(default_factory=list)
    top: int = 0
    nbytes: int = 0
    newest: LocalVariable | None = None
    _indices: dict[LocalVariable, int] = field(default_factory=dict)

    def push(self, nbytes: int, alignment: int, name: str = "", granule: int = WORD_BYTES) -> int:
        """Returns the variable's address."""
        start = rounded_up(self.top, max(min(alignment, 16), WORD_BYTES))
        variable = self.newest = LocalVariable(name, start, nbytes, granule)
        self.top = start + WORD_BYTES * variable.words
        self.nbytes = max(self.nbytes, self.top)
        if self.nbytes > MAX_LOCAL_BYTES * (WORD_BYTES // granule) or nbytes > MAX_LOCAL_BYTES:
            raise Unsupported("over 512 KiB of local memory for each thread")
        if variable not in self._indices:
            if len(self.variables) == MAX_LOCAL_VARIABLES:
                raise TooLarge(f"over {MAX_LOCAL_VARIABLES:,} local variables")
            self._indices[variable] = len(self.variables)
            self.variables.append(variable)
        return LOCAL_BASE + variable_address(self._indices[variable])

    def place_of(self, address: int, nbytes: int) -> Place | None:
        """None unless these bytes lie inside one variable."""
        window, index, offset = split(address)
        if window != Layout.LOCAL_WINDOW or not 0 <= index < len(self.variables):
            return None
        variable = self.variables[index]
        if not 0 <= offset <= variable.nbytes - nbytes:
            return None
        word, within = divmod(offset, variable.granule)
        return Place(variable.start + WORD_BYTES * word + within, variable)

    def places_of(self, address: int, size: int, count: int) -> list[Place]:
        """Of each element of an access. Empty unless it is so plain that it needs no check."""
        first = self.place_of(address, size * count)
        if first is None:
            return []
        alignment = size * count if first.variable.name else min(size, WORD_BYTES)
        if address % alignment or size > 4 * first.variable.granule:
            return []
        return list(filter(None, (self.place_of(address + i * size, size) for i in range(count))))
