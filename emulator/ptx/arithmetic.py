"""Finds the formula of an opcode that only reads and writes registers."""

import functools

from gputool.emulator.ptx import comparisons, conversions, floats, integers
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.opcodes import Opcode

_COMPOSERS = {**integers.COMPOSERS, **comparisons.COMPOSERS, "cvt": conversions.compose}


@functools.lru_cache(4096)
def formula_of(text: str, has_two_results: bool = False) -> Formula:
    opcode = Opcode(text)
    if opcode.mnemonic in floats.MNEMONICS and {*opcode.types} & {
        *floats.FLOATS,
        floats.PAIR_OF_FLOATS,
    }:
        formula = floats.compose(opcode)
    elif opcode.mnemonic == "setp":
        formula = comparisons.set_predicates(opcode, has_two_results)
    elif opcode.mnemonic in _COMPOSERS:
        formula = _COMPOSERS[opcode.mnemonic](opcode)
    else:
        raise opcode.unknown()
    opcode.finish()
    return formula
