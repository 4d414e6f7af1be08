"""Moves between registers, and between the spaces of an address."""

from collections.abc import Callable, Sequence

from gputool.emulator.engine.abi import Layout
from gputool.emulator.ptx import formulas
from gputool.emulator.ptx.addresses import LOCAL_BASE, SHARED_BASE
from gputool.emulator.ptx.builder import Builder, Value
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.opcodes import BITS, Opcode

Operands = Sequence[str]
_MOVABLE = [kind for kind, bits in BITS.items() if bits in (1, 8, 16, 32, 64)]
_SHARED = ("shared", "shared::cta", "shared::cluster")
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")


def assign(builder: Builder, name: str, value: Value, kind: str) -> None:
    if not builder.fold(name, value):
        plain = formulas.move(f"b{max(BITS[kind], 32)}")
        builder.apply(plain, [builder.target(name)], [builder.register(value, kind)])


def _move(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    kind, (target, source) = opcode.type(*_MOVABLE), operands
    opcode.take("v2", "v4", "v8")
    targets, sources = builder.parts(target), builder.parts(source)
    count = max(len(targets), len(sources))
    if source in _CLOCKS:
        builder.emit("read_clock", result := [builder.target(target)], result)
    elif len(targets) == len(sources):
        values = [builder.value(text, kind) for text in sources]
        if {*targets} & {*sources} and count > 1:
            values = [builder.copy_of(value, kind) for value in values]
        for name, value in zip(targets, values, strict=True):
            assign(builder, name, value, kind)
    elif min(len(targets), len(sources)) != 1 or count not in (2, 4) or BITS[kind] < 8 * count:
        raise ValueError("its operands have different lengths")
    else:
        bits, is_packing = BITS[kind] // count, len(targets) == 1
        formula = (formulas.packing if is_packing else formulas.unpacking)(count, bits)
        parts = [builder.source(text, f"b{bits}" if is_packing else kind) for text in sources]
        builder.apply(formula, [builder.target(name) for name in targets], parts)


def _convert_address(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    """Only shared addresses differ from generic ones."""
    kind, is_from_generic, (target, source) = opcode.type("u64", "u32"), opcode.take("to"), operands
    space = opcode.need("global", "local", "const", "param", "param::entry", *_SHARED)
    value = builder.value(source, kind)
    base = 0 if is_from_generic else SHARED_BASE
    if space.startswith("param") and not is_from_generic and isinstance(value, int):
        assign(builder, target, value | LOCAL_BASE, kind)
    elif space.startswith("param") and not is_from_generic:
        # Triton keeps only 32 bits of a parameter's address.
        builder.compute(Formula("u64 d", "u64 a", f"d = a | {LOCAL_BASE}ull;"), operands)
    elif not space.startswith("shared"):
        assign(builder, target, value, kind)
    elif isinstance(value, int):
        assign(builder, target, base + value % 2**32, kind)
    else:
        formula = Formula(f"{kind} d", "u32 a", f"d = {base}ull + a;")
        builder.apply(formula, [builder.target(target)], [value])


def _is_in_space(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    windows = {
        "global": f">= {Layout.FIRST_GLOBAL_WINDOW}",
        "local": f"== {Layout.LOCAL_WINDOW}",
        **dict.fromkeys(_SHARED, f"== {Layout.SHARED_WINDOW}"),
    }
    test = windows[opcode.need(*windows)]
    builder.compute(Formula("pred d", "u64 a", f"d = a >> WINDOW_BITS {test};"), operands)


def _hint(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.ignore("")
    if opcode.mnemonic == "createpolicy":
        assign(builder, operands[0], 0, "b64")


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    "mov": _move,
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    **dict.fromkeys(("prefetch", "prefetchu", "applypriority", "createpolicy"), _hint),
    **dict.fromkeys(("nanosleep", "pmevent"), _hint),
}
