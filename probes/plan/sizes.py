"""Chooses the sizes at which one configuration is most likely to go wrong."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gputool.messages.errors import UsageError
from gputool.probes.plan.effort import USUAL, Effort
from gputool.probes.plan.forecast import RUNG
from gputool.spec.model import Configuration
from gputool.spec.planning import make_plan, with_derived
from gputool.spec.problem import Problem

LARGEST_TILE = 4096
# Vector and warp widths, which kernels assume without a parameter for them.
COMMON_TILES = (4, 32)
# The work in a case that is small whatever the effort.
SMALL_WORK = USUAL.small_work
# Enough elements to meet rare values, with no size so long that quadratic work hurts.
ROOMY_ELEMENTS = 2**16
ROOMY_LONGEST = 2053
# Far enough past the power of two that whole blocks lie beyond it.
OVERSHOOT = 1 + 2**-8
# How far from a wanted size to look for one that is allowed. Below counts 4 times as far as above.
REACHES = (64, 4096)
Sizes = dict[str, int]


class SizeChooser:
    def __init__(
        self,
        base: Problem,
        configuration: Configuration,
        device: Mapping[str, Any],
        seed: int,
        constrained: bool = True,
    ) -> None:
        self.base = base.under(configuration.parameters)
        self._configuration = configuration
        self._variant = base.spec.variants[configuration.variant]
        self._device = device
        self._constraints = self._variant.constraints if constrained else ()
        self._rng = np.random.default_rng(abs(seed))
        self._rules = base.spec.sizes
        self.free = [name for name, rule in self._rules.items() if rule.verify_up_to is None]
        self._steps = {name: self._grid_steps(name) for name in self.free}
        listed = [v for v in configuration.parameters.values() if isinstance(v, int)]
        every = {*listed, *COMMON_TILES, *itertools.chain(*self._steps.values())}
        self.tiles = sorted(tile for tile in every if 2 <= tile <= LARGEST_TILE)

    def _names(self, sizes: Mapping[str, Any]) -> dict[str, Any]:
        """Every name an expression can use, where one size may be an array of candidates."""
        names = with_derived({**self.base.names, **sizes}, self.base.spec.derived)
        names |= {**self._device, **self._configuration.parameters}
        return with_derived(names, self._variant.derived)

    def _grid_steps(self, name: str) -> list[int]:
        """How much of this size one work-group covers: where each grid first grows."""
        extents = np.arange(1, LARGEST_TILE + 2)
        names = self._names(dict.fromkeys(self.free, 1) | {name: extents})
        steps = set()
        for launch in self._variant.launches:
            for expression in (*launch.grid, *launch.block):
                values = np.broadcast_to(expression.values(names), extents.shape)
                steps.add(int((values != values[0]).argmax()))
            steps.update(int(size.values(names).flat[0]) for size in launch.block)
        return sorted(step for step in steps if step > 1)

    def _grids_at(self, name: str, extents: list[int]) -> Iterator[Any]:
        """For each axis of each launch, its work-groups at these extents of one size."""
        names = self._names(dict.fromkeys(self.free, 1) | {name: np.array(extents)})
        for launch in self._variant.launches:
            for axis in launch.grid:
                yield np.broadcast_to(axis.values(names), len(extents))

    def widens_grid(self, name: str) -> bool:
        """Whether a long extent of this size needs more work-groups than a moderate one."""
        return any(long > 256 * short for short, long in self._grids_at(name, [2**12, 2**24]))

    def meets_grid_cap(self, name: str, extent: int) -> bool:
        """Whether the grid stops growing between the rung below this extent and it."""
        grids = self._grids_at(name, [extent // RUNG, extent, 2 * extent])
        return any(below < here == above for below, here, above in grids)

    def is_valid(self, problem: Problem) -> bool:
        try:
            make_plan(problem, self._configuration, self._device)
        except UsageError:
            return False
        return True

    def nearest(self, wanted: Mapping[str, int]) -> Problem:
        """The sizes closest to `wanted` that meet the conditions of the kernel and the variant."""
        target = dict(self.base.sizes)
        for name, extent in wanted.items():
            rule = self._rules[name]
            target[name] = max(rule.min, extent if rule.max is None else min(extent, rule.max))
        conditions = (*self.base.spec.requires, *self._variant.requires, *self._constraints)

        def allowed(sizes: Mapping[str, Any]) -> Any:
            names = self._names(sizes) if conditions else {}
            return np.logical_and.reduce(
                np.broadcast_arrays(True, *(c.holds(names) for c in conditions))
            )

        if allowed(target):
            return self.base.resized(target)
        # Sizes that must be equal cannot move one at a time.
        square = {**self.base.sizes, **dict.fromkeys(self.free, max(target.values()))}
        is_square = len({self.base.sizes[name] for name in self.free}) == 1
        in_range = all(self._rules[name].allows(extent) for name, extent in square.items())
        sizes = square if is_square and in_range and allowed(square) else dict(self.base.sizes)
        for name in [*target, *target]:
            rule, goal = self._rules[name], target[name]
            if sizes[name] == goal and allowed(sizes):
                continue
            # The short reach mostly has an answer, and is several times quicker.
            for reach in REACHES:
                near = goal + np.arange(-reach // 4, reach + 1)
                candidates = np.concatenate([[sizes[name]], near, 2 ** np.arange(40)])
                usable = allowed({**sizes, name: candidates}) & (candidates >= rule.min)
                usable &= candidates <= (rule.max or candidates.max())
                distance = (candidates - goal) * np.where(candidates < goal, -4.0, 1.0)
                distance = np.where(usable, distance, np.inf)
                sizes[name] = int(candidates[distance.argmin()])
                if distance.min() <= reach:
                    break
        return self.base.resized(sizes)

    def _valid(self, wanted: Iterable[Sizes], max_work: float) -> list[Problem]:
        unique = {tuple(sizes.items()): sizes for sizes in wanted}
        problems = dict.fromkeys(map(self.nearest, unique.values()))
        return [p for p in problems if self.is_valid(p) and p.work <= max_work]

    def _mixed(self, fixed: Mapping[str, int]) -> Sizes:
        """`fixed`, with every other size small and unlike its neighbours."""
        small = itertools.cycle(self._rng.permutation([2, 3, 5, 7, 6]).tolist())
        sizes = {}
        for name, rule in self._rules.items():
            if rule.verify_up_to is None:
                sizes[name] = next(small)
            else:
                sizes[name] = int(
                    self._rng.integers(rule.min, max(rule.min, rule.verify_up_to) + 1)
                )
        return sizes | dict(fixed)

    def _unlike(self, sizes: Sizes) -> Sizes:
        """Sizes such as strides differ where they can, so that one taken for another shows."""
        taken: dict[str, int] = {}
        for name, rule in self._rules.items():
            if rule.verify_up_to is not None:
                others = range(rule.min, min(rule.verify_up_to, rule.min + len(self._rules)) + 1)
                free = (extent for extent in (sizes[name], *others) if extent not in taken.values())
                taken[name] = next(free, sizes[name])
        return sizes | taken

    def _cycled(self, extents: Iterable[int], shift: int = 0) -> Sizes:
        values = itertools.islice(itertools.cycle(extents), shift, None)
        return self._mixed(dict(zip(self.free, values, strict=False)))

    def smallest(self) -> list[Problem]:
        return self._valid([{name: rule.min for name, rule in self._rules.items()}], SMALL_WORK)

    def small(self, effort: Effort = USUAL, leads: bool = True) -> list[Problem]:
        """All ones, whole tiles, tiny sizes, then every tile's edges along every size."""
        shifts = range(min(len(self.free), 3))
        whole = [self._cycled(e) for t in self.tiles for e in ([t], [2 * t, t, 3 * t])]
        tiny = [
            self._cycled(e, shift) for e in ([1, 2, 3], [2, 1, 1], [3, 5, 7]) for shift in shifts
        ]
        edges = [
            self._mixed({name: extent})
            for tile in self.tiles
            for name in self.free
            for extent in (tile - 1, tile, tile + 1, 2 * tile + 1)
        ]
        edges += [self._cycled([t + 1, t - 1, 3 * t + 2], s) for t in self.tiles for s in shifts]
        # With three sizes or more, a draw would otherwise cost as much as all the edges.
        longest = 150 if len(self.free) < 3 or effort.every_job_leads else 64
        draws = self._rng.integers(1, longest, (8 if leads else 3, 3)).tolist()
        edges += map(self._cycled, draws)
        # Sizes with a `verify_up_to` are drawn anew each time, and need draws of their own.
        edges += [self._mixed({}) for _ in range(6 * (len(self._rules) - len(self.free)))]
        if len(edges) > effort.edge_cases:
            edges = [edges[i] for i in self._rng.permutation(len(edges))[: int(effort.edge_cases)]]
        work = effort.small_work
        ordered = sorted(self._valid(edges, work), key=lambda problem: problem.work)
        return list(dict.fromkeys([*self.smallest(), *self._valid(whole + tiny, work), *ordered]))

    def past_a_tile(self, max_work: float = SMALL_WORK, aligned: bool = False) -> list[Problem]:
        """More than one work-group along every size at once, as far as `max_work` allows."""
        largest = max(tile for tile in self.tiles if tile <= 512)
        largest_steps = {name: max(steps, default=largest) for name, steps in self._steps.items()}
        bounded = self._unlike(self._mixed({}))
        while True:
            extents = {
                name: (tile + 3) // 4 * 4 + 4 * (i + 1) if aligned else tile + 1 + 2 * i
                for i, (name, tile) in enumerate(largest_steps.items())
            }
            found = self._valid([bounded | extents], max_work)
            if found or max(largest_steps.values(), default=0) <= 1:
                return found
            largest_steps[max(largest_steps, key=largest_steps.__getitem__)] //= 2

    def along_each_size(self, max_work: float) -> list[Problem]:
        """A few tiles along one size and little else, for tools that run kernels very slowly."""
        wanted = [
            self._mixed({name: 2 * tile + 1}) for tile in reversed(self.tiles) for name in self.free
        ]
        return self._valid(wanted, max_work)

    def roomy(self) -> list[Problem]:
        side = min(int(ROOMY_ELEMENTS ** (1 / max(len(self.free), 1))), ROOMY_LONGEST)
        return self._valid([self._cycled([side + 3, side - 3, side + 1])], 16 * SMALL_WORK)

    def ladder(self, names: Iterable[str], elements: int) -> Iterator[Problem]:
        """Ever larger problems, ending where the product of `names` is past `elements`.

        The lower rungs show how fast the work grows, before it can get out of hand.
        """
        names = list(names)
        rest = {
            name: min(n, self._rules[name].verify_up_to or 3) for name, n in self.base.sizes.items()
        }
        rest |= dict.fromkeys(self.free, 3)
        counts = [count for i in range(12) if (count := elements // RUNG**i) >= 16]
        rungs = []
        for count in reversed(counts):
            rungs.append(self.nearest(rest | self._sides(names, count * OVERSHOOT)))
        return iter(dict.fromkeys(rungs))

    def _sides(self, names: list[str], product: float) -> Sizes:
        """They are odd, as float32 holds even offsets up to 2**25. Some make up for others' max."""
        sides, unbounded = {}, list(names)
        for name in sorted(names, key=lambda name: self._rules[name].max or math.inf)[:-1]:
            most = self._rules[name].max
            if most is not None and most < product ** (1 / len(unbounded)):
                sides[name] = max(most - 1 | 1, 1)
                product /= sides[name]
                unbounded.remove(name)
        side = int(product ** (1 / len(unbounded))) + 1 | 1
        return sides | {name: side + 2 * i for i, name in enumerate(unbounded)}

    def axes_of_arrays(self) -> list[tuple[str, ...]]:
        """For each array, the free sizes that its shape depends on. Outputs come first."""
        spec, groups = self.base.spec, []
        for array in sorted(spec.arrays, key=lambda array: array.role == "in"):
            used = {name for extent in array.shape for name in extent.names}
            for name, expression in reversed(list(spec.derived.items())):
                used |= expression.names if name in used else set()
            groups.append(tuple(name for name in self.free if name in used))
        return sorted(dict.fromkeys(filter(None, groups)), key=len, reverse=True)
