"""What is left of a variant's conditions once all but the sizes is known."""

import ast
import copy
from collections.abc import Iterable, Mapping
from typing import Any

from gputool.spec.expressions import Expression
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem


class _Substitution(ast.NodeTransformer):
    def __init__(self, values: Mapping[str, Any], derived: Mapping[str, Expression]) -> None:
        self._values, self._derived = values, derived

    def visit_Call(self, node: ast.Call) -> ast.Call:
        return ast.Call(node.func, [self.visit(argument) for argument in node.args], [])

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._derived:
            return self.visit(copy.deepcopy(self._derived[node.id].tree))
        if node.id not in self._values:
            return node
        # Parsed, so that a negative number gets brackets where it needs them.
        return ast.parse(repr(self._values[node.id]), mode="eval").body


def in_sizes(
    expressions: Iterable[Expression],
    problem: Problem,
    configuration: Configuration,
    device: Mapping[str, Any],
) -> list[ast.expr]:
    """Each with every name replaced by its value or its definition, but for those of sizes."""
    spec = problem.spec
    derived = {**spec.derived, **spec.variants[configuration.variant].derived}
    values = {name: value for name, value in problem.names.items() if name not in spec.sizes}
    substitution = _Substitution({**values, **device, **configuration.parameters}, derived)
    return [substitution.visit(copy.deepcopy(expression.tree)) for expression in expressions]


def has_names(tree: ast.expr) -> bool:
    functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return any(isinstance(node, ast.Name) and node not in functions for node in ast.walk(tree))


def size_conditions(
    problem: Problem, configuration: Configuration, device: Mapping[str, Any]
) -> list[str]:
    """Those of its variant's `requires` and `constraints` that hold at some sizes only."""
    variant = problem.spec.variants[configuration.variant]
    trees = in_sizes((*variant.requires, *variant.constraints), problem, configuration, device)
    return list(dict.fromkeys(ast.unparse(tree) for tree in trees if has_names(tree)))
