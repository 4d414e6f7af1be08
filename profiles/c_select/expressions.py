"""Translates the expressions of `kernel.yaml` into C. Only the sizes are left open."""

import ast
import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from gputool.spec.expressions import Expression
from gputool.spec.plan import Value

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.USub: "-", ast.UAdd: "+"}
_DIVISIONS = {ast.Div: "div", ast.FloorDiv: "floor_div", ast.Mod: "mod"}
_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
MAX_WHOLE_EXPONENT = 64


@dataclass(frozen=True)
class Open:
    """A value that depends on the sizes. C holds every number as a double."""

    code: str
    # Whether Python would hold it as a float, and so write it with a point.
    is_float: bool = False


class Unknown(Exception):
    """A name has no value. It is a fact of a device that the profile does not record."""


Term = Value | Open


def code_of(term: Term) -> str:
    if isinstance(term, Open):
        return term.code
    if isinstance(term, str) or math.isnan(term):
        return "gputool_div(0, 0)"
    return f"gputool_div({math.copysign(1, term)}, 0)" if math.isinf(term) else f"({float(term)!r})"


def whole_code_of(term: Term) -> str:
    """As a long long, with bits that a double lacks. An open term is known to be in range."""
    if isinstance(term, Open):
        return f"(long long){term.code}"
    # The least long long has no literal.
    signed = (int(term) + 2**63) % 2**64 - 2**63
    return f"{signed}LL" if signed >= 0 else f"{signed + 1}LL - 1"


def translated(expression: Expression, names: Mapping[str, Term], is_exact: bool = True) -> Term:
    """An exact one sets C's `bad` where Python's would raise. A condition is never exact."""
    if missing := expression.names - set(names):
        raise Unknown(min(missing))
    if not any(isinstance(names[name], Open) for name in expression.names):
        return expression.value(names) if is_exact else int(expression.holds(names))
    return _Translator(names, is_exact).read(expression.tree)


def _is_float(*terms: Term) -> bool:
    return any(isinstance(term, float) or getattr(term, "is_float", False) for term in terms)


@dataclass(frozen=True)
class _Translator:
    names: Mapping[str, Term]
    is_exact: bool

    def read(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(int() | float() | str() as value):
                return self._operand(value)
            case ast.Name(name):
                return self._operand(self.names[name])
            case ast.UnaryOp(ast.Not(), operand):
                return Open(f"(double)({code_of(self.read(operand))} == 0)")
            case ast.UnaryOp(sign, operand):
                term = self.read(operand)
                return Open(f"({_SIGNS[type(sign)]}{code_of(term)})", _is_float(term))
            case ast.BinOp(left, symbol, right):
                return self._binary(self.read(left), type(symbol), self.read(right))
            case ast.BoolOp(word, operands):
                joint = " && " if isinstance(word, ast.And) else " || "
                return Open(
                    f"(double)({joint.join(_truth(self.read(operand)) for operand in operands)})"
                )
            case ast.Compare(left, symbols, rest):
                pairs = itertools.pairwise(map(self.read, (left, *rest)))
                return Open(f"(double)({' && '.join(map(_compared, symbols, pairs))})")
            case ast.Call(ast.Name("next_pow2"), [operand]):
                return self._checked(f"gputool_next_pow2({code_of(self.read(operand))})", False)
            case ast.Call(ast.Name(function), operands):
                call = functools.partial(self._call, function)
                return functools.reduce(call, map(self.read, operands))
        raise AssertionError(f"unchecked node {node}")

    def _operand(self, term: Term) -> Term:
        is_rounded = isinstance(term, int) and float(term) != term
        return self._checked(code_of(term), False) if is_rounded else term

    def _checked(self, code: str, is_float: bool) -> Open:
        return Open(f"gputool_exact(&bad, {code})" if self.is_exact else f"({code})", is_float)

    def _call(self, function: str, a: Term, b: Term) -> Term:
        is_float = function == "div" or _is_float(a, b)
        return self._checked(f"gputool_{function}({code_of(a)}, {code_of(b)})", is_float)

    def _binary(self, a: Term, symbol: type[ast.operator], b: Term) -> Term:
        if symbol in _DIVISIONS:
            return self._call(_DIVISIONS[symbol], a, b)
        if symbol is not ast.Pow:
            return self._checked(f"{code_of(a)} {_SIGNS[symbol]} {code_of(b)}", _is_float(a, b))
        if isinstance(b, int) and 0 <= b <= MAX_WHOLE_EXPONENT:
            return self._checked(f"gputool_whole_pow({code_of(a)}, {b})", _is_float(a))
        return self._checked(f"pow({code_of(a)}, {code_of(b)})", _is_float(a, b))


def _truth(term: Term) -> str:
    return f"{term.code} != 0" if isinstance(term, Open) else str(int(bool(term)))


def _compared(symbol: ast.cmpop, sides: tuple[Term, Term]) -> str:
    if any(isinstance(side, str) for side in sides):
        return str(int((sides[0] == sides[1]) == isinstance(symbol, ast.Eq)))
    return f"{code_of(sides[0])} {_COMPARISONS[type(symbol)]} {code_of(sides[1])}"
