"""The expression language of `kernel.yaml`.

One tree has two readings. Sizes and launch geometry need exact integers. Conditions are evaluated
over NumPy arrays, so that a million configurations are filtered in milliseconds.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import UsageError, unknown

MAX_CHARACTERS = 1000
MAX_NODES = 400
MAX_BITS = 128
QUOTE_IT = 'YAML splits at a comma inside [...] and {...}. Quote the expression: "ceil_div(n, 64)".'

_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# The least and the most arguments of each.
FUNCTIONS = {"ceil_div": (2, 2), "min": (2, MAX_NODES), "max": (2, MAX_NODES), "next_pow2": (1, 1)}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Call, ast.Name, ast.Constant)
_ALLOWED = (*_STRUCTURE, *_ARITHMETIC, *_COMPARISONS, ast.And, ast.Or, ast.Not, ast.Load)


class Expression:
    """A checked expression. `where` names its file and field in every error."""

    def __init__(self, source: str | float, known: Collection[str], where: str) -> None:
        self.text = " ".join(str(source).split())
        self.where = where
        self.names: frozenset[str] = frozenset()
        self.tree = self._parse() if isinstance(source, str) else ast.Constant(source)
        self.names = self._check(known)
        self._check_constants()

    @classmethod
    def of_text(cls, text: str, where: str) -> "Expression":
        """One whose value is this text."""
        made = cls(0, (), where)
        made.text, made.tree = text, ast.Constant(text)
        return made

    def __str__(self) -> str:
        return self.text

    def value(self, names: Mapping[str, Any]) -> Any:
        """The exact value."""
        return self._exact(self.tree, names)

    def _exact(self, node: ast.expr, names: Mapping[str, Any]) -> Any:
        try:
            return _Exact(names).read(node)
        except ZeroDivisionError:
            raise self._error("divides by zero", names) from None
        except OverflowError:
            raise self._error(f"is too large (the limit is 2**{MAX_BITS})", names) from None
        except TypeError:
            raise self._error("does arithmetic on what is not a real number", names) from None

    def integer(self, names: Mapping[str, Any]) -> int:
        value = self.value(names)
        if isinstance(value, str) or value % 1 != 0:
            raise self._error(f"is {value}, not a whole number. Use // or ceil_div", names)
        return int(value)

    def values(self, names: Mapping[str, Any]) -> NDArray[Any]:
        """The value for names that may be arrays, in float64. Dividing by zero is no error."""
        try:
            with np.errstate(all="ignore"):
                return np.asarray(_Elementwise(names).read(self.tree))
        except (TypeError, ValueError):
            raise self._error("does arithmetic on what is not a real number", {}) from None

    def holds(self, names: Mapping[str, Any]) -> NDArray[np.bool_]:
        return self.values(names).astype(bool)

    def _check_constants(self) -> None:
        """Evaluates each part that uses no name, so that `9**9**9` is refused on reading."""
        for node in ast.walk(self.tree):
            names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
            if (
                isinstance(node, ast.BinOp | ast.Constant)
                and set(names) <= set(FUNCTIONS) - self.names
            ):
                self._exact(node, {})

    def _error(self, problem: str, names: Mapping[str, Any]) -> UsageError:
        values = ", ".join(f"{name}={names[name]}" for name in sorted(self.names & set(names)))
        return UsageError(f"{self.where}: '{self.text}' {problem}{values and f' ({values})'}.")

    def _parse(self) -> ast.expr:
        if len(self.text) > MAX_CHARACTERS:
            raise UsageError(f"{self.where}: longer than {MAX_CHARACTERS} characters. Shorten it.")
        if self.text.count("(") != self.text.count(")"):
            raise UsageError(f"{self.where}: '{self.text}' has unbalanced brackets. {QUOTE_IT}")
        try:
            return ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            advice = "Write arithmetic and comparisons, joined by and, or, not"
            raise self._error(f"is not an expression. {advice}", {}) from None

    def _check(self, known: Collection[str]) -> frozenset[str]:
        """Refuses all that is not in the language, and returns the names that are used."""
        nodes = list(ast.walk(self.tree))
        if len(nodes) > MAX_NODES:
            raise self._error(f"has more than {MAX_NODES} parts. Move some to `derived`", {})
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        equalities = [
            operand
            for node in nodes
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq)
            for operand in (node.left, node.comparators[0])
        ]
        for node in nodes:
            literals = (int, float, str) if node in equalities else (int, float)
            if not isinstance(node, _ALLOWED) or (
                isinstance(node, ast.Constant) and not isinstance(node.value, literals)
            ):
                allowed = f"+ - * / // % **, comparisons, and, or, not, {', '.join(FUNCTIONS)}"
                raise self._error(f"is not allowed. Use only numbers, names, {allowed}", {})
        for call in calls:
            function = ast.unparse(call.func)
            if function not in FUNCTIONS:
                raise UsageError(f"{self.where}: {unknown('function', function, FUNCTIONS)}")
            least, most = FUNCTIONS[function]
            if not least <= len(call.args) <= most:
                count = "one argument" if least == 1 else "two arguments"
                raise self._error(f"needs {count} for {function}", {})
        called = [call.func for call in calls]
        used = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
        for name in used:
            if name not in known:
                raise UsageError(f"{self.where}: {unknown('name', name, known)}")
        return frozenset(used)


class _Exact:
    """Reads a tree with Python's numbers, refusing any that grow past MAX_BITS."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names

    def read(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return self.leaf(value)
            case ast.Name(name):
                return self.leaf(self.names[name])
            case ast.UnaryOp(ast.Not(), operand):
                return 1 - self.join(True, [operand])
            case ast.UnaryOp(sign, operand):
                return self.apply(_ARITHMETIC[type(sign)], operand)
            case ast.BinOp(left, symbol, right):
                return self.apply(_ARITHMETIC[type(symbol)], left, right)
            case ast.BoolOp(word, operands):
                return self.join(isinstance(word, ast.And), operands)
            case ast.Compare(left, symbols, rest):
                sides = [self.read(side) for side in (left, *rest)]
                pairs = zip(symbols, sides, sides[1:], strict=False)
                outcomes = [_COMPARISONS[type(symbol)](a, b) for symbol, a, b in pairs]
                return self.leaf(functools.reduce(operator.and_, outcomes))
            case ast.Call(ast.Name("ceil_div"), operands):
                return self.apply(lambda a, b: -(-a // b), *operands)
            case ast.Call(ast.Name("next_pow2"), operands):
                return self.apply(self.next_power, *operands)
            case ast.Call(ast.Name(function), operands):
                return self.apply(self.extreme(function), *operands)
        raise AssertionError(f"unchecked node {node}")

    def leaf(self, value: Any) -> Any:
        return self.bounded(int(value)) if isinstance(value, int) else value

    def join(self, conjunction: bool, operands: list[ast.expr]) -> Any:
        return int((all if conjunction else any)(self.read(operand) for operand in operands))

    def extreme(self, function: str) -> Callable[..., Any]:
        return min if function == "min" else max

    def next_power(self, value: Any) -> Any:
        if value != value:
            raise TypeError
        return 2 ** (max(math.ceil(value), 1) - 1).bit_length()

    def apply(self, function: Callable[..., Any], *operands: ast.expr) -> Any:
        values = [self.read(operand) for operand in operands]
        if any(isinstance(value, str) for value in values):
            raise TypeError
        if function is operator.pow and abs(values[0]) > 1 and values[1] > MAX_BITS:
            raise OverflowError
        return self.bounded(function(*values))

    def bounded(self, value: Any) -> Any:
        if isinstance(value, complex):
            raise TypeError
        if abs(value) > 2**MAX_BITS:
            raise OverflowError
        return value


class _Elementwise(_Exact):
    """Reads a tree over arrays. Floats cannot run away, and are exact below 2**53."""

    def leaf(self, value: Any) -> Any:
        array = np.asarray(value)
        return array.astype(np.float64, copy=False) if array.dtype.kind in "biuf" else array

    def join(self, conjunction: bool, operands: list[ast.expr]) -> Any:
        truths = [np.asarray(self.read(operand)).astype(bool) for operand in operands]
        return self.leaf(functools.reduce(operator.and_ if conjunction else operator.or_, truths))

    def extreme(self, function: str) -> Callable[..., Any]:
        pairwise = np.minimum if function == "min" else np.maximum
        return lambda *values: functools.reduce(pairwise, values)

    def next_power(self, value: Any) -> Any:
        return np.ldexp(1.0, np.frexp(np.maximum(np.ceil(value), 1) - 1)[1])

    def apply(self, function: Callable[..., Any], *operands: ast.expr) -> Any:
        return function(*(np.asarray(self.read(operand), np.float64) for operand in operands))
