"""The rows of a kernel as they are written, and the registers that they name."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from gputool.emulator.engine.abi import Flow, Layout, Special
from gputool.emulator.errors import Unsupported

MAX_ROWS = 2**20


@dataclass(eq=False, slots=True)
class Register:
    is_wide: bool
    # Set at once for a special register and for a word of local memory.
    index: int = -1
    # For a constant: its bits, or those of each lane.
    value: int | tuple[int, ...] | None = None
    first_row: int = -1
    last_row: int = -1
    is_read: bool = False
    # The stretch of code without labels in which it is first written, until another uses it.
    home: int = -1


@dataclass(eq=False, slots=True)
class Label:
    row: int = -1


@dataclass(slots=True)
class Row:
    # The name of one of the engine's handlers, or the C of a composed one.
    handler: str
    slots: Sequence[Register]
    line: int
    guard: Register | None
    flags: int
    flow: Flow
    target: Label | None
    combine: str
    # The other members of the engine's Row.
    details: dict[str, int | tuple[int, ...]]


@dataclass
class Code:
    rows: list[Row] = field(default_factory=list)
    _constants: dict[tuple[int | tuple[int, ...], bool], Register] = field(default_factory=dict)
    _fixed: dict[int, Register] = field(default_factory=dict)
    _labels: list[Label] = field(default_factory=list)

    def constant(self, value: int | tuple[int, ...], is_wide: bool = False) -> Register:
        value = value % 2 ** (64 if is_wide else 32) if isinstance(value, int) else value
        if (value, is_wide) not in self._constants:
            self._constants[value, is_wide] = Register(is_wide, value=value)
        return self._constants[value, is_wide]

    def fixed(self, index: int) -> Register:
        if index not in self._fixed:
            self._fixed[index] = Register(False, index)
        return self._fixed[index]

    def word(self, offset: int) -> Register:
        """The word of local memory that holds this byte."""
        return self.fixed(Special.FRAME + offset // 4)

    def add(self, row: Row, written: Sequence[Register]) -> None:
        if (at := len(self.rows)) == MAX_ROWS:
            raise Unsupported(f"a kernel of over {MAX_ROWS:,} instructions, with its calls inlined")
        self.rows.append(row)
        for register in (*row.slots, row.guard) if row.guard else row.slots:
            if register.first_row < 0:
                register.first_row = at
                is_defined = (
                    row.guard is None and register in written and row.slots.count(register) == 1
                )
                register.home = at if is_defined else -1
            register.is_read |= register not in written
            register.last_row = at

    def place(self, label: Label) -> None:
        """A jump to the very next row is dropped."""
        last = self.rows[-1] if self.rows else None
        if last and last.target is label and not last.guard:
            self.rows.pop()
            for earlier in itertools.takewhile(
                lambda one: one.row > len(self.rows), reversed(self._labels)
            ):
                earlier.row = len(self.rows)
        label.row = len(self.rows)
        self._labels.append(label)

    def allocate(self, frame_bytes: int) -> tuple[list[Register], int, int]:
        """Numbers the registers. Returns the constants, the slots up to their end, and all slots.

        Those that live within one stretch of code share slots, which keeps a warp in the cache.
        """
        entered = [False] * (len(self.rows) + 1)
        for row in self.rows:
            if row.target:
                entered[row.target.row] = True
        stretch = list(itertools.accumulate(entered))
        constants = [one for one in self._constants.values() if one.first_row >= 0]
        end: int = Special.FRAME + frame_bytes // 4
        for register in constants:
            register.index, end = end, end + 1 + register.is_wide
        constants_end, idle = end, {False: list[int](), True: list[int]()}
        for at, row in enumerate(self.rows):
            ending = []
            for one in (*row.slots, row.guard) if row.guard else row.slots:
                if one.index < 0:
                    if one.home >= 0 and stretch[one.home] != stretch[one.last_row]:
                        one.home = -1
                    if one.home >= 0 and idle[one.is_wide]:
                        one.index = idle[one.is_wide].pop()
                    else:
                        one.index, end = end, end + 1 + one.is_wide
                if one.last_row == at and one.home >= 0 and one.index >= constants_end:
                    ending.append(one)
                    one.home = -1
            for one in ending:
                idle[one.is_wide].append(one.index)
        return constants, constants_end, end


def slot_of(register: Register) -> int:
    return register.index | (Layout.WIDE if register.is_wide else 0)
