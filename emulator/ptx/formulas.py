"""An opcode's meaning as one C statement, and the handler that applies it to 32 lanes."""

import functools
from dataclasses import dataclass

from gputool.emulator.engine.native import NAME
from gputool.emulator.ptx.opcodes import BITS

# As engine/numbers.h names them.
ROUNDINGS = {"rn": "TO_EVEN", "rz": "TO_ZERO", "rm": "DOWNWARD", "rp": "UPWARD"}
# The flag of add.cc and its like. It is an operand that no instruction spells out.
CARRY_IN, CARRY_OUT = "carry", "carried"


@dataclass(frozen=True)
class Formula:
    # Each is a list such as "f32 a, pred b", in the order of the instruction's operands.
    results: str
    sources: str
    statement: str
    # For all of the statement's arithmetic.
    rounding: str = "TO_EVEN"
    # The lanes of the results that are poisoned, where that is not those of any source. `a_poison`
    # has those of a, and `a_set` those in which a is not zero.
    poison: str = ""
    # Whether it only moves bits, which a card would mostly not need to.
    moves: bool = False

    @functools.cached_property
    def result_types(self) -> dict[str, str]:
        return _types(self.results)

    @functools.cached_property
    def source_types(self) -> dict[str, str]:
        return _types(self.sources)


def _types(listed: str) -> dict[str, str]:
    return {
        name: kind
        for kind, name in (declaration.split() for declaration in listed.split(",") if declaration)
    }


def typed(kind: str, names: str) -> str:
    return ", ".join(f"{kind} {name}" for name in names)


def c_type(kind: str) -> str:
    """Small floats are handled as their bits."""
    return kind if kind in ("f32", "f64") or kind[0] == "s" else f"u{max(BITS[kind], 8)}"


def _value(kind: str, bits: str) -> str:
    return f"as_{kind}({bits})" if kind in ("f32", "f64") else bits


def _bits(kind: str, value: str) -> str:
    return f"bits_{kind}({value})" if kind in ("f32", "f64") else value


@functools.cache
def handler(formula: Formula, wide: tuple[bool, ...]) -> str:
    """`wide` says of each operand whether its register has 64 bits."""
    results, sources = formula.result_types, formula.source_types
    stored = {n: "u64" if w else "u32" for n, w in zip([*results, *sources], wide, strict=True)}
    slot = {name: f"instruction->slot[{i}]" for i, name in enumerate(stored)}
    lines = [f"{stored[name]} {name}_lanes[32];" for name in results]
    for name in sources:
        lines.append(f"const {stored[name]} *{name}_lanes = slot_at(warp, {slot[name]});")
        lines.append(f"Lanes {name}_poison = poison_of(warp, {slot[name]})->lanes;")
    loop = [
        f"{c_type(k)} {name} = {_value(k, f'{name}_lanes[lane]')};" for name, k in sources.items()
    ]
    loop += [*(f"{c_type(kind)} {name};" for name, kind in results.items()), formula.statement]
    loop += [f"{name}_lanes[lane] = {_bits(kind, name)};" for name, kind in results.items()]
    loop = ["#pragma clang loop vectorize_width(32)", "EACH_LANE {", *loop, "}"]
    if formula.rounding != "TO_EVEN":
        mode = "__builtin_set_flt_rounds({});".format
        lines.insert(0, "#pragma STDC FENV_ACCESS ON")
        loop = [mode(formula.rounding), *loop, mode("TO_EVEN")]
    anywhere = " | ".join(f"{name}_poison" for name in sources) or "0"
    lines += [f"Lanes poisoned = lanes & ({anywhere});", "u32 origin = CLEAN;"]
    lines.append("if (__builtin_expect(poisoned != 0, 0)) {")
    for name in (name for name in sources if f"{name}_set" in formula.poison):
        lines.append(f"Lanes {name}_set = 0;")
        lines.append(f"EACH_LANE {name}_set |= (u32)({name}_lanes[lane] != 0) << lane;")
    lines.append(f"poisoned &= {formula.poison or anywhere};")
    moves = int(formula.moves)
    lines += [
        f"if (!origin) origin = origin_for(warp, instruction, {slot[name]}, poisoned, {moves});"
        for name in sources
    ]
    lines.append("if (!origin) poisoned = 0;")
    lines.append("}")
    # The poison comes first, so that no vector has to be saved across its call.
    lines += [f"void *{name}_target = slot_at(warp, {slot[name]});" for name in results]
    lines += [f"set_poison(warp, {slot[name]}, lanes, poisoned, origin);" for name in results]
    lines += loop
    lines += [f"PUT({stored[name]}, {name}_target, {name}_lanes, lanes);" for name in results]
    return "\n".join([f"HANDLER({NAME}) {{", *lines, "}\n"])


def combiner(formula: Formula) -> str:
    """The formula as a function of up to three values, for an atomic or a reduction."""
    ((result, kind),) = formula.result_types.items()
    sources = enumerate(formula.source_types.items())
    # An exchange does not use the old value.
    values = "".join(
        f"[[maybe_unused]] {c_type(source_kind)} {name} = {_value(source_kind, f'bits{i}')}; "
        for i, (name, source_kind) in sources
    )
    return (
        f"EXPORT u64 {NAME}(u64 bits0, u64 bits1, u64 bits2) {{\n"
        f"{values}{c_type(kind)} {result}; {formula.statement} return {_bits(kind, result)};\n}}\n"
    )


def packing(parts: int, bits: int) -> Formula:
    """A value is poisoned only if all of it is, so that its good part can be taken out again."""
    names = "abce"[:parts]
    joined = " | ".join(f"(u64){name} << {i * bits}" for i, name in enumerate(names))
    poison = " & ".join(f"{name}_poison" for name in names)
    return Formula(
        f"b{parts * bits} d", typed(f"b{bits}", names), f"d = {joined};", poison=poison, moves=True
    )


def unpacking(parts: int, bits: int) -> Formula:
    names = "defg"[:parts]
    statement = " ".join(f"{name} = a >> {i * bits};" for i, name in enumerate(names))
    return Formula(typed(f"b{bits}", names), f"b{parts * bits} a", statement, moves=True)


@functools.cache
def move(kind: str) -> Formula:
    return Formula(f"{kind} d", f"{kind} a", "d = a;", moves=True)
