"""The instructions of a kernel as they are written, and the registers that they name."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from gputool.emulator.engine.abi import Action, Flow, Layout, Special
from gputool.emulator.errors import TooLarge

MAX_INSTRUCTIONS = 2**20


@dataclass(eq=False, slots=True)
class Register:
    is_wide: bool
    # Set at once for a special register and for a word of local memory.
    index: int = -1
    # For a constant: its bits, or those of each lane.
    value: int | tuple[int, ...] | None = None
    first_use: int = -1
    last_use: int = -1
    is_read: bool = False
    # The stretch of code without labels in which it is first written, until another uses it.
    home: int = -1


@dataclass(eq=False, slots=True)
class Label:
    # The index of the instruction that follows it.
    index: int = -1


@dataclass(slots=True)
class Instruction:
    # The name of one of the engine's handlers, or the C of a composed one.
    handler: str
    slots: Sequence[Register]
    line: int
    guard: Register | None
    flags: int
    flow: Flow
    target: Label | None
    combine: str
    # The other members of the engine's Instruction.
    details: dict[str, int | tuple[int, ...]]
    # What it does to memory, if it reaches any.
    action: Action | None = None
    # The local variable that it reads, if that is known.
    variable: str = ""


@dataclass
class Code:
    instructions: list[Instruction] = field(default_factory=list)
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

    def is_word_read(self, offset: int) -> bool:
        word = self._fixed.get(Special.FRAME + offset // 4)
        return word is not None and word.is_read

    def add(self, instruction: Instruction, written: Sequence[Register]) -> None:
        if (at := len(self.instructions)) == MAX_INSTRUCTIONS:
            raise TooLarge(
                f"a kernel of over {MAX_INSTRUCTIONS:,} instructions, with its calls inlined"
            )
        self.instructions.append(instruction)
        for register in (
            (*instruction.slots, instruction.guard) if instruction.guard else instruction.slots
        ):
            if register.first_use < 0:
                register.first_use = at
                is_defined = (
                    instruction.guard is None
                    and register in written
                    and instruction.slots.count(register) == 1
                )
                register.home = at if is_defined else -1
            register.is_read |= register not in written
            register.last_use = at

    def is_at_label(self) -> bool:
        return bool(self._labels) and self._labels[-1].index == len(self.instructions)

    def place(self, label: Label) -> None:
        """A jump to the very next instruction is dropped."""
        last = self.instructions[-1] if self.instructions else None
        if last and last.target is label and not last.guard:
            self.instructions.pop()
            for earlier in itertools.takewhile(
                lambda label: label.index > len(self.instructions), reversed(self._labels)
            ):
                earlier.index = len(self.instructions)
        label.index = len(self.instructions)
        self._labels.append(label)

    def allocate(self, frame_bytes: int) -> tuple[list[Register], int, int]:
        """Numbers the registers. Returns the constants, the slots up to their end, and all slots.

        Those that live within one stretch of code share slots, which keeps a warp in the cache.
        """
        entered = [False] * (len(self.instructions) + 1)
        for instruction in self.instructions:
            if instruction.target:
                entered[instruction.target.index] = True
        stretch = list(itertools.accumulate(entered))
        constants = [constant for constant in self._constants.values() if constant.first_use >= 0]
        end: int = Special.FRAME + frame_bytes // 4
        for register in constants:
            register.index, end = end, end + 1 + register.is_wide
        constants_end, idle = end, {False: list[int](), True: list[int]()}
        for at, instruction in enumerate(self.instructions):
            ending = []
            for slot in (
                (*instruction.slots, instruction.guard) if instruction.guard else instruction.slots
            ):
                if slot.index < 0:
                    if slot.home >= 0 and stretch[slot.home] != stretch[slot.last_use]:
                        slot.home = -1
                    if slot.home >= 0 and idle[slot.is_wide]:
                        slot.index = idle[slot.is_wide].pop()
                    else:
                        slot.index, end = end, end + 1 + slot.is_wide
                if slot.last_use == at and slot.home >= 0 and slot.index >= constants_end:
                    ending.append(slot)
                    slot.home = -1
            for slot in ending:
                idle[slot.is_wide].append(slot.index)
        return constants, constants_end, end


def slot_of(register: Register) -> int:
    return register.index | (Layout.WIDE if register.is_wide else 0)
