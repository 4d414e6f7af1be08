"""Local variables. An access at an address that is known already is only a move between slots."""

import functools
from collections.abc import Callable
from typing import cast

from gputool.emulator.ptx import formulas
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.frame import WORD_BYTES, Place
from gputool.emulator.ptx.literals import whole_number
from gputool.emulator.ptx.moves import Operands, assign
from gputool.emulator.ptx.opcodes import BITS, Opcode


@functools.cache
def _extraction(kind: str, shift: int) -> Formula:
    return Formula(
        f"{'s' if kind[0] == 's' else 'b'}{BITS[kind]} d", "b32 a", f"d = a >> {shift};", moves=True
    )


@functools.cache
def _insertion(bits: int, shift: int) -> Formula:
    statement = f"d = (b & ~{2**bits - 1 << shift}u) | (u32)a << {shift};"
    return Formula("b32 d", f"b{bits} a, b32 b", statement, poison="a_poison & b_poison")


def _words(builder: Builder, place: Place, kind: str) -> list[Register]:
    count = max(BITS[kind] // 8 // place.variable.granule, 1)
    return [builder.code.word(place.offset + WORD_BYTES * i) for i in range(count)]


def load_local(builder: Builder, register: Register, place: Place, kind: str) -> None:
    words, first = _words(builder, place, kind), len(builder.code.instructions)
    if len(words) == 1:
        builder.apply(_extraction(kind, place.offset % WORD_BYTES * 8), [register], words)
    else:
        builder.apply(formulas.packing(len(words), 8 * place.variable.granule), [register], words)
        if kind in ("s16", "s32"):
            builder.apply(_extraction(kind, 0), [register], [register])
    builder.code.instructions[first].variable = place.variable.name


def store_local(builder: Builder, register: Register, place: Place, kind: str) -> None:
    words, granule_bits = _words(builder, place, kind), 8 * place.variable.granule
    if len(words) > 1:
        builder.apply(formulas.unpacking(len(words), granule_bits), words, [register])
    elif BITS[kind] == granule_bits:
        builder.apply(formulas.move("b32"), words, [register])
    else:
        insertion = _insertion(BITS[kind], place.offset % WORD_BYTES * 8)
        builder.apply(insertion, words, [register, *words])


def forget_newest(builder: Builder) -> None:
    """A function's variables start each call unwritten."""
    variable, code = builder.frame.newest, builder.code
    assert variable
    first = code.word(variable.start)
    last = code.instructions[-1] if code.instructions else None
    if last and last.handler == "forget" and not code.is_at_label():
        end = last.slots[0].index + cast(int, last.details["offset"])
        if 0 <= first.index - end < WORD_BYTES:
            last.details["offset"] = first.index + variable.words - last.slots[0].index
            return
    builder.emit("forget", [first], offset=variable.words)


def _declare(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    """The instruction that cuda/variables.py writes for each variable of the source."""
    target, name, size, granule = operands
    nbytes = builder.value(size, "u64")
    if not isinstance(nbytes, int):
        raise ValueError("its size is not a number")
    address = builder.frame.push(nbytes, WORD_BYTES, name, whole_number(granule))
    forget_newest(builder)
    assign(builder, target, address, "u64")


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {"gputool_local": _declare}
