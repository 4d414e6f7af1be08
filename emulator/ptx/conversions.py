"""cvt."""

from gputool.emulator.ptx.floats import elements, flushed
from gputool.emulator.ptx.formulas import ROUNDINGS, Formula, typed
from gputool.emulator.ptx.opcodes import BITS, Opcode

_TO_WHOLE = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_SMALL = ("f16", "bf16", "tf32", "f16x2", "bf16x2", "e4m3x2", "e5m2x2")
_FLOATS = ("f32", "f64", *_SMALL)
_WHOLE = tuple(f"{sign}{bits}" for sign in "su" for bits in (8, 16, 32, 64))


def _limits(kind: str) -> tuple[int, int]:
    half = 2 ** (BITS[kind] - 1)
    return (-half, half - 1) if kind[0] == "s" else (0, 2 * half - 1)


def _c_number(number: int) -> str:
    return f"(s64){number % 2**64}ull" if number < 2**63 else f"{number}ull"


def compose(opcode: Opcode) -> Formula:
    if opcode.take("pack"):
        return _packed(opcode)
    if len(opcode.types) != 2 or not {*opcode.types} <= {*_FLOATS, *_WHOLE}:
        raise opcode.unknown()
    result, source = opcode.types
    if result in _FLOATS:
        return _to_float(opcode, result, source)
    (low, high), saturates = _limits(result), opcode.take("sat")
    if source in _FLOATS:
        value, *others = elements(source, "a", bool(opcode.take("ftz")) and source == "f32")
        if others:
            raise opcode.unknown()
        value = f"__builtin_elementwise_{_TO_WHOLE[opcode.need(*_TO_WHOLE)]}({value})"
        of_nan = _c_number(2 ** (BITS[result] - 1)) if 64 in map(BITS.get, opcode.types) else "0"
        limited = (
            f"x <= {low}.0 ? {_c_number(low)} : x >= {high}.0 ? {_c_number(high)} : ({result})x"
        )
        statement = f"f64 x = {value}; d = ({result})(x != x ? {of_nan} : {limited});"
    else:
        (least, most), value = _limits(source), "a"
        value = f"MAX({value}, {_c_number(low)})" if saturates and least < low else value
        value = f"MIN({value}, {_c_number(high)})" if saturates and most > high else value
        statement = f"d = {value};"
    return Formula(f"{result} d", f"{source} a", statement)


def _to_float(opcode: Opcode, result: str, source: str) -> Formula:
    element, flushes = result.removesuffix("x2"), bool(opcode.take("ftz"))
    rounding = {**ROUNDINGS, "rna": "TIES_AWAY"}[opcode.take(*ROUNDINGS, "rna") or "rn"]
    if source in _WHOLE:
        values, names = (
            ["WHOLE_TO_ODD(a)" if BITS[source] == 64 and element in _SMALL else "a"],
            "a",
        )
    elif element != result and source == "f32":
        values, names = ["b", "a"], "ab"
    else:
        values, names = elements(source, "a", flushes and source == "f32"), "a"
    if len(values) != 1 + (element != result) or (rounding == "TIES_AWAY" and element != "tf32"):
        raise opcode.unknown()
    if source in _FLOATS and (whole := opcode.take(*_TO_WHOLE)):
        values = [f"__builtin_elementwise_{_TO_WHOLE[whole]}({value})" for value in values]
    steps = [f"x = {flushed('x', 'f32')};"] if flushes and result == "f32" else []
    steps += ["x = SATURATED(x);"] if opcode.take("sat") else []
    steps += ["x = x < 0 ? 0 : x;"] if opcode.take("relu") else []
    if element in ("f32", "f64"):
        statement = f"{element} x = {values[0]}; {' '.join(steps)} d = x;"
        return Formula(f"{result} d", f"{source} a", statement, rounding)
    statement, saturates = "d = 0;", int(bool(opcode.take("satfinite")))
    for i, value in enumerate(values):
        bits = f"to_{element}(x, {rounding}, {saturates}) << {BITS[result] // 2 * i}"
        statement += f" {{ f64 x = {value}; {' '.join(steps)} d |= {bits}; }}"
    return Formula(f"{result} d", typed(source, names), statement)


def _packed(opcode: Opcode) -> Formula:
    opcode.need("sat")
    kind, *rest = opcode.types or ["pred"]
    if kind[0] not in "su" or BITS[kind] > 16 or rest != ["s32", "b32"][: 1 + (BITS[kind] < 16)]:
        raise opcode.unknown()
    (low, high), bits = _limits(kind), BITS[kind]
    a, b = (f"(CLAMP({name}, {low}, {high}) & {2**bits - 1})" for name in "ab")
    if bits == 16:
        return Formula("b32 d", "s32 a, s32 b", f"d = {a} << 16 | {b};")
    return Formula("b32 d", "s32 a, s32 b, b32 c", f"d = c << {2 * bits} | {a} << {bits} | {b};")
