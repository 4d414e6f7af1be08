"""Gives each variable its place. engine.h says how an address is made up."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gputool.emulator.architectures import Architecture, rounded_up
from gputool.emulator.engine.abi import Layout
from gputool.emulator.errors import BadSource, Unsupported
from gputool.emulator.ptx.literals import literal_bits
from gputool.emulator.ptx.syntax import NAME, Module, Variable

SHARED_BASE = Layout.SHARED_WINDOW << Layout.WINDOW_BITS
LOCAL_BASE = Layout.LOCAL_WINDOW << Layout.WINDOW_BITS
# No access can reach this window.
FUNCTION_BASE = 3 << Layout.WINDOW_BITS
MIDDLE = 1 << Layout.VARIABLE_BITS - 1
# A shared address has 32 bits.
MAX_SHARED_VARIABLES = 2 ** (32 - Layout.VARIABLE_BITS) - 2
MAX_GLOBAL_BYTES = 2**31
WIDEST_ACCESS = 16
# Flat addresses. The dynamic memory comes first, after what the driver keeps. Static variables lie
# apart, so that a stray index leaves its own: tiles below the end of what a descriptor can name,
# and smaller ones above it.
FIRST_FLAT_ADDRESS, FLAT_STEP, DESCRIBED_END = 1024, 1024, 2**18
SMALLEST_TILE = 256
TENSOR_MEMORY, TENSOR_MEMORY_BYTES = "tensor memory", 128 * 512 * 4


class Extent(NamedTuple):
    """A shared variable."""

    name: str
    start: int
    # None for the dynamic shared memory.
    nbytes: int | None
    alignment: int
    address: int


def variable_address(index: int) -> int:
    return (index + 1 << Layout.VARIABLE_BITS) + MIDDLE


def split(address: int) -> tuple[int, int, int]:
    """The window and, in a shared or local one, which variable and the offset from its start."""
    window, within = divmod(address, 1 << Layout.WINDOW_BITS)
    index, offset = divmod(within, 1 << Layout.VARIABLE_BITS)
    return window, index - 1, offset - MIDDLE


@dataclass(frozen=True)
class Linkage:
    """What several builds of one source have in common."""

    # Of the variables that already have their memory, by their symbols.
    addresses: dict[str, int] = field(default_factory=dict)
    # Those whose address is taken, in the order of their addresses.
    functions: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Globals:
    """A module's `.global` and `.const` variables, which all its kernels share."""

    module: Module
    architecture: Architecture
    # Gives an address that nothing else has.
    reserve: Callable[[], int]
    linkage: Linkage
    variables: list[Variable] = field(default_factory=list)
    # The leading bytes of each. The rest are zero.
    initial: dict[str, bytes] = field(default_factory=dict)
    _addresses: dict[str, int] = field(default_factory=dict)

    @property
    def functions(self) -> list[str]:
        return self.linkage.functions

    def address(self, variable: Variable) -> int:
        if variable.name in self.linkage.addresses:
            return self.linkage.addresses[variable.name]
        if variable.name not in self._addresses:
            if variable.is_extern:
                raise Unsupported(f"the variable `{variable.name}`, which another file defines")
            if variable.nbytes > MAX_GLOBAL_BYTES:
                raise Unsupported(f"`{variable.name}`, a variable of over 2 GiB")
            self._addresses[variable.name], index = self.reserve(), len(self.variables)
            self.variables.append(variable)
            data = self.initial[variable.name] = self._initial_bytes(variable)
            length = max(variable.length or 0, -(-len(data) // variable.element_bytes))
            self.variables[index] = variable._replace(length=length)
        return self._addresses[variable.name]

    def function_address(self, name: str) -> int:
        if name not in self.functions:
            self.functions.append(name)
        return FUNCTION_BASE + 16 * (self.functions.index(name) + 1)

    def _initial_bytes(self, variable: Variable) -> bytes:
        size = variable.element_bytes // variable.lanes
        items = filter(None, map(str.strip, re.split(r"[{},]", variable.initial)))
        values = (self._value(item, variable.type) % 256**size for item in items)
        return b"".join(value.to_bytes(size, "little") for value in values)

    def _value(self, item: str, kind: str) -> int:
        if found := re.fullmatch(r"(0x[fF]{2}(?:00)*)\((.*)\)", item):
            return self._value(found[2], "u64") >> 4 * (len(found[1]) - 4)
        if not (found := re.fullmatch(rf"(?:generic\()?({NAME})\)?\s*([-+].*)?", item)):
            return literal_bits(item, kind)
        if found[1] in self.module.functions:
            return self.function_address(found[1])
        if (variable := self.module.variables.get(found[1])) is None:
            raise BadSource(f"`{found[1]}` is not declared")
        return self.address(variable) + literal_bits(found[2] or "0", "u64")


@dataclass
class SharedMemory:
    """One kernel's. All its `extern` arrays are the same memory, which comes last."""

    is_flat: bool
    dynamic_address: int
    variables: list[Extent] = field(default_factory=list)
    static_bytes: int = 0
    # The flat address of the lowest static tile.
    tiles_start: int = DESCRIBED_END
    _addresses: dict[object, int] = field(default_factory=dict)

    def address(self, variable: Variable, owner: object) -> int:
        is_dynamic = variable.is_extern or variable.length is None
        if (key := None if is_dynamic else (owner, variable.name)) not in self._addresses:
            if len(self.variables) == MAX_SHARED_VARIABLES:
                raise Unsupported(f"over {MAX_SHARED_VARIABLES} shared variables")
            nbytes = None if is_dynamic else variable.nbytes
            self._addresses[key] = self._new_address(nbytes)
            self._add(variable.name, nbytes, variable.alignment, self._addresses[key])
            if not is_dynamic:
                self.static_bytes = (
                    rounded_up(self.static_bytes, variable.alignment) + variable.nbytes
                )
        return self._addresses[key]

    def _new_address(self, nbytes: int | None) -> int:
        if not self.is_flat:
            return variable_address(len(self.variables))
        if nbytes is None:
            return self.dynamic_address
        if nbytes < SMALLEST_TILE:
            address = DESCRIBED_END + FLAT_STEP * (1 + len(self.variables))
            if address + FLAT_STEP >= Layout.TENSOR_MEMORY_ADDRESS:
                raise Unsupported(f"over {len(self.variables)} shared variables")
            return address
        self.tiles_start = max(self.tiles_start - rounded_up(nbytes + 1, FLAT_STEP), 0)
        return self.tiles_start

    def _add(self, name: str, nbytes: int | None, alignment: int, address: int) -> None:
        start = sum(rounded_up(variable.nbytes or 0, 16) for variable in self.variables)
        self.variables.append(Extent(name, start, nbytes, alignment, address))

    def add_tensor_memory(self) -> None:
        if all(variable.name != TENSOR_MEMORY for variable in self.variables):
            self._add(TENSOR_MEMORY, TENSOR_MEMORY_BYTES, 16, Layout.TENSOR_MEMORY_ADDRESS)

    def dynamic_address_on_a_card(self) -> int:
        """As far as its alignment goes: it follows the static variables there."""
        dynamic = [variable for variable in self.variables if variable.nbytes is None]
        if not (self.is_flat and dynamic):
            return self.dynamic_address
        offset = rounded_up(self.static_bytes, max(dynamic[0].alignment, WIDEST_ACCESS))
        return FIRST_FLAT_ADDRESS + offset % FLAT_STEP

    def locate(self, address: int, dynamic_bytes: int) -> tuple[Extent, int] | None:
        """The variable that an address is in or has strayed from, and the offset from its start."""
        if not self.is_flat:
            _, index, offset = split(address)
            return (self.variables[index], offset) if 0 <= index < len(self.variables) else None
        within = address % 2**Layout.RANK_BIT

        def distance(variable: Extent) -> int:
            nbytes = dynamic_bytes if variable.nbytes is None else variable.nbytes
            return max(variable.address - within, within - variable.address - nbytes + 1, 0)

        nearest = min(self.variables, key=distance, default=None)
        return nearest and (nearest, within - nearest.address)


def extents_end(variables: Sequence[Extent]) -> int:
    return max(
        (rounded_up(variable.start + (variable.nbytes or 0), 16) for variable in variables),
        default=0,
    )


def promised_alignment(declared: int, neighbours_bytes: Iterable[int]) -> int:
    """Of a variable, wherever a compiler puts it among others. 0 if enough for any access."""
    alignment = max(declared, math.gcd(WIDEST_ACCESS, *neighbours_bytes))
    return alignment if alignment < WIDEST_ACCESS else 0
