"""Comparing and selecting."""

from collections.abc import Callable

from gputool.emulator.ptx.floats import FLOATS, SMALLEST_NORMAL, elements
from gputool.emulator.ptx.formulas import Formula, typed
from gputool.emulator.ptx.integers import BITWISE, NUMBERS
from gputool.emulator.ptx.opcodes import BITS, Opcode

_KINDS = (*FLOATS, *NUMBERS, *BITWISE)
_ORDERED = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_WHOLE = {**_ORDERED, "ne": "!=", "lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_OF_FLOATS = {name: f"{{a}} {sign} {{b}}" for name, sign in _ORDERED.items()}
_OF_FLOATS["ne"] = "{a} < {b} || {a} > {b}"
_UNORDERED = "{a} != {a} || {b} != {b}"
_OF_FLOATS |= {f"{name}u": f"{test} || {_UNORDERED}" for name, test in _OF_FLOATS.items()}
_OF_FLOATS |= {"nan": _UNORDERED, "num": f"!({_UNORDERED})"}
_ONE = {"f32": "1", "f16": "0x3c00", "bf16": "0x3f80"}


def _tests(opcode: Opcode, kind: str) -> tuple[list[str], str, str]:
    """The test of each element, what joins it to a third operand, and the sources."""
    if kind in FLOATS:
        template, flushes = _OF_FLOATS[opcode.need(*_OF_FLOATS)], bool(opcode.take("ftz"))
        pairs = zip(elements(kind, "a", flushes), elements(kind, "b", flushes), strict=True)
        tests = [f"({template.format(a=a, b=b)})" for a, b in pairs]
    else:
        tests = [f"(a {_WHOLE[opcode.need(*_WHOLE)]} b)"]
    joint = {"and": " & c", "or": " | c", "xor": " ^ c", "": ""}[opcode.take("and", "or", "xor")]
    return tests, joint, typed(kind, "ab") + (", pred c" if joint else "")


def set_predicates(opcode: Opcode, both: bool) -> Formula:
    tests, joint, sources = _tests(opcode, opcode.type(*_KINDS))
    statement = f"d = {tests[0]}{joint};"
    if not both:
        return Formula("pred d", sources, statement)
    second = tests[1] if len(tests) > 1 else f"!{tests[0]}"
    return Formula("pred d, pred e", sources, f"{statement} e = {second}{joint};")


def _set_value(opcode: Opcode) -> Formula:
    if len(opcode.types) != 2 or not {*opcode.types} <= {*_KINDS} - {"b64"} | {opcode.types[1]}:
        raise opcode.unknown()
    result, kind = opcode.types
    tests, joint, sources = _tests(opcode, kind)
    true = _ONE.get(result.removesuffix("x2"), "0xffff" if len(tests) > 1 else "-1")
    parts = [f"({test}{joint} ? {true} : 0) << {16 * i}" for i, test in enumerate(tests)]
    return Formula(f"{result} d", sources, f"d = {' | '.join(parts)};")


def _select(opcode: Opcode) -> Formula:
    bits = f"b{BITS[kind := opcode.type(*_KINDS)]}"
    # The type is kept for a float, as it says how to read a literal.
    kind = kind if kind in ("f32", "f64") else bits
    poison = "c_poison | (a_poison & c_set) | (b_poison & ~c_set)"
    return Formula(f"{kind} d", f"{typed(kind, 'ab')}, pred c", "d = c ? a : b;", poison=poison)


def _select_by_sign(opcode: Opcode) -> Formula:
    if (
        len(opcode.types) != 2
        or opcode.types[0] not in _KINDS
        or opcode.types[1] not in ("s32", "f32")
    ):
        raise opcode.unknown()
    kind, sign = opcode.types
    (value,) = elements("f32", "c", sign == "f32" and bool(opcode.take("ftz")))
    return Formula(f"{kind} d", f"{typed(kind, 'ab')}, {sign} c", f"d = {value} >= 0 ? a : b;")


def _classify(opcode: Opcode) -> Formula:
    smallest = SMALLEST_NORMAL[kind := opcode.type("f32", "f64")]
    tests = {
        "finite": "x < INF",
        "infinite": "x == INF",
        "number": "x == x",
        "notanumber": "x != x",
        "normal": f"x == 0 || (x >= {smallest} && x < INF)",
        "subnormal": f"x > 0 && x < {smallest}",
    }
    statement = f"f64 x = __builtin_fabs(a); d = {tests[opcode.need(*tests)]};"
    return Formula("pred d", f"{kind} a", statement)


COMPOSERS: dict[str, Callable[[Opcode], Formula]] = {
    "set": _set_value,
    "selp": _select,
    "slct": _select_by_sign,
    "testp": _classify,
}
