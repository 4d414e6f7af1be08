"""The instructions of tensor cores."""

import re
from collections.abc import Callable, Sequence

from gputool.emulator.engine.abi import Action, Element, Flag, Flow
from gputool.emulator.ptx.accesses import space_of
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import BITS, Opcode

_WMMA_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16")
# For each type of factor: the accumulators that it can have, and its shapes for mma and for wmma.
_FACTORS = {
    "f16": (("f16", "f32"), ("m16n8k8", "m16n8k16"), _WMMA_SHAPES),
    "bf16": (("f32",), ("m16n8k8", "m16n8k16"), _WMMA_SHAPES),
    "tf32": (("f32",), ("m16n8k4", "m16n8k8"), ("m16n16k8",)),
    "f64": (("f64",), ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"), ("m8n8k4",)),
    **dict.fromkeys(("e4m3", "e5m2"), (("f16", "f32"), ("m16n8k16", "m16n8k32"), ())),
    **dict.fromkeys(("s8", "u8"), (("s32",), ("m8n8k16", "m16n8k16", "m16n8k32"), _WMMA_SHAPES)),
    **dict.fromkeys(("s4", "u4"), (("s32",), ("m8n8k32", "m16n8k32", "m16n8k64"), ())),
}


def _shape(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _register_count(opcode: Opcode, shape: tuple[int, ...], operand: int, kind: str) -> int:
    """The operands are d, a, b and c."""
    m, n, k = shape
    if opcode.mnemonic == "wmma" and kind == "f16" and operand in (1, 2):
        return 8
    return (m * n, m * k, n * k, m * n)[operand] // 32 // max(32 // BITS[kind], 1)


def registers_in(
    builder: Builder, text: str, count: int, kind: str, is_result: bool
) -> list[Register]:
    if len(parts := builder.parts(text)) != count:
        raise ValueError(f"`{text}` is not {count} registers")
    return [builder.target(part) if is_result else builder.source(part, kind) for part in parts]


def together(
    builder: Builder,
    opcode: Opcode,
    handler: str,
    slots: Sequence[Register],
    results: Sequence[Register],
    flags: int,
    details: dict[str, int | tuple[int, ...]],
    action: Action | None = None,
) -> None:
    opcode.need("sync")
    opcode.take("aligned")
    slots = [builder.code.constant(-1), *slots]
    builder.emit(
        handler, slots, results, Flow.COLLECTIVE, flags | Flag.ALIGNED, None, "", action, **details
    )


def _multiply(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    is_wmma, kinds = opcode.mnemonic == "wmma", opcode.types
    kinds = [kinds[0], "f16", "f16", kinds[1]] if is_wmma and len(kinds) == 2 else kinds
    if len(kinds) != 4 or kinds[1] not in _FACTORS or _FACTORS.get(kinds[2]) != _FACTORS[kinds[1]]:
        raise opcode.unknown()
    accumulators, *shapes = _FACTORS[kinds[1]]
    layouts = opcode.need("row", "col"), opcode.need("row", "col")
    if not {kinds[0], kinds[3]} <= {*accumulators} or not (is_wmma or layouts == ("row", "col")):
        raise opcode.unknown()
    shape, flags = (
        _shape(opcode.need(*shapes[is_wmma])),
        Flag.SATURATES if opcode.take("satfinite") else 0,
    )
    opcode.take("rn")
    counts = tuple(_register_count(opcode, shape, i, kind) for i, kind in enumerate(kinds))
    groups = enumerate(zip(operands, counts, kinds, strict=True))
    slots = [register for i, group in groups for register in registers_in(builder, *group, i == 0)]
    types = tuple(Element[kind.upper()] for kind in kinds)
    details: dict[str, int | tuple[int, ...]] = {"shape": shape, "type": types, "registers": counts}
    together(builder, opcode, "multiply_matrices", slots, slots[: counts[0]], flags, details)


def _warp_matrix(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    if (action := opcode.need("load", "store", "mma")) == "mma":
        return _multiply(builder, opcode, operands)
    is_load = action == "load"
    operand = "dabc".index(opcode.need(*"abc" if is_load else "d"))
    able = {
        kind: [
            shape
            for f, (sums, _, shapes) in _FACTORS.items()
            for shape in shapes
            if kind in ((f,) if operand in (1, 2) else sums)
        ]
        for kind in opcode.types
    }
    kind = opcode.type(*able)
    shape = _shape(opcode.need(*able[kind]))
    is_by_columns = opcode.need("row", "col") == "col"
    values, address = operands[:2] if is_load else operands[:2][::-1]
    count = _register_count(opcode, shape, operand, kind)
    registers = registers_in(builder, values, count, kind, is_load)
    m, n, k = shape
    packed = ((m, n), (m, k), (k, n), (m, n))[operand][not is_by_columns]
    stride = builder.source(operands[2] if len(operands) > 2 else str(packed), "u32")
    base, offset = builder.address(address)
    # The engine holds b with its rows along n.
    flags = Flag.TRANSPOSED if is_by_columns != (operand == 2) else 0
    details: dict[str, int | tuple[int, ...]] = {
        **{"shape": shape, "type": (Element[kind.upper()],) * 4, "registers": (count,) * 4},
        **{"matrix": operand, "offset": offset, "space": space_of(opcode)},
        "size": max(BITS[kind] // 8, 1),
    }
    slots = [builder.register(base, "u64"), stride, *registers]
    handler = "load_fragment" if is_load else "store_fragment"
    moves = Action.READS if is_load else Action.WRITES
    return together(builder, opcode, handler, slots, registers * is_load, flags, details, moves)


def _move_matrices(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.type("b16")
    opcode.need("m8n8")
    count, is_load = int(opcode.need("x1", "x2", "x4")[1]), opcode.mnemonic == "ldmatrix"
    values, address = operands if is_load else operands[::-1]
    registers = registers_in(builder, values, count, "b32", is_load)
    base, offset = builder.address(address)
    flags = Flag.TRANSPOSED if opcode.take("trans") else 0
    details: dict[str, int | tuple[int, ...]] = {
        "count": count,
        "offset": offset,
        "space": space_of(opcode),
    }
    slots = [builder.register(base, "u64"), *registers]
    if is_load:
        together(builder, opcode, "load_matrices", slots, registers, flags, details, Action.READS)
    else:
        details["size"] = 4
        together(builder, opcode, "store_matrices", slots, [], flags, details, Action.WRITES)


def _transpose(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.type("b16")
    opcode.need("m8n8")
    opcode.need("trans")
    target, source = operands
    slots = [builder.target(target), builder.source(source, "b32")]
    together(builder, opcode, "transpose_matrix", slots, slots[:1], 0, {})


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    "mma": _multiply,
    "wmma": _warp_matrix,
    **dict.fromkeys(("ldmatrix", "stmatrix"), _move_matrices),
    "movmatrix": _transpose,
}
