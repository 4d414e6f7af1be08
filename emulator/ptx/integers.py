"""Integer arithmetic, logic and bit fields."""

from collections.abc import Callable

from gputool.emulator.ptx.formulas import CARRY_IN, CARRY_OUT, Formula, typed
from gputool.emulator.ptx.opcodes import BITS, Opcode

NUMBERS = ("u16", "u32", "u64", "s16", "s32", "s64")
WORDS = ("u32", "u64", "s32", "s64")
BITWISE = ("b16", "b32", "b64")
_SATURATED = "CLAMP({}, -0x80000000ll, 0x7fffffffll)".format
# The selector of prmt that each mode stands for, by the two low bits of c.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


def _sum(opcode: Opcode, kind: str, sources: str, first: str, second: str) -> Formula:
    """Of add, sub and mad, each with or without a carry going in and one coming out."""
    takes, gives = opcode.mnemonic[-1] == "c", opcode.take("cc")
    sign = "-" if opcode.mnemonic.startswith("sub") else "+"
    if kind == "s32" and not (takes or gives) and opcode.take("sat"):
        return Formula("s32 d", sources, f"d = {_SATURATED(f'(s64){first} {sign} {second}')};")
    carry, results = CARRY_IN if takes else "0", f"{kind} d"
    statement = f"u{BITS[kind]} x = {first}, y = {second}, z = x {sign} y {sign} {carry}; d = z;"
    if gives:
        # The flag is the adder's own, which a subtraction sets where it does not borrow.
        results += f", u32 {CARRY_OUT}"
        wraps = f"z < x || ({carry} && z == x)"
        statement += (
            f" {CARRY_OUT} = {wraps if sign == '+' else f'!(x < y || ({carry} && x == y))'};"
        )
    if takes and sign == "-":
        statement = f"{CARRY_IN} = !{CARRY_IN}; {statement}"
    return Formula(results, f"{sources}, u32 {CARRY_IN}" if takes else sources, statement)


def _add(opcode: Opcode) -> Formula:
    kind = opcode.type(*NUMBERS)
    return _sum(opcode, kind, typed(kind, "ab"), "a", "b")


def _multiply(opcode: Opcode) -> Formula:
    is_24 = opcode.mnemonic.endswith("24")
    kind = opcode.type(*(("u32", "s32") if is_24 else NUMBERS))
    part = opcode.need("lo", "hi", *([] if is_24 or BITS[kind] == 64 else ["wide"]))
    result = f"{kind[0]}{2 * BITS[kind]}" if part == "wide" else kind
    product, shift = f"({kind[0]}64)a * b", BITS[kind]
    if is_24:
        low = "sign_extended({}, 24)" if kind == "s32" else "(u64)({} & 0xffffff)"
        product, shift = f"{low.format('a')} * {low.format('b')}", 16
    if part == "hi" and shift == 64:
        product = f"{'signed_' if kind == 's64' else ''}high_product(a, b)"
    elif part == "hi":
        product = f"{product} >> {shift}"
    if opcode.mnemonic.startswith("mul"):
        return Formula(f"{result} d", typed(kind, "ab"), f"d = {product};")
    return _sum(opcode, result, f"{typed(kind, 'ab')}, {result} c", f"({result})({product})", "c")


def _divide(opcode: Opcode) -> Formula:
    """Lanes that are switched off compute too, and must not trap."""
    kind, is_quotient = opcode.type(*NUMBERS), opcode.mnemonic == "div"
    # A double holds these exactly, and unlike an integer division it vectorises.
    wide = "a / b" if BITS[kind] == 64 else "(s64)((f64)a / (f64)b)"
    quotient = f"b == -1 ? -a : {wide}" if kind == "s64" else wide
    value = f"({quotient})" if is_quotient else f"a - b * ({quotient})"
    return Formula(f"{kind} d", typed(kind, "ab"), f"d = b ? {value} : -1;")


def _plain(kinds: tuple[str, ...], sources: str, value: str) -> Callable[[Opcode], Formula]:
    def compose(opcode: Opcode) -> Formula:
        kind = opcode.type(*kinds)
        return Formula(f"{kind} d", typed(kind, sources), f"d = {value};")

    return compose


def _logic(opcode: Opcode) -> Formula:
    kind, name = opcode.type("pred", *BITWISE), opcode.mnemonic
    if name == "not":
        return Formula(f"{kind} d", f"{kind} a", "d = !a;" if kind == "pred" else "d = ~a;")
    poison = {
        "and": "(a_poison & (b_poison | b_set)) | (b_poison & a_set)",
        "or": "(a_poison & (b_poison | ~b_set)) | (b_poison & ~a_set)",
    }.get(name, "")
    # Compilers join the parts of a struct with `or`, padding included.
    poison = "a_poison & b_poison" if name == "or" and kind != "pred" else poison
    sign = {"and": "&", "or": "|", "xor": "^"}[name]
    return Formula(f"{kind} d", typed(kind, "ab"), f"d = a {sign} b;", poison=poison)


def _shift(opcode: Opcode) -> Formula:
    kind = opcode.type(*BITWISE, *NUMBERS)
    value = f"b < {BITS[kind]} ? a {'<<' if opcode.mnemonic == 'shl' else '>>'} b : 0"
    if kind[0] == "s" and opcode.mnemonic == "shr":
        value = f"a >> MIN(b, {BITS[kind] - 1})"
    return Formula(f"{kind} d", f"{kind} a, u32 b", f"d = {value};")


def _funnel(opcode: Opcode) -> Formula:
    opcode.type("b32")
    count = "MIN(c, 32)" if opcode.need("clamp", "wrap") == "clamp" else "c % 32"
    shift = f"<< {count} >> 32" if opcode.need("l", "r") == "l" else f">> {count}"
    return Formula("b32 d", typed("b32", "abc"), f"d = ((u64)b << 32 | a) {shift};")


def _count_bits(opcode: Opcode) -> Formula:
    kind = opcode.type("b32", "b64")
    is_ones = opcode.mnemonic == "popc"
    value = "__builtin_popcountg(a)" if is_ones else f"__builtin_clzg(a, {BITS[kind]})"
    return Formula("u32 d", f"{kind} a", f"d = {value};")


def _find_bit(opcode: Opcode) -> Formula:
    bits = BITS[kind := opcode.type(*WORDS)]
    place = "__builtin_clzg(x)" if opcode.take("shiftamt") else f"{bits - 1} - __builtin_clzg(x)"
    return Formula("u32 d", f"{kind} a", f"u{bits} x = a < 0 ? ~a : a; d = x ? {place} : -1;")


def _reverse(opcode: Opcode) -> Formula:
    kind = opcode.type("b32", "b64")
    return Formula(f"{kind} d", f"{kind} a", f"d = __builtin_bitreverse{BITS[kind]}(a);")


def _extract(opcode: Opcode) -> Formula:
    kind = opcode.type(*WORDS)
    value = f"bit_field(a, b & 255, c & 255, {BITS[kind]}, {int(kind[0] == 's')})"
    return Formula(f"{kind} d", f"{kind} a, u32 b, u32 c", f"d = {value};")


def _insert(opcode: Opcode) -> Formula:
    kind = opcode.type("b32", "b64")
    mask = "u64 mask = (c & 255) < 64 ? low_bits(e & 255) << c % 64 : 0;"
    statement = f"{mask} d = (b & ~mask) | ((u64)a << c % 64 & mask);"
    sources = f"{typed(kind, 'ab')}, u32 c, u32 e"
    return Formula(f"{kind} d", sources, statement, poison="a_poison & b_poison")


def _mask(opcode: Opcode) -> Formula:
    opcode.type("b32")
    limit = "MIN({}, 32)" if opcode.need("clamp", "wrap") == "clamp" else "{} % 32"
    value = f"low_bits({limit.format('b')}) << {limit.format('a')}"
    return Formula("b32 d", "u32 a, u32 b", f"d = {value};")


def _extend(opcode: Opcode) -> Formula:
    kind = opcode.type("u32", "s32")
    count = "MIN(b, 32)" if opcode.need("clamp", "wrap") == "clamp" else "b % 32"
    value = f"bit_field(a, 0, {count}, 32, {int(kind == 's32')})"
    return Formula(f"{kind} d", f"{kind} a, u32 b", f"d = {value};")


def _permute(opcode: Opcode) -> Formula:
    opcode.type("b32")
    mode = opcode.take(*_PERMUTATIONS)
    selector = f"{_PERMUTATIONS[mode]}ull >> c % 4 * 16" if mode else "c"
    statement = f"d = permuted(a, b, {selector});"
    return Formula("b32 d", typed("b32", "abc"), statement, poison="a_poison & b_poison")


def _dot(opcode: Opcode) -> Formula:
    if len(opcode.types) != 2 or not {*opcode.types} <= {"u32", "s32"}:
        raise opcode.unknown()
    first, second = (kind[0] for kind in opcode.types)
    terms = 4 if opcode.mnemonic == "dp4a" else 2
    bits, skipped = 32 // terms, 16 * (terms == 2 and opcode.need("lo", "hi") == "hi")
    products = (
        f"({first}{bits})(a >> {bits * i}) * ({second}8)(b >> {8 * i + skipped})"
        for i in range(terms)
    )
    return Formula("b32 d", typed("b32", "abc"), f"d = c + {' + '.join(products)};")


COMPOSERS: dict[str, Callable[[Opcode], Formula]] = {
    **dict.fromkeys(("add", "sub", "addc", "subc"), _add),
    **dict.fromkeys(("mul", "mad", "madc", "mul24", "mad24"), _multiply),
    **dict.fromkeys(("div", "rem"), _divide),
    **dict.fromkeys(("and", "or", "xor", "not"), _logic),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("popc", "clz"), _count_bits),
    **dict.fromkeys(("dp4a", "dp2a"), _dot),
    "abs": _plain(NUMBERS[3:], "a", "a < 0 ? -a : a"),
    "neg": _plain(NUMBERS[3:], "a", "-a"),
    "min": _plain(NUMBERS, "ab", "MIN(a, b)"),
    "max": _plain(NUMBERS, "ab", "MAX(a, b)"),
    "sad": _plain(NUMBERS, "abc", "c + (a < b ? b - a : a - b)"),
    "cnot": _plain(BITWISE, "a", "!a"),
    "lop3": _plain(("b32",), "abce", "looked_up(a, b, c, e)"),
    "fns": _plain(("b32",), "abc", "nth_set_bit(a, b, c)"),
    "shf": _funnel,
    "bfind": _find_bit,
    "brev": _reverse,
    "bfe": _extract,
    "bfi": _insert,
    "bmsk": _mask,
    "szext": _extend,
    "prmt": _permute,
}
