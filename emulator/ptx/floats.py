"""Floating-point arithmetic. What a card approximates is computed in full here."""

from gputool.emulator.ptx.formulas import ROUNDINGS, Formula, typed
from gputool.emulator.ptx.opcodes import Opcode

FLOATS = ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2")
PAIR_OF_FLOATS = "f32x2"
SMALLEST_NORMAL = {"f64": "0x1p-1022", "f32": "0x1p-126", "bf16": "0x1p-126", "f16": "0x1p-14"}
_ROUNDED = {
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "fma": "__builtin_elementwise_fma({a}, {b}, {c})",
    "mad": "__builtin_elementwise_fma({a}, {b}, {c})",
    "rcp": "1 / {a}",
    "sqrt": "__builtin_elementwise_sqrt({a})",
}
_OTHERS = {
    "abs": "__builtin_elementwise_abs({a})",
    "neg": "-{a}",
    "min": "LESSER({a}, {b})",
    "max": "GREATER({a}, {b})",
    "copysign": "__builtin_elementwise_copysign({b}, {a})",
    "rsqrt": "1 / __builtin_sqrt({a})",
    "sin": "__builtin_sin({a})",
    "cos": "__builtin_cos({a})",
    "lg2": "__builtin_log2({a})",
    "ex2": "__builtin_exp2({a})",
    "tanh": "__builtin_tanh({a})",
}
MNEMONICS = {*_ROUNDED, *_OTHERS}


def elements(kind: str, name: str, flushes: bool = False) -> list[str]:
    """The one or two values in an operand, the low one first."""
    element = kind.removesuffix("x2")
    step = 8 if element.startswith("e") else 16
    values = [f"from_{element}({name})", f"from_{element}({name} >> {step})"][
        : 1 + (element != kind)
    ]
    values = [name] if kind in ("f32", "f64") else values
    return [flushed(value, element) if flushes else value for value in values]


def flushed(value: str, kind: str) -> str:
    return f"FLUSHED({value}, {SMALLEST_NORMAL[kind]})"


def _of_pairs(opcode: Opcode) -> Formula:
    """sm_100's arithmetic on two floats at once."""
    if opcode.mnemonic not in ("add", "sub", "mul", "fma"):
        raise opcode.unknown()
    template, flushes = _ROUNDED[opcode.mnemonic], opcode.take("ftz")
    sources, statement = "abc" if opcode.mnemonic == "fma" else "ab", "d = 0;"
    for shift in (0, 32):
        halves = {name: f"as_f32({name} >> {shift})" for name in sources}
        value = template.format(
            **{n: flushed(x, "f32") if flushes else x for n, x in halves.items()}
        )
        result = flushed("x", "f32") if flushes else "x"
        statement += f" {{ f32 x = {value}; d |= (u64)bits_f32({result}) << {shift}; }}"
    return Formula(
        "b64 d", typed("b64", sources), statement, ROUNDINGS[opcode.take(*ROUNDINGS) or "rn"]
    )


def compose(opcode: Opcode) -> Formula:
    if opcode.types == [PAIR_OF_FLOATS]:
        return _of_pairs(opcode)
    kind, name = opcode.type(*FLOATS), opcode.mnemonic
    element, template = kind.removesuffix("x2"), _ROUNDED.get(name) or _OTHERS[name]
    is_small = element not in ("f32", "f64")
    rounding = opcode.take(*(["rn"] if is_small else ROUNDINGS)) if name in _ROUNDED else ""
    opcode.take("approx", "full")
    flushes = bool(opcode.take("ftz"))
    if name in ("min", "max") and opcode.take("NaN"):
        template = f'{{a}} != {{a}} || {{b}} != {{b}} ? __builtin_nanf("") : {template}'
    if name == "fma" and is_small:
        template = "sum_to_odd((f64){a} * {b}, {c})"
    # A float has enough bits that any other small result is still rounded as if once.
    steps = [f"x = {flushed('x', element)};"] if flushes else []
    steps += ["x = SATURATED(x);"] if opcode.take("sat") else []
    steps += ["x = x < 0 ? 0 : x;"] if opcode.take("relu") else []
    sources, statement = (
        "".join(operand for operand in "abc" if f"{{{operand}}}" in template),
        "d = 0;",
    )
    for i, values in enumerate(
        zip(*(elements(kind, source, flushes) for source in sources), strict=True)
    ):
        value = template.format(**dict(zip(sources, values, strict=True)))
        result = f"d |= to_{element}(x, TO_EVEN, false) << {16 * i};" if is_small else "d = x;"
        statement += (
            f" {{ {'f64' if is_small else element} x = {value}; {' '.join(steps)} {result} }}"
        )
    return Formula(f"{kind} d", typed(kind, sources), statement, ROUNDINGS[rounding or "rn"])
