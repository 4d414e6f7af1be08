"""The valid configurations of one variant, which may be far too many to hold in memory."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import UsageError
from gputool.spec.expressions import Expression
from gputool.spec.model import Configuration, Variant
from gputool.spec.plan import Value, assignments
from gputool.spec.planning import with_derived
from gputool.spec.problem import Problem

# A row for each configuration, holding the index of each parameter's value.
Points = NDArray[np.int16]
Point = tuple[int, ...]

# Rows filtered in one NumPy pass: a few MB for each temporary.
CHUNK_ROWS = 2**17
# How many points are put in order of their distance from the default.
NEAR_DEFAULT = 4096
# How long to look for a first valid configuration before calling the space empty.
PATIENCE_S = 8.0


class EmptySpace(UsageError):
    """No configuration meets the constraints."""


class Grid:
    """Named parameters with listed values. Subclasses say which combinations exist."""

    def __init__(self, name: str, parameters: Mapping[str, tuple[Value, ...]]) -> None:
        self.name, self.parameters = name, parameters

    def valid(self, points: Points) -> NDArray[np.bool_]:
        raise NotImplementedError

    def batches(self, rng: np.random.Generator) -> Iterator[Points]:
        """Every valid point once, in random order."""
        raise NotImplementedError

    def values_at(self, point: Point) -> dict[str, Value]:
        pairs = zip(self.parameters.items(), point, strict=True)
        return {name: values[index] for (name, values), index in pairs}

    def configuration_at(self, point: Point) -> Configuration:
        return Configuration(self.name, self.values_at(point))

    def point_of(self, values: Mapping[str, Value]) -> Point | None:
        """None unless `values` is a valid configuration of this space."""
        if set(values) != set(self.parameters) or any(
            values[name] not in listed for name, listed in self.parameters.items()
        ):
            return None
        point = tuple(listed.index(values[name]) for name, listed in self.parameters.items())
        return point if self.valid(np.array([point], np.int16))[0] else None

    def neighbours(self, point: Point) -> Points:
        """The valid points that differ from `point` in one parameter."""
        rows = [
            (*point[:column], index, *point[column + 1 :])
            for column, values in enumerate(self.parameters.values())
            for index in range(len(values))
            if index != point[column]
        ]
        points = np.array(rows, np.int16).reshape(len(rows), len(point))
        return points[self.valid(points)]


class Space(Grid):
    """A variant's parameters under its constraints, for one problem on one device."""

    def __init__(
        self,
        problem: Problem,
        variant: Variant,
        device: Mapping[str, Any],
        narrowed: Mapping[str, tuple[Value, ...]] | None = None,
    ) -> None:
        """`narrowed` has values to take in place of those that the variant lists."""
        narrowed = dict(narrowed or {})
        super().__init__(variant.name, variant.values_on(device) | narrowed)
        self.variant = variant
        self._held = {name: ",".join(map(str, values)) for name, values in narrowed.items()}
        self._fixed = {**problem.names, **device}
        self._conditions = (*variant.requires, *variant.constraints)
        self._columns = [
            np.array(values, object if any(isinstance(v, str) for v in values) else np.float64)
            for values in self.parameters.values()
        ]
        self._inputs = {name: {column} for column, name in enumerate(self.parameters)}
        for name, expression in variant.derived.items():
            self._inputs[name] = self._columns_of(expression)

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.parameters.values()))

    def valid(self, points: Points) -> NDArray[np.bool_]:
        mask = np.ones(len(points), bool)
        for condition in self._conditions:
            mask &= self._holds(condition, points)
        return mask

    def outwards_from_default(self) -> Iterator[Point]:
        """The first value of each parameter, then valid points that differ from that ever more."""
        first = np.zeros((1, len(self.parameters)), np.int16)
        if self.valid(first)[0]:
            yield tuple(first[0].tolist())
        points = next(self.batches(np.random.default_rng(0)))
        points = points[np.argsort(np.count_nonzero(points, axis=1), kind="stable")[:NEAR_DEFAULT]]
        order = np.lexsort((*points.T, points.sum(axis=1), np.count_nonzero(points, axis=1)))
        yield from (tuple(points[i].tolist()) for i in order)

    def batches(self, rng: np.random.Generator) -> Iterator[Points]:
        """Adds one parameter at a time, and drops a row as soon as a constraint can judge it.

        A batch is empty where PATIENCE_S of searching found nothing more.
        """
        order = self._binding_order()
        due: list[list[Expression]] = [[] for _ in range(len(order) + 1)]
        for condition in self._conditions:
            level = max((order.index(c) + 1 for c in self._columns_of(condition)), default=0)
            due[level].append(condition)
        culprit: tuple[int, Expression] | None = None

        def extend(points: Points, level: int) -> Iterator[Points]:
            nonlocal culprit
            for condition in due[level]:
                points = points[self._holds(condition, points)]
                if not len(points):
                    if culprit is None or level >= culprit[0]:
                        culprit = (level, condition)
                    yield points
                    return
            points = points[rng.permutation(len(points))]
            if level == len(order):
                yield points
                return
            count = len(self._columns[order[level]])
            step = max(1, CHUNK_ROWS // count)
            for start in range(0, len(points), step):
                grown = np.repeat(points[start : start + step], count, axis=0)
                grown[:, order[level]] = np.tile(np.arange(count), len(grown) // count)
                yield from extend(grown, level + 1)

        found, searched = False, 0.0
        resumed = time.monotonic()
        for batch in extend(np.zeros((1, len(order)), np.int16), 0):
            searched = time.monotonic() - resumed
            if len(batch) or (found and searched > PATIENCE_S):
                found = True
                yield batch
                resumed = time.monotonic()
            elif searched > PATIENCE_S:
                break
        if not found and culprit is not None:
            condition = culprit[1]
            extent = f" found in {PATIENCE_S:g} s" if searched > PATIENCE_S else ""
            advice = "List values that meet it, or change the sizes."
            if self._held:
                extent, advice = f"{extent} with {assignments(self._held)}", "Set other values."
            raise EmptySpace(
                f"{condition.where}: '{condition}' leaves no valid configuration{extent}. {advice}"
            )

    def _binding_order(self) -> list[int]:
        """Parameters of the cheapest constraints come first, so that pruning starts early."""
        order: list[int] = []
        pending = [self._columns_of(condition) for condition in self._conditions]
        while pending := [columns - set(order) for columns in pending if columns - set(order)]:
            order += sorted(min(pending, key=lambda c: math.prod(len(self._columns[i]) for i in c)))
        return order + [column for column in range(len(self._columns)) if column not in order]

    def _columns_of(self, expression: Expression) -> set[int]:
        return set().union(*(self._inputs.get(name, ()) for name in expression.names))

    def _holds(self, condition: Expression, points: Points) -> NDArray[np.bool_]:
        used = self._columns_of(condition)
        names: dict[str, Any] = dict(self._fixed)
        for column, name in enumerate(self.parameters):
            values = self._columns[column]
            names[name] = values[points[:, column]] if column in used else values[0]
        if not condition.names.isdisjoint(self.variant.derived):
            names = with_derived(names, self.variant.derived)
        return np.broadcast_to(condition.holds(names), len(points))
