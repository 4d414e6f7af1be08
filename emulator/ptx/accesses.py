"""Loads, stores, atomics, fences and asynchronous copies."""

import functools
from collections.abc import Callable, Sequence

from gputool.emulator.engine.abi import Flag, Space
from gputool.emulator.ptx import arithmetic, formulas
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.literals import whole_number
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import BITS, Opcode

_SPACES = {"global": Space.GLOBAL, "shared": Space.SHARED, "shared::cta": Space.SHARED}
_SPACES |= dict.fromkeys(
    ("", "local", "const", "param", "param::entry", "param::func"), Space.GENERIC
)
_STORABLE = [kind for kind, bits in BITS.items() if bits in (8, 16, 32, 64)]
_ORDERS = {
    "": 0,
    "weak": 0,
    "volatile": Flag.VOLATILE,
    **dict.fromkeys(("relaxed", "acquire"), Flag.ATOMIC),
    **dict.fromkeys(("release", "acq_rel"), Flag.ATOMIC | Flag.RELEASES),
}
_UPDATES = {"exch": "b", "cas": "a == b ? c : a", "inc": "a >= b ? 0 : a + 1"}
_UPDATES["dec"] = "a == 0 || a > b ? b : a - 1"


def space_of(opcode: Opcode) -> Space:
    return _SPACES[opcode.take(*_SPACES)]


def order_of(opcode: Opcode) -> int:
    is_local = opcode.take("cta", "gpu", "sys") == "cta"
    return _ORDERS[opcode.take(*_ORDERS)] | (Flag.BLOCK_SCOPE if is_local else 0)


def _transfer(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    is_load, kind = opcode.mnemonic != "st", opcode.type(*_STORABLE)
    is_constant, space, flags = ".const" in opcode.text, space_of(opcode), order_of(opcode)
    opcode.ignore("L1::", "L2::")
    opcode.take("nc")
    opcode.take("ca", "cg", "cs", "lu", "cv", "wb", "wt")
    count, size = int((opcode.take("v2", "v4", "v8") or "v1")[1]), BITS[kind] // 8
    values, address = operands[:2] if is_load else operands[:2][::-1]
    if len(parts := builder.parts(values)) != count:
        raise ValueError(f"it moves {count} values")
    registers = [builder.target(part) if is_load else builder.source(part, kind) for part in parts]
    base, offset = builder.address(address)
    if isinstance(base, int) and space is Space.GENERIC:
        start = builder.frame.offset_of(base + offset, size * count)
        if start is not None and start % min(size, 4) == 0:
            for i, register in enumerate(registers):
                (load_local if is_load else store_local)(builder, register, start + i * size, kind)
            return
    if is_constant:
        flags |= Flag.READS_CONSTANT
    if kind[0] == "s":
        flags |= Flag.SIGN_EXTENDS
    builder.emit(
        "load" if is_load else "store",
        [builder.register(base, "u64"), *registers],
        registers if is_load else (),
        flags=flags,
        offset=offset,
        space=space,
        size=size,
        count=count,
    )


@functools.cache
def _extraction(kind: str, shift: int) -> Formula:
    return Formula(f"{'s' if kind[0] == 's' else 'b'}{BITS[kind]} d", "b32 a", f"d = a >> {shift};")


@functools.cache
def _insertion(bits: int, shift: int) -> Formula:
    statement = f"d = (b & ~{2**bits - 1 << shift}u) | (u32)a << {shift};"
    return Formula("b32 d", f"b{bits} a, b32 b", statement, poison="a_poison & b_poison")


def load_local(builder: Builder, register: Register, offset: int, kind: str) -> None:
    word = builder.code.word(offset)
    if BITS[kind] == 64:
        builder.apply(formulas.packing(2, 32), [register], [word, builder.code.word(offset + 4)])
    else:
        builder.apply(_extraction(kind, offset % 4 * 8), [register], [word])


def store_local(builder: Builder, register: Register, offset: int, kind: str) -> None:
    word = builder.code.word(offset)
    if BITS[kind] == 64:
        builder.apply(formulas.unpacking(2, 32), [word, builder.code.word(offset + 4)], [register])
    elif BITS[kind] == 32:
        builder.apply(formulas.move("b32"), [word], [register])
    else:
        builder.apply(_insertion(BITS[kind], offset % 4 * 8), [word], [register, word])


def update(
    builder: Builder,
    formula: Formula,
    address: str,
    result: Register,
    sources: Sequence[Register],
    space: Space,
    flags: int,
) -> None:
    base, offset = builder.address(address)
    unused = [builder.code.constant(0)] * (2 - len(sources))
    builder.emit(
        "atomic",
        [builder.register(base, "u64"), result, *sources, *unused],
        [result],
        flags=flags | Flag.ATOMIC,
        combine=formulas.combiner(formula),
        offset=offset,
        space=space,
        size=BITS[formula.result_types["d"]] // 8,
    )


def _atomic(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    kind = opcode.type(*(kind for kind in _STORABLE if BITS[kind] > 8))
    space, flags = space_of(opcode), order_of(opcode)
    operation = opcode.need("add", "min", "max", "and", "or", "xor", *_UPDATES)
    opcode.ignore("L2::", "noftz")
    names = "abc" if operation == "cas" else "ab"
    if operation in _UPDATES:
        formula = Formula(f"{kind} d", formulas.typed(kind, names), f"d = {_UPDATES[operation]};")
    else:
        formula = arithmetic.formula_of(f"{operation}.{kind}")
    result, address, *values = operands if opcode.mnemonic == "atom" else ("_", *operands)
    sources = [builder.source(values[i], kind) for i in range(len(names) - 1)]
    flags |= Flag.SWAPS if operation == "cas" else 0
    flags |= Flag.REPLACES if operation == "exch" else 0
    update(builder, formula, address, builder.target(result), sources, space, flags)


def _fence(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.take("sc", "acq_rel", "acquire", "release")
    is_local = opcode.need("cta", "gl", "gpu", "sys") == "cta"
    builder.emit("fence", flags=Flag.BLOCK_SCOPE if is_local else 0)


def _whole_address(builder: Builder, text: str) -> Register:
    return builder.register(builder.displaced(*builder.address(text)), "u64")


def _copy(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.need("async")
    if action := opcode.take("commit_group", "wait_group", "wait_all"):
        if action != "wait_group":
            builder.emit("commit_copies")
        if action != "commit_group":
            builder.emit(
                "wait_for_copies", offset=whole_number(operands[0]) % 2**31 if operands else 0
            )
        return
    if opcode.take("mbarrier"):
        # The copies land now, which is the earliest that they could.
        builder.emit("wait_for_copies", offset=-1)
        opcode.need("arrive")
        if opcode.take("noinc"):
            _arrive(builder, "_", operands[0], "1", space_of(opcode), drops=False)
        else:
            space_of(opcode)
            builder.emit("fence", flags=Flag.BLOCK_SCOPE)
        return
    for choices in (("ca", "cg"), ("shared", "shared::cta"), ("global",)):
        opcode.need(*choices)
    has_policy = opcode.take("L2::cache_hint")
    opcode.ignore("L2::")
    target, source, total, *rest = operands[:-1] if has_policy else operands
    if (size := whole_number(total)) not in (4, 8, 16):
        raise ValueError("it copies 4, 8 or 16 bytes")
    count = builder.source(rest[0] if rest else total, "u32")
    if rest and (found := builder.scope.owner(rest[0])) and found[1].type == "pred":
        skipped, count = count, Register(False)
        builder.apply(Formula("u32 d", "pred a", f"d = a ? 0 : {size};"), [count], [skipped])
    slots = [_whole_address(builder, target), _whole_address(builder, source), count]
    builder.emit("start_copy", slots, size=size)


def _arrive(
    builder: Builder, state: str, address: str, count: str, space: Space, drops: bool
) -> None:
    formula = Formula("u64 d", "u64 a, u32 b", f"d = arrived(a, b, {int(drops)});")
    sources = [builder.source(count, "u32")]
    update(builder, formula, address, builder.target(state), sources, space, Flag.RELEASES)


def _mbarrier(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    """It is a word of shared memory, which atomics keep. handlers.h has its layout."""
    opcode.type("b64")
    space, word = space_of(opcode), Register(True)
    order_of(opcode)
    action = opcode.need("init", "inval", "arrive", "arrive_drop", "test_wait")
    if action.startswith("arrive"):
        opcode.take("noComplete")
        state, address, count, *_ = *operands, "1"
        _arrive(builder, state, address, count, space, action == "arrive_drop")
    elif action != "inval":
        is_start = action == "init"
        base, offset = builder.address(operands[0 if is_start else 1])
        slots = [builder.register(base, "u64"), word]
        if is_start:
            start = Formula("u64 d", "u32 a", "d = a | (u64)a << 20;")
            builder.apply(start, [word], [builder.source(operands[1], "u32")])
            builder.emit("store", slots, offset=offset, space=space, size=8, count=1)
            return
        builder.emit(
            "load", slots, [word], flags=Flag.ATOMIC, offset=offset, space=space, size=8, count=1
        )
        phase = "b & 1" if opcode.take("parity") else "b >> 63"
        test = Formula("pred d", "u64 a, u64 b", f"d = a >> 63 != ({phase});")
        builder.apply(
            test, [builder.target(operands[0])], [word, builder.source(operands[2], "u64")]
        )


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    **dict.fromkeys(("ld", "ldu", "st"), _transfer),
    **dict.fromkeys(("atom", "red"), _atomic),
    **dict.fromkeys(("membar", "fence"), _fence),
    "cp": _copy,
    "mbarrier": _mbarrier,
}
