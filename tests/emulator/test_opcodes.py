"""Each arithmetic opcode against NumPy, ml_dtypes or Python's exact numbers."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from emulating import run_ptx
from instruction_meanings import exact, flushed, inserted, looked_up, permuted, quotient, signed

COUNT = 512
TYPES = {
    f"{p}{n}": np.dtype(f"{k}{n // 8}")
    for p, k in zip("usb", "uiu", strict=True)
    for n in (8, 16, 32, 64)
}
TYPES |= {
    "f16": np.dtype("f2"),
    "f32": np.dtype("f4"),
    "f64": np.dtype("f8"),
    "pred": np.dtype(bool),
}
TYPES |= {"bf16": np.dtype(ml_dtypes.bfloat16), "e4m3": np.dtype(ml_dtypes.float8_e4m3fn)}
TYPES |= {"e5m2": np.dtype(ml_dtypes.float8_e5m2)}
FLOATS = ("f16", "bf16", "f32", "f64", "e4m3", "e5m2")
RNG = np.random.default_rng(0)


def values(kind):
    """Random bits, ordinary numbers, and edges, in a random order."""
    dtype = TYPES[kind]
    if kind == "pred":
        return RNG.random(COUNT) < 0.5
    found = np.frombuffer(RNG.bytes(COUNT * dtype.itemsize), dtype).copy()
    if kind in FLOATS:
        info = ml_dtypes.finfo(dtype)
        edges = [0, 1, 0.5, 1.5, 2.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
        found[:200] = RNG.normal(size=200) * 10.0 ** RNG.integers(-2, 4, 200)
        found[200:320] = np.array([float(one) for one in edges] * 12) * RNG.choice([-1, 1], 120)
    else:
        found[:200] = RNG.integers(-3, 70, 200).astype(dtype)
        found[200:260] = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0] * 20
    return RNG.permutation(found)


def integer_cases():
    for kind in ("s16", "u16", "s32", "u32", "s64", "u64"):
        bits, two, three = int(kind[1:]), [kind] * 2, [kind] * 3
        plain = {
            "add": operator.add,
            "sub": operator.sub,
            "mul.lo": operator.mul,
            "min": min,
            "max": max,
        }
        plain |= {"div": quotient, "rem": lambda a, b: a - b * quotient(a, b) if b else -1}
        plain["mul.hi"] = lambda a, b, n=bits: a * b >> n
        yield from ((f"{name}.{kind}", kind, two, exact(f)) for name, f in plain.items())
        yield f"mad.lo.{kind}", kind, three, exact(lambda a, b, c: a * b + c)
        yield f"mad.hi.{kind}", kind, three, exact(lambda a, b, c, n=bits: (a * b >> n) + c)
        yield f"sad.{kind}", kind, three, exact(lambda a, b, c: abs(a - b) + c)
        yield f"shr.{kind}", kind, [kind, "u32"], exact(lambda a, b: a >> min(b, 64))
        yield f"setp.lt.{kind}", "pred", two, operator.lt
        if bits < 64:
            wide = f"{kind[0]}{2 * bits}"
            yield f"mul.wide.{kind}", wide, two, exact(operator.mul)
            yield f"mad.wide.{kind}", wide, [*two, wide], exact(lambda a, b, c: a * b + c)
        if kind[0] == "s":
            yield f"abs.{kind}", kind, [kind], exact(abs)
            yield f"neg.{kind}", kind, [kind], exact(operator.neg)
    yield (
        "add.sat.s32",
        "s32",
        ["s32"] * 2,
        exact(lambda a, b: max(min(a + b, 2**31 - 1), -(2**31))),
    )
    yield "mul24.lo.u32", "u32", ["u32"] * 2, exact(lambda a, b: a % 2**24 * (b % 2**24))
    yield (
        "mad24.hi.u32",
        "u32",
        ["u32"] * 3,
        exact(lambda a, b, c: (a % 2**24 * (b % 2**24) >> 16) + c),
    )
    yield (
        "dp4a.s32.u32",
        "s32",
        ["s32", "u32", "s32"],
        lambda a, b, c: exact(int)(
            c + (a.view("i1").astype(int) * b.view("u1")).reshape(-1, 4).sum(1)
        ),
    )
    yield (
        "dp2a.lo.s32.s32",
        "s32",
        ["s32"] * 3,
        lambda a, b, c: exact(int)(
            c
            + (a.view("i2").astype(int).reshape(-1, 2) * b.view("i1").reshape(-1, 4)[:, :2]).sum(1)
        ),
    )


def bit_cases():
    for bits in (32, 64):
        kind, unsigned = f"b{bits}", f"u{bits}"
        for name in ("and", "or", "xor"):
            yield f"{name}.{kind}", kind, [kind] * 2, getattr(operator, f"__{name}__")
        yield f"not.{kind}", kind, [kind], operator.invert
        yield f"cnot.{kind}", kind, [kind], exact(lambda a: int(not a))
        yield f"shl.{kind}", kind, [kind, "u32"], exact(lambda a, b: a << min(b, 64))
        yield f"popc.{kind}", "u32", [kind], exact(int.bit_count)
        yield f"clz.{kind}", "u32", [kind], exact(lambda a, n=bits: n - a.bit_length())
        yield f"bfind.s{bits}", "u32", [f"s{bits}"], exact(lambda a: max(a, ~a).bit_length() - 1)
        yield f"brev.{kind}", kind, [kind], exact(lambda a, n=bits: int(f"{a:0{n}b}"[::-1], 2))
        yield (
            f"bfe.{unsigned}",
            kind,
            [kind, "u32", "u32"],
            exact(lambda a, b, c: a >> b % 256 & (1 << c % 256) - 1),
        )
        yield (
            f"bfe.s{bits}",
            kind,
            [f"s{bits}", "u32", "u32"],
            exact(lambda a, b, c: signed(a >> b % 256, c % 256)),
        )
        yield f"bfi.{kind}", kind, [kind, kind, "u32", "u32"], exact(inserted)
        yield f"selp.{kind}", kind, [kind, kind, "pred"], lambda a, b, c: np.where(c, a, b)
    three = ["b32"] * 3
    yield "shf.l.wrap.b32", "b32", three, exact(lambda a, b, c: (b << 32 | a) << c % 32 >> 32)
    yield "shf.r.clamp.b32", "b32", three, exact(lambda a, b, c: (b << 32 | a) >> min(c, 32))
    yield "bmsk.wrap.b32", "b32", three[:2], exact(lambda a, b: (1 << b % 32) - 1 << a % 32)
    yield "szext.wrap.s32", "s32", ["s32", "u32"], exact(lambda a, b: signed(a, b % 32))
    yield "prmt.b32", "b32", three, exact(permuted)
    yield "prmt.b32.f4e", "b32", three, exact(lambda a, b, c: (b << 32 | a) >> c % 4 * 8)
    yield "lop3.b32", "b32", [*three, "b32"], exact(looked_up)
    yield "slct.b32.s32", "b32", ["b32", "b32", "s32"], lambda a, b, c: np.where(c >= 0, a, b)
    yield "xor.pred", "pred", ["pred"] * 2, operator.xor
    yield "setp.ne.and.b32", "pred", ["b32", "b32", "pred"], lambda a, b, c: (a != b) & c


def signed_zero(function, mode, *operands):
    """Of a result that is exactly zero. Rounding down, a sum is -0 unless both terms are +0."""
    if mode == "rm" and function in (operator.add, operator.sub):
        return -function(-operands[0], -operands[1])
    if mode == "rm" and len(operands) == 3:
        return -function(-operands[0], operands[1], -operands[2])
    return function(*operands)


def least(a, b):
    """PTX takes -0 to be below +0, and NumPy leaves that open."""
    return np.where((a == b) & np.signbit(a), a, np.where(a == b, b, np.fmin(a, b)))


def greatest(a, b):
    return -least(-a, -b)


def rounded(function, kind, mode="rn"):
    """The exact result, rounded once."""
    info = ml_dtypes.finfo(TYPES[kind])
    to_whole = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode]

    def one(*row):
        roughly = function(
            *(np.clip(x, -1.0, 1.0) if np.isfinite(x * 1.0) else np.float64(x) for x in row)
        )
        if not all(map(math.isfinite, row)) or (function is operator.truediv and not row[1]):
            return roughly
        if not (value := function(*map(Fraction, row))):
            return signed_zero(function, mode, *map(float, row))
        exponent = value.numerator.bit_length() - value.denominator.bit_length()
        exponent -= abs(value) < Fraction(2) ** exponent
        step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
        result, sign = to_whole(value / step) * step, 1 if value > 0 else -1
        stays = mode == "rz" or mode == ("rm" if sign > 0 else "rp")
        return (
            math.copysign(result, sign)
            if abs(result) <= float(info.max)
            else sign * (float(info.max) if stays else np.inf)
        )

    return lambda *columns: exact(one)(
        *(c.astype(float) if c.dtype.kind not in "iu" else c for c in columns)
    )


def float_cases():
    for kind in ("f16", "bf16", "f32", "f64"):
        one, two, is_wide = [kind], [kind] * 2, kind in ("f32", "f64")
        functions = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
        for mode in ("rn", "rz", "rm", "rp") if is_wide else ("rn",):
            for name, f in (functions | ({"div": operator.truediv} if is_wide else {})).items():
                yield f"{name}.{mode}.{kind}", kind, two, rounded(f, kind, mode)
            yield (
                f"fma.{mode}.{kind}",
                kind,
                [kind] * 3,
                rounded(lambda a, b, c: a * b + c, kind, mode),
            )
        yield from (
            (f"{name}.{kind}", kind, two, f) for name, f in (("min", least), ("max", greatest))
        )
        yield from (
            (f"{name}.{kind}", kind, one, f) for name, f in (("abs", np.abs), ("neg", np.negative))
        )
        yield f"setp.ge.{kind}", "pred", two, operator.ge
        yield f"setp.ltu.{kind}", "pred", two, lambda a, b: ~(a >= b)
        yield f"setp.ne.{kind}", "pred", two, lambda a, b: (a < b) | (a > b)
        if is_wide:
            yield f"sqrt.rn.{kind}", kind, one, np.sqrt
            yield f"rcp.rn.{kind}", kind, one, np.reciprocal
            yield f"copysign.{kind}", kind, two, lambda a, b: np.copysign(b, a)
            yield f"testp.finite.{kind}", "pred", one, np.isfinite
    approximated = {"sin": np.sin, "cos": np.cos, "lg2": np.log2, "ex2": np.exp2, "tanh": np.tanh}
    for name, f in (approximated | {"rsqrt": lambda a: 1 / np.sqrt(a)}).items():
        yield f"{name}.approx.f32", "f32", ["f32"], lambda a, f=f: f(a.astype(float))
    yield (
        "max.NaN.f32",
        "f32",
        ["f32"] * 2,
        lambda a, b: np.where(a == b, greatest(a, b), np.maximum(a, b)),
    )
    yield "add.sat.f32", "f32", ["f32"] * 2, lambda a, b: np.nan_to_num(np.clip(a + b, 0, 1))
    yield "mul.ftz.f32", "f32", ["f32"] * 2, lambda a, b: flushed(flushed(a) * flushed(b))
    yield "set.lt.u32.f32", "u32", ["f32"] * 2, lambda a, b: exact(operator.neg)(a < b)
    yield "mul.f16x2", "b32", ["b32"] * 2, lambda a, b: a.view("f2") * b.view("f2")


def clamped(function, kind):
    low, high = np.iinfo(TYPES[kind]).min, np.iinfo(TYPES[kind]).max
    return lambda a: exact(
        lambda x: max(min(function(x) if math.isfinite(x) else x, high), low) if x == x else 0
    )(a if a.dtype.kind in "iu" else a.astype(float))


def conversion_cases():
    modes = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
    for mode, to_whole in modes.items():
        for result, source in (
            ("f16", "f32"),
            ("bf16", "f32"),
            ("f32", "f64"),
            ("f16", "f64"),
            ("f32", "s64"),
            ("f64", "u64"),
            ("bf16", "s64"),
        ):
            yield (
                f"cvt.{mode}.{result}.{source}",
                result,
                [source],
                rounded(operator.pos, result, mode),
            )
        for result, source in (("s32", "f32"), ("u16", "f16"), ("u32", "f32")):
            yield f"cvt.{mode}i.{result}.{source}", result, [source], clamped(to_whole, result)
    for result, source in (
        ("f32", "f16"),
        ("f32", "bf16"),
        ("f64", "f32"),
        ("s64", "s16"),
        ("u16", "s64"),
        ("u64", "s32"),
        ("s32", "s8"),
    ):
        yield f"cvt.{result}.{source}", result, [source], lambda a, t=TYPES[result]: a.astype(t)
    for result, source in (("u16", "s32"), ("s32", "u64"), ("u64", "s64")):
        yield f"cvt.sat.{result}.{source}", result, [source], clamped(int, result)
    yield "cvt.rni.f32.f32", "f32", ["f32"], np.rint
    for name in ("e4m3", "e5m2"):
        dtype, top = TYPES[name], float(ml_dtypes.finfo(TYPES[name]).max)
        yield f"cvt.rn.f16x2.{name}x2", "b32", ["b16"], lambda a, t=dtype: a.view(t).astype("f2")
        yield (
            f"cvt.rn.satfinite.{name}x2.f32",
            "b16",
            ["f32"] * 2,
            lambda a, b, t=dtype, top=top: np.stack([b, a], 1).clip(-top, top).astype(t).ravel(),
        )


def register(kind, name):
    return f"%{name}{'p' if kind == 'pred' else max(8 * TYPES[kind].itemsize, 16)}"


def program(cases):
    """Each operand and each result is a row of 64-bit words."""
    lines = [
        f".reg .{kind} {', '.join(f'%{n}{end}' for n in 'abced')};"
        for kind, end in (("pred", "p"), ("b16", 16), ("b32", 32), ("b64", 64))
    ]
    lines += [
        ".reg .b64 %at;",
        "mov.u32 %a32, %tid.x; ld.param.u64 %at, [table]; mad.wide.u32 %at, %a32, 8, %at;",
    ]
    for i, (opcode, result, sources, _) in enumerate(cases):
        for j, (kind, name) in enumerate(zip(sources, "abce", strict=False)):
            own = register("b16" if kind == "pred" else kind, name)
            lines.append(f"ld.b{own[2:]} {own}, [%at+{(5 * i + j) * COUNT * 8}];")
            lines += [f"setp.ne.b16 %{name}p, {own}, 0;"] * (kind == "pred")
        lines.append(
            f"{opcode} {register(result, 'd')}, {', '.join(map(register, sources, 'abce'))};"
        )
        lines += ["selp.b16 %d16, 1, 0, %dp;"] * (result == "pred")
        own = register("b16" if result == "pred" else result, "d")
        lines.append(f"st.b{own[2:]} [%at+{(5 * i + 4) * COUNT * 8}], {own};")
    return ".entry k(.param .u64 table) {\n" + "\n".join(lines) + "\n}"


@pytest.mark.parametrize("family", [integer_cases, bit_cases, float_cases, conversion_cases])
def test_opcodes(family):
    with np.errstate(all="ignore"):
        cases = list(family())
        inputs = [[values(kind) for kind in sources] for _, _, sources, _ in cases]
        table, wrong = np.zeros((len(cases), 5, COUNT), np.uint64), []
        for row, columns in zip(table, inputs, strict=True):
            row[: len(columns)] = [column.view(f"u{column.itemsize}") for column in columns]
        assert not run_ptx(program(cases), table, block=COUNT, sm=89).findings
        for (opcode, result, _, reference), columns, row in zip(cases, inputs, table, strict=True):
            dtype, want = TYPES[result], reference(*columns)
            if isinstance(want, list) and result not in FLOATS:
                want = np.array([one % 2**64 for one in want], np.uint64)
            want = np.asarray(want) if len(want) > COUNT else np.asarray(want).astype(dtype)
            got = row[4].astype(f"u{dtype.itemsize}").view(want.dtype)
            # By their bits, which tell the two zeros apart. One NaN is as good as another.
            bits = f"u{got.itemsize}"
            differs = (got.view(bits) != want.view(bits)) & ((got == got) | (want == want))
            if differs.any():
                at = differs.argmax()
                wrong.append(
                    f"{opcode} of {[c[at % COUNT] for c in columns]}: {got[at]}, not {want[at]}"
                )
    assert not wrong, "\n".join(wrong)


def test_carries_make_a_wide_sum_and_difference():
    text = """.entry k(.param .u64 p) { .reg .b64 %at; .reg .b32 %r<6>;
        mov.u32 %r0, %tid.x; ld.param.u64 %at, [p]; mad.wide.u32 %at, %r0, 16, %at;
        ld.v4.u32 {%r0, %r1, %r2, %r3}, [%at];
        add.cc.u32 %r4, %r0, %r2; addc.u32 %r5, %r1, %r3;
        sub.cc.u32 %r0, %r0, %r2; subc.u32 %r1, %r1, %r3;
        st.v4.u32 [%at], {%r4, %r5, %r0, %r1}; }"""
    a, b = values("u64"), values("u64")
    run_ptx(text, pairs := np.stack([a, b], 1), block=COUNT)
    assert np.array_equal(pairs, np.stack([a + b, a - b], 1))
