"""Loads, stores, atomics and fences."""

from collections.abc import Callable

from gputool.emulator.engine.abi import Action, Flag, Space
from gputool.emulator.ptx import arithmetic, formulas
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.floats import flushed
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.local_memory import load_local, store_local
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import BITS, Opcode

_SPACES = {"global": Space.GLOBAL}
_SPACES |= dict.fromkeys(("shared", "shared::cta", "shared::cluster"), Space.SHARED)
_SPACES |= dict.fromkeys(
    ("", "local", "const", "param", "param::entry", "param::func"), Space.GENERIC
)
_STORABLE = [kind for kind, bits in BITS.items() if bits in (8, 16, 32, 64)]
_ORDERS = {
    "": 0,
    "weak": 0,
    "volatile": Flag.VOLATILE,
    "relaxed": Flag.ATOMIC,
    "acquire": Flag.ATOMIC | Flag.ACQUIRES,
    "release": Flag.ATOMIC | Flag.RELEASES,
    "acq_rel": Flag.ATOMIC | Flag.ACQUIRES | Flag.RELEASES,
}
_FENCES = {"acquire": Flag.ACQUIRES, "release": Flag.RELEASES}
_FENCES |= dict.fromkeys(("", "sc", "acq_rel"), Flag.ACQUIRES | Flag.RELEASES)
# The engine gives c, which says whether the word is in global memory.
_FLUSHING_SUM = Formula(
    "f32 d",
    "f32 a, f32 b, u32 c",
    f"if (c) {{ d = {flushed('a', 'f32')} + {flushed('b', 'f32')}; d = {flushed('d', 'f32')}; }}"
    " else d = a + b;",
)
_UPDATES = {"exch": "b", "cas": "a == b ? c : a", "inc": "a >= b ? 0 : a + 1"}
_UPDATES["dec"] = "a == 0 || a > b ? b : a - 1"


def space_of(opcode: Opcode) -> Space:
    return _SPACES[opcode.take(*_SPACES)]


def order_of(opcode: Opcode) -> int:
    is_local = opcode.take("cta", "cluster", "gpu", "sys") == "cta"
    return _ORDERS[opcode.take(*_ORDERS)] | (Flag.BLOCK_SCOPE if is_local else 0)


def _transfer(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    is_load, kind = opcode.mnemonic != "st", opcode.type(*_STORABLE)
    is_constant, space, flags = ".const" in opcode.text, space_of(opcode), order_of(opcode)
    opcode.ignore("L1::", "L2::")
    flags |= Flag.NONCOHERENT if opcode.take("nc") else 0
    opcode.take("ca", "cg", "cs", "lu", "cv", "wb", "wt")
    count, size = int((opcode.take("v2", "v4", "v8") or "v1")[1]), BITS[kind] // 8
    values, address = operands[:2] if is_load else operands[:2][::-1]
    if len(parts := builder.parts(values)) != count:
        raise ValueError(f"it moves {count} values")
    registers = [builder.target(part) if is_load else builder.source(part, kind) for part in parts]
    base, offset = builder.address(address)
    if isinstance(base, int) and space is Space.GENERIC:
        places = builder.frame.places_of(base + offset, size, count)
        if places:
            for register, place in zip(registers, places, strict=True):
                (load_local if is_load else store_local)(builder, register, place, kind)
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
        action=Action.READS if is_load else Action.WRITES,
        offset=offset,
        space=space,
        size=size,
        count=count,
    )


def _atomic(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    kind = opcode.type(*(kind for kind in _STORABLE if BITS[kind] > 8))
    space, flags = space_of(opcode), order_of(opcode)
    operation = opcode.need("add", "min", "max", "and", "or", "xor", *_UPDATES)
    opcode.ignore("L2::", "noftz")
    names = "abc" if operation == "cas" else "ab"
    if operation in _UPDATES:
        formula = Formula(f"{kind} d", formulas.typed(kind, names), f"d = {_UPDATES[operation]};")
    elif (operation, kind) == ("add", "f32"):
        formula, flags = _FLUSHING_SUM, flags | Flag.FLUSHES
    elif (operation, kind) == ("add", "s64"):
        raise ValueError("a 64-bit sum must be unsigned")
    else:
        formula = arithmetic.formula_of(f"{operation}.{kind}")
    result, address, *values = operands if opcode.mnemonic == "atom" else ("_", *operands)
    flags |= Flag.SWAPS if operation == "cas" else 0
    flags |= Flag.REPLACES if operation == "exch" else 0
    count, size = int((opcode.take("v2", "v4", "v8") or "v1")[1]), BITS[kind] // 8
    results = builder.parts(result) if result != "_" else ["_"] * count
    (base, offset), third = builder.address(address), values[1] if operation == "cas" else "0"
    # Each element of a vector is atomic by itself.
    for i, (name, value) in enumerate(zip(results, builder.parts(values[0]), strict=True)):
        slots = [builder.register(base, "u64"), builder.target(name)]
        builder.emit(
            "atomic",
            [*slots, builder.source(value, kind), builder.source(third, kind)],
            slots[1:],
            flags=flags | Flag.ATOMIC,
            combine=formulas.combiner(formula),
            action=Action.UPDATES,
            offset=offset + i * size,
            space=space,
            size=size,
        )


def _fence(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    if opcode.take("proxy"):
        # Those of tensor maps and of aliases order nothing that the emulator keeps apart.
        if opcode.take("async", "async::generic"):
            named = opcode.take("global", "shared::cta", "shared::cluster")
            space = Space[named.partition("::")[0].upper() or "GENERIC"]
            builder.emit("proxy_fence", space=space)
        opcode.ignore("")
        return
    flags = _FENCES[opcode.take(*_FENCES)]
    opcode.ignore("mbarrier_init", "sync_restrict::")
    is_local = opcode.need("cta", "cluster", "gl", "gpu", "sys") == "cta"
    builder.emit("fence", flags=flags | (Flag.BLOCK_SCOPE if is_local else 0))


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    **dict.fromkeys(("ld", "ldu", "st"), _transfer),
    **dict.fromkeys(("atom", "red"), _atomic),
    **dict.fromkeys(("membar", "fence"), _fence),
}
