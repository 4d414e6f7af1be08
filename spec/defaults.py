"""Lists what a variant's default configuration can be, for an export that must choose it later."""

import ast
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from gputool.spec.expressions import Expression
from gputool.spec.model import Configuration, Variant
from gputool.spec.problem import Problem
from gputool.spec.size_conditions import has_names, in_sizes
from gputool.spec.space import EmptySpace, Space

MOST_TRIED, MOST_DEFAULTS = 512, 32


def possible_defaults(
    problem: Problem, variant: Variant, device: Mapping[str, Any], limits: Sequence[Expression] = ()
) -> dict[Configuration, list[str]]:
    """Each with its conditions on the sizes. At any sizes the default is the first that meets them.

    `limits` are further conditions. One with no conditions ends the list.
    """
    conditions, first = (*variant.requires, *variant.constraints, *limits), variant.first_values
    trees = in_sizes(conditions, problem, Configuration(variant.name, first), device)
    varying = [
        condition for condition, tree in zip(conditions, trees, strict=True) if has_names(tree)
    ]
    fixed = tuple(condition for condition in conditions if condition not in varying)
    space = Space(problem, dataclasses.replace(variant, requires=(), constraints=fixed), device)
    found: dict[Configuration, list[str]] = {}
    try:
        for point in itertools.islice(space.outwards_from_default(), MOST_TRIED):
            configuration = space.configuration_at(point)
            texts = list(map(ast.unparse, in_sizes(varying, problem, configuration, device)))
            if texts not in found.values():
                found[configuration] = texts
            if not texts or len(found) == MOST_DEFAULTS:
                break
    except EmptySpace:
        return {}
    return found
