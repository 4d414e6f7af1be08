"""wgmma, and the registers that a warpgroup may have."""

import re
from collections.abc import Callable

from gputool.emulator.engine.abi import Element, Flag, Flow
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.literals import whole_number
from gputool.emulator.ptx.matrices import registers_in, together
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import BITS, Opcode

# For each type of a: those that b can have, and those of the sums.
_FACTORS = {
    "f16": (("f16",), ("f16", "f32")),
    "bf16": (("bf16",), ("f32",)),
    "tf32": (("tf32",), ("f32",)),
    **dict.fromkeys(("e4m3", "e5m2"), (("e4m3", "e5m2"), ("f16", "f32"))),
    **dict.fromkeys(("s8", "u8"), (("s8", "u8"), ("s32",))),
}
_SIMPLE = {"fence": "fence_products", "commit_group": "commit_products"}
_SIMPLE["wait_group"] = "wait_for_products"
FACTOR_REGISTERS = 4


def _columns(opcode: Opcode, factor: str) -> int:
    shape = re.search(r"m(\d+)n(\d+)k(\d+)", opcode.text)
    if not shape:
        raise opcode.unknown()
    opcode.need(shape[0])
    m, n, k = map(int, shape.groups())
    if m != 64 or n % 8 or not 8 <= n <= 256 or k != 256 // BITS[factor]:
        raise ValueError(f"its shape must be m64, n8 to n256, and k{256 // BITS[factor]}")
    return n


def _flags(immediates: Operands, factor: str, is_a_in_registers: bool) -> int:
    """Of the scales of a and b, and then whether each is transposed."""
    numbers = [whole_number(text) for text in immediates]
    wanted = 0 if factor[0] in "su" else 4 - is_a_in_registers if BITS[factor] == 16 else 2
    if len(numbers) != wanted:
        raise ValueError("its operands do not fit")
    flags = Flag.NEGATES_PRODUCT.value if numbers and numbers[0] != numbers[1] else 0
    flags |= Flag.TRANSPOSED if wanted == 4 and numbers[2] else 0
    return flags | (Flag.TRANSPOSES_B if wanted > 2 and numbers[-1] else 0)


def _multiply(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    if len(opcode.types) != 3 or opcode.types[1] not in _FACTORS or opcode.take("sp"):
        raise opcode.unknown()
    of_sums, of_a, of_b = opcode.types
    if of_b not in _FACTORS[of_a][0] or of_sums not in _FACTORS[of_a][1]:
        raise ValueError("its types do not go together")
    opcode.need("sync")
    opcode.take("aligned")
    columns, (sums, a, b, keeps_sums, *immediates) = _columns(opcode, of_a), operands
    a_count = FACTOR_REGISTERS if a.startswith("{") else 0
    flags = _flags(immediates, of_a, bool(a_count))
    flags |= Flag.SATURATES if opcode.take("satfinite") else 0
    sum_count = columns * BITS[of_sums] // 64
    slots = [builder.source("0" if a_count else a, "u64"), builder.source(b, "u64")]
    slots += [builder.predicate(keeps_sums), *registers_in(builder, sums, sum_count, "b32", True)]
    slots += registers_in(builder, a, a_count, "b32", False) if a_count else []
    builder.emit(
        "multiply_in_warpgroup",
        slots,
        flow=Flow.IN_WARPGROUP,
        flags=flags | Flag.IS_ASYNCHRONOUS,
        shape=(0, columns // 8, 0),
        type=tuple(Element[kind.upper()] for kind in (of_sums, of_a, of_b, of_sums)),
        registers=(sum_count, a_count, 0, 0),
    )


def _wgmma(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    if (action := opcode.need("mma_async", *_SIMPLE)) == "mma_async":
        _multiply(builder, opcode, operands)
    else:
        pending = whole_number(operands[0]) % 2**31 if action == "wait_group" else 0
        together(builder, opcode, _SIMPLE[action], [], [], 0, {"offset": pending})


def _set_registers(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    """The emulator has no registers to run out of."""
    opcode.ignore("inc", "dec", "sync", "aligned")
    if (count := whole_number(operands[0])) % 8 or not 24 <= count <= 256:
        raise ValueError("its count must be a multiple of 8, from 24 to 256")


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    "wgmma": _wgmma,
    "setmaxnreg": _set_registers,
}
