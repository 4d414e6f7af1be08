"""Numbers as PTX writes them."""

import ast
import operator
import re
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from gputool.emulator.ptx.opcodes import BITS

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.LShift: lambda value, count: value << min(count, 64),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_HEX_FLOAT = re.compile(r"(-?)0(?:[fF]([0-9a-fA-F]{8})|[dD]([0-9a-fA-F]{16}))")
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")


def whole_number(text: str) -> int:
    """Raises ValueError if it is none."""
    if text.isdecimal() and (text[0] != "0" or text == "0"):
        return int(text)
    text = re.sub(r"\b0(?=\d)", "0o", re.sub(r"(?<=[\da-fA-F])U\b", "", text))
    try:
        return _evaluate(ast.parse(text.replace("WARP_SZ", "32").strip()[:200], mode="eval").body)
    except (SyntaxError, KeyError, ZeroDivisionError):
        raise ValueError(f"`{text[:60]}` is not declared") from None


def _evaluate(node: ast.expr) -> int:
    match node:
        case ast.Constant(int() as value):
            return value
        case ast.BinOp(left, op, right):
            return int(_OPERATORS[type(op)](_evaluate(left), _evaluate(right)))
        case ast.UnaryOp(op, operand):
            return int(_OPERATORS[type(op)](_evaluate(operand)))
    raise KeyError(node)


def literal_bits(text: str, kind: str) -> int:
    """The bits that a literal has as an operand of this type."""
    if found := _HEX_FLOAT.fullmatch(text):
        digits = found[2] or found[3]
        if 4 * len(digits) == BITS[kind] or kind not in ("f32", "f64"):
            return int(digits, 16) ^ (len(found[1]) << 4 * len(digits) - 1)
        (value,) = struct.unpack(">f" if found[2] else ">d", bytes.fromhex(digits))
        value = -value if found[1] else value
    elif _DECIMAL.fullmatch(text):
        value = float(text)
    elif kind not in ("f32", "f64"):
        return whole_number(text)
    else:
        value = float(whole_number(text))
    width = max(BITS[kind] // 8, 2)
    with np.errstate(over="ignore"):
        return int(np.array(value, f"f{min(width, 8)}").view(f"u{min(width, 8)}"))
