"""The maths functions that PTX calls as `__nv_NAME`. They are computed by the host's C library."""

import functools
import re

from gputool.emulator.ptx import arithmetic
from gputool.emulator.ptx.formulas import Formula, typed

_OF_ONE = (
    "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor "
    "lgamma log log10 log1p log2 logb nearbyint rint round sin sinh sqrt tan tanh tgamma trunc"
)
_OF_TWO = "atan2 copysign fdim fmax fmin fmod hypot pow remainder"
# Each works in double precision. A float version has an f after its name.
_REAL = {
    **{name: f"__builtin_{name}(a)" for name in _OF_ONE.split()},
    **{name: f"__builtin_{name}(a, b)" for name in _OF_TWO.split()},
    **{name: f"{name}(a)" for name in ("j0", "j1", "y0", "y1")},
    "exp10": "__builtin_pow(10, a)",
    "rsqrt": "1 / __builtin_sqrt(a)",
    "rcbrt": "1 / __builtin_cbrt(a)",
    "rhypot": "1 / __builtin_hypot(a, b)",
    "norm3d": "__builtin_hypot(__builtin_hypot(a, b), c)",
    "rnorm3d": "1 / __builtin_hypot(__builtin_hypot(a, b), c)",
    "norm4d": "__builtin_hypot(__builtin_hypot(a, b), __builtin_hypot(c, e))",
    "rnorm4d": "1 / __builtin_hypot(__builtin_hypot(a, b), __builtin_hypot(c, e))",
    "sinpi": "sin_of_turns(a, 0)",
    "cospi": "sin_of_turns(a, 1)",
    "erfcx": "scaled_erfc(a)",
    "cyl_bessel_i0": "modified_bessel(0, a)",
    "cyl_bessel_i1": "modified_bessel(1, a)",
    "erfinv": "inverse_erf(a)",
    "erfcinv": "inverse_erfc(a)",
    "normcdf": "__builtin_erfc(-a / ROOT_TWO) / 2",
    "normcdfinv": "-ROOT_TWO * inverse_erfc(2.0 * a)",
    "fdivide": "a / b",
    "saturate": "SATURATED(a)",
}
# Where T is the float type, and F the ending of its functions in C.
_MIXED = {
    "fma": ("T d", "T a, T b, T c", "__builtin_fmaF(a, b, c)"),
    "nextafter": ("T d", "T a, T b", "__builtin_nextafterF(a, b)"),
    "ldexp": ("T d", "T a, s32 b", "__builtin_ldexpF(a, b)"),
    "scalbn": ("T d", "T a, s32 b", "__builtin_ldexpF(a, b)"),
    "powi": ("T d", "T a, s32 b", "__builtin_pow(a, b)"),
    "jn": ("T d", "s32 a, T b", "jn(a, b)"),
    "yn": ("T d", "s32 a, T b", "yn(a, b)"),
    "ilogb": ("s32 d", "T a", "__builtin_ilogbF(a)"),
    "llrint": ("s64 d", "T a", "__builtin_llrintF(a)"),
    "llround": ("s64 d", "T a", "__builtin_llroundF(a)"),
    "isnan": ("s32 d", "T a", "a != a"),
    "isinf": ("s32 d", "T a", "__builtin_fabs(a) == INF"),
    "finite": ("s32 d", "T a", "__builtin_fabs(a) < INF"),
    "isfinite": ("s32 d", "T a", "__builtin_fabs(a) < INF"),
    "signbit": ("s32 d", "T a", "__builtin_signbit(a) != 0"),
}
_TYPES = {"float": "f32", "double": "f64", "int": "s32", "uint": "u32", "ll": "s64", "ull": "u64"}
_SAME_AS = {
    **{"abs": "abs.s32", "llabs": "abs.s64", "mulhi": "mul.hi.s32", "umulhi": "mul.hi.u32"},
    **{"mul64hi": "mul.hi.s64", "umul64hi": "mul.hi.u64", "mul24": "mul24.lo.s32"},
    **{"umul24": "mul24.lo.u32", "sad": "sad.s32", "usad": "sad.u32"},
    **{name: f"{name}.b32" for name in ("clz", "popc", "brev")},
    **{f"{name}ll": f"{name}.b64" for name in ("clz", "popc", "brev")},
}


@functools.cache
def formula_of(symbol: str) -> Formula | None:
    if (name := symbol.removeprefix("__nv_")) == symbol:
        return None
    if opcode := _SAME_AS.get(name) or _opcode_with_rounding(name):
        return arithmetic.formula_of(opcode)
    name = name.removeprefix("fast_")
    for stem, kind in (
        (name, "f64"),
        (name.removesuffix("f"), "f32"),
        (name.removesuffix("d"), "f64"),
    ):
        if value := _REAL.get(stem):
            sources = "".join(sorted(set(re.findall(r"\b[abce]\b", value))))
            return Formula(f"{kind} d", typed(kind, sources), f"d = {value};")
        if stem in _MIXED:
            results, sources, value = (re.sub(r"\bT\b", kind, part) for part in _MIXED[stem])
            value = value.replace("F(", "f(" if kind == "f32" else "(")
            return Formula(results, sources, f"d = {value};")
    return None


def _opcode_with_rounding(name: str) -> str | None:
    """For names such as fadd_rz and float2int_rn."""
    stem, _, mode = name.rpartition("_")
    if not (rounding := {"rn": "rn", "rz": "rz", "ru": "rp", "rd": "rm"}.get(mode)):
        return None
    stem = {"fma": "dfma", "fmaf": "ffma"}.get(stem, stem)
    if found := re.fullmatch(r"([fd])(add|sub|mul|div|rcp|sqrt|fma)", stem):
        return f"{found[2]}.{rounding}.{'f32' if found[1] == 'f' else 'f64'}"
    source, result = (_TYPES.get(part) for part in stem.partition("2")[::2])
    if not (source and result):
        return None
    return f"cvt.{rounding}{'' if result[0] == 'f' else 'i'}.{result}.{source}"
