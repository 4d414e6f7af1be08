"""A kernel in the form in which the engine runs it."""

import ctypes
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gputool.emulator.architectures import WARP_SIZE, rounded_up
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Flag, Layout, Special
from gputool.emulator.engine.native import Native
from gputool.emulator.ptx.addresses import Globals
from gputool.emulator.ptx.code import Code, Instruction, Register, slot_of
from gputool.emulator.ptx.lowering import Site, lower
from gputool.emulator.ptx.syntax import Function
from gputool.emulator.traits import ALL_LANES, traits_of

LONGEST_STRAIGHT = 2**16 - 1


class Parameter(NamedTuple):
    # In a thread's frame.
    start: int
    nbytes: int
    # An unoptimised build reads them all.
    is_read: bool


def _is_read(code: Code, start: int, nbytes: int) -> bool:
    """A struct counts as read, as that may happen through a pointer."""
    return nbytes > 8 or code.is_word_read(start) or code.is_word_read(start + nbytes - 1)


def _straight_lengths(code: Sequence[Instruction]) -> list[int]:
    lengths, length = [], 0
    for instruction in reversed(code):
        length = 0 if instruction.guard or instruction.flow else min(length + 1, LONGEST_STRAIGHT)
        lengths.append(length)
    return lengths[::-1]


class Kernel:
    def __init__(
        self,
        native: Native,
        module_globals: Globals,
        entry: Function,
        is_users: Callable[[str], bool],
        is_optimised: bool,
        sites: Sequence[Site] = (),
    ) -> None:
        self.native, self.globals, self.is_optimised = native, module_globals, is_optimised
        lowering = lower(module_globals, entry, is_users, sites)
        builder = lowering.builder
        self.parameters = [
            Parameter(start, declared.nbytes, _is_read(builder.code, start, declared.nbytes))
            for start, declared in zip(lowering.parameter_starts, entry.parameters, strict=True)
        ]
        # Of a thread's frame, the part that the arguments take.
        ends = (start + nbytes for start, nbytes, _ in self.parameters)
        self.argument_bytes = rounded_up(max(ends, default=0), 4)
        self.parameter_bytes = 0
        for declared in entry.parameters:
            start = rounded_up(self.parameter_bytes, declared.alignment)
            self.parameter_bytes = start + declared.nbytes
        self.sites, self.shared, self.frame = lowering.sites, builder.shared, builder.frame
        self.lines = [site.line for site in self.sites]
        self.max_block = module_globals.architecture.max_block_size
        if bounds := re.search(r"\.(?:max|req)ntid([\d\s,]+)", entry.directives):
            self.max_block = math.prod(map(int, re.findall(r"\d{1,9}", bounds[1])))
        # The shape of its clusters, if it declares one.
        required = re.search(r"\.reqnctapercluster([\d\s,]+)", entry.directives)
        self.cluster = tuple(map(int, re.findall(r"\d{1,9}", required[1]))) if required else ()

        constants, constants_end, self.slots = builder.code.allocate(self.frame.nbytes)
        self._set_first_values(constants, constants_end)
        code = builder.code.instructions
        for instruction in code:
            if instruction.handler == "atomic" and instruction.slots[1].is_read:
                instruction.flags |= Flag.RESULT_IS_USED
        self.traits = traits_of(code, module_globals.module.has_ranks)
        self.variables_read = {pc: each.variable for pc, each in enumerate(code) if each.variable}
        # The lines that do more than jump, which an unoptimised build has for closing braces.
        self.working_lines = {each.line for each in code if each.handler or each.slots}
        self._assemble(code)

    def packed(self, arguments: Sequence[int | bytes]) -> bytes:
        """As they lie in a thread's frame. Each is a device address or the bytes of a value."""
        frame = bytearray(self.argument_bytes)
        for (start, nbytes, _), argument in zip(self.parameters, arguments, strict=True):
            value = argument.to_bytes(8, "little") if isinstance(argument, int) else argument
            frame[start : start + nbytes] = value[:nbytes].ljust(nbytes, b"\0")
        return bytes(frame)

    def _set_first_values(self, constants: Sequence[Register], constants_end: int) -> None:
        self.constants = np.zeros((constants_end, WARP_SIZE), np.uint32)
        for constant in constants:
            slots = self.constants[constant.index : constant.index + 1 + constant.is_wide]
            lanes = slots.reshape(-1).view(np.uint64 if constant.is_wide else np.uint32)
            lanes[:] = constant.value or 0
        # Each slot's poisoned lanes, and their origin.
        self.poison = np.zeros((self.slots, 2), np.uint32)
        first_local = Special.FRAME + self.argument_bytes // 4
        self.poison[first_local : Special.FRAME + self.frame.nbytes // 4, 0] = ALL_LANES
        # An optimiser may read undefined registers.
        if not self.is_optimised:
            self.poison[constants_end:, 0] = ALL_LANES

    def _assemble(self, code: Sequence[Instruction]) -> None:
        handlers = (name for each in code for name in (each.handler, each.combine) if name)
        addresses = {"": 0} | self.native.addresses(handlers)
        slots = [slot_of(register) for instruction in code for register in instruction.slots]
        self._slots = np.array([*slots, 0], np.uint32)
        self.instructions = (abi.Instruction * len(code))()
        next_slot = self._slots.ctypes.data
        lengths = _straight_lengths(code)
        for instruction, packed, length in zip(code, self.instructions, lengths, strict=True):
            packed.straight = length
            packed.run, packed.line = addresses[instruction.handler], instruction.line
            packed.guard = instruction.guard.index if instruction.guard else Layout.ALWAYS
            packed.slot = next_slot
            next_slot += ctypes.sizeof(ctypes.c_uint32) * len(instruction.slots)
            # Most are arithmetic, whose other fields stay zero.
            if instruction.flags or instruction.flow or instruction.details or instruction.combine:
                packed.combine = addresses[instruction.combine]
                packed.flags, packed.flow = instruction.flags, instruction.flow
                packed.offset = instruction.target.index if instruction.target else 0
                for name, value in instruction.details.items():
                    setattr(packed, name, value)
