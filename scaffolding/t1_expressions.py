"""Reads the Python in a T1 file, as far as that can be done without running it."""

import ast
from collections.abc import Collection, Mapping, Sequence

from gputool.messages.errors import UsageError
from gputool.spec.expressions import MAX_CHARACTERS, Expression
from gputool.spec.plan import Value
from gputool.spec.schema import MAX_VALUES

MAX_LIST_CHARACTERS = 2**16


def _parse(text: str, limit: int) -> ast.expr:
    try:
        if len(text) <= limit:
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise UsageError(f"it is not an expression of at most {limit:,} characters")


def values_of(text: str) -> list[Value]:
    """Of lists, `range`, sums of those, and comprehensions over them."""
    try:
        return list(dict.fromkeys(_listed(_parse(text, MAX_LIST_CHARACTERS))))
    except RecursionError:
        raise UsageError("it is nested too deeply") from None


def _number(node: ast.expr, names: Mapping[str, Value]) -> Value:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    value: Value = Expression(ast.unparse(node), names, "a value").value(names)
    return value


def _listed(node: ast.expr) -> Sequence[Value]:
    values: Sequence[Value]
    match node:
        case ast.List(items) | ast.Tuple(items):
            values = [_number(item, {}) for item in items]
        case ast.BinOp(left, ast.Add(), right):
            values = [*_listed(left), *_listed(right)]
        case ast.Call(ast.Name("list"), [inner], []):
            values = _listed(inner)
        case ast.Call(ast.Name("range"), ends, []) if 1 <= len(ends) <= 3:
            whole = [Expression(ast.unparse(end), (), "a value").integer({}) for end in ends]
            values = range(*whole)[: MAX_VALUES + 1] if whole[2:] != [0] else []
        case ast.ListComp(item, [ast.comprehension(ast.Name(name), inner, conditions)]):
            turns = [{name: value} for value in _listed(inner)]
            kept = (
                turn for turn in turns if all(_number(condition, turn) for condition in conditions)
            )
            values = [_number(item, turn) for turn in kept]
        case _:
            raise UsageError("it is not a list, a range, or a comprehension over one")
    if not 1 <= len(values) <= MAX_VALUES:
        raise UsageError(f"it does not have between 1 and {MAX_VALUES} values")
    return values


class Translator(ast.NodeTransformer):
    """Rewrites what T1 allows and `kernel.yaml` does not."""

    def __init__(self, parameters: Mapping[str, list[Value]], sizes: Collection[str]) -> None:
        self._parameters, self._sizes = parameters, list(sizes)

    def __call__(self, source: object) -> Value:
        text = ast.unparse(self.visit(_parse(str(source), MAX_CHARACTERS)))
        Expression(text, [*self._parameters, *self._sizes], "it")
        return int(text) if text.isdigit() else text

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match node:
            case ast.Subscript(ast.Name("ProblemSize"), ast.Constant(int(axis))):
                return ast.Name(self._sizes[axis]) if axis < len(self._sizes) else node
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("max" | "min" as pick), [ast.Name(name)]):
                numbers = [v for v in self._parameters.get(name, ()) if not isinstance(v, str)]
                return ast.Constant((max if pick == "max" else min)(numbers)) if numbers else node
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(
                left, [ast.In() | ast.NotIn() as test], [ast.List() | ast.Tuple() as of]
            ):
                is_in = isinstance(test, ast.In)
                each = [
                    ast.Compare(left, [ast.Eq() if is_in else ast.NotEq()], [x]) for x in of.elts
                ]
                return ast.BoolOp(ast.Or() if is_in else ast.And(), [*each])
        return node
