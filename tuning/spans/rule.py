"""Chooses a few configurations, and cuts a span into the regions that each serves.

A decision tree makes the cuts. A leaf names one configuration or, where that is not valid at every
size, a few to be tried in order.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputool.spec.spans import TIMES, Ranges

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
# Costs are logs of ratios, so 0.1 is about a tenth slower at one size.
# A large loss counts for more than many small ones, and so does losing to the default.
SQUARE_WEIGHT, BEHIND_DEFAULT_WEIGHT, NOISE = 2.0, 30.0, 0.03
# A region reaches past its sizes, so what a configuration loses next door counts a little too.
NEIGHBOURS, NEIGHBOUR_SHARE = 5, 0.2
# What a region must gain in all, and a configuration at each size.
REGION_PRICE, CONFIGURATION_PRICE = 0.55, 0.01
# For a size at which no configuration of its region is valid, over the default's cost.
GAP_PRICE = 0.3
USUAL_CONFIGURATIONS, LONGEST_LEAF = 5, 4
# On each side of a border, so many of the nearest sizes say what is at stake.
BORDER_SIZES = 3


@dataclass(frozen=True)
class Losses:
    """The log of each time over the best at its size."""

    # A row for each size, and a column for each range of the span.
    extents: NDArray[np.int64]
    # A column for each configuration. Infinite where it is not valid.
    of_candidates: Floats
    of_default: Floats


def _cost(losses: Floats, of_default: Floats) -> Floats:
    behind = np.maximum(losses - of_default - NOISE, 0)
    return np.asarray(losses + SQUARE_WEIGHT * losses**2 + BEHIND_DEFAULT_WEIGHT * behind**2)


def _among_neighbours(costs: Floats, extents: NDArray[np.int64]) -> Floats:
    """The mean cost at the nearest other sizes, of those where a configuration is valid."""
    places = np.log1p(extents)
    places /= np.ptp(places, axis=0) + 1e-9
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[
        :, 1 : NEIGHBOURS + 1
    ]
    is_valid = np.isfinite(costs[nearest])
    return np.asarray(
        costs[nearest].sum(axis=1, where=is_valid) / np.maximum(is_valid.sum(axis=1), 1)
    )


def choose(losses: Losses, ranges: Ranges, most: int | None) -> dict[int, list[Ranges]]:
    """The regions of each candidate that is chosen. Where two overlap, the first has precedence."""
    extents, whole = losses.extents, dict(ranges)
    if len(ranges) > 1:
        # The winner often changes with the amount of work, whatever its shape.
        lows, highs = zip(*ranges.values(), strict=True)
        whole[TIMES.join(ranges)] = math.prod(lows), min(math.prod(highs), 2**63 - 1)
        extents = np.column_stack([extents, extents.prod(axis=1)])
    costs = _cost(losses.of_candidates, losses.of_default[:, None])
    costs += NEIGHBOUR_SHARE * _among_neighbours(costs, losses.extents)
    gaps = _cost(losses.of_default, losses.of_default) + GAP_PRICE
    best: tuple[float, dict[int, list[Ranges]]] = (math.inf, {})
    chosen: list[int] = []
    for _ in range(min(most or USUAL_CONFIGURATIONS, costs.shape[1])):
        chosen = _with_one_more(chosen, costs, gaps)
        tree = _Tree(extents, costs, gaps, chosen)
        cost, regions = tree.regions(whole)
        cost += CONFIGURATION_PRICE * len(costs) * len(regions)
        best = min(best, (cost, regions), key=lambda pair: pair[0])
    return {
        candidate: [
            {name: ends for name, ends in region.items() if name in ranges or ends != whole[name]}
            for region in regions
        ]
        for candidate, regions in best[1].items()
    }


def _with_one_more(chosen: list[int], costs: Floats, gaps: Floats) -> list[int]:
    """Adds the one that gains most if each size gets its best, and then swaps while that gains."""

    def total(subset: list[int]) -> float:
        least = costs[:, subset].min(axis=1)
        return float(np.where(np.isinf(least), gaps, least).sum())

    def completed(subset: list[int]) -> list[int]:
        return min(([*subset, c] for c in range(costs.shape[1]) if c not in subset), key=total)

    chosen = completed(chosen)
    while True:
        swaps = (completed([c for c in chosen if c != out]) for out in chosen)
        if total(swapped := min(swaps, key=total)) >= total(chosen) - 1e-9:
            return chosen
        chosen = swapped


def _joined(regions: list[Ranges]) -> list[Ranges]:
    """Two that differ in one range, where they meet, become one."""
    for first, second in itertools.permutations(regions, 2):
        name, *others = (name for name in first if first[name] != second[name])
        if not others and first[name][1] + 1 == second[name][0]:
            whole = {**first, name: (first[name][0], second[name][1])}
            return _joined([whole if r is first else r for r in regions if r is not second])
    return regions


class _Tree:
    def __init__(
        self, extents: NDArray[np.int64], costs: Floats, gaps: Floats, chosen: Sequence[int]
    ) -> None:
        self._extents = extents
        # One that is valid at fewer sizes comes first, or it would never be reached.
        valid = np.isfinite(costs)
        self._order = sorted(chosen, key=lambda c: valid[:, c].sum())
        self._leaves: list[tuple[int, ...]] = []
        columns = []
        for length in range(1, LONGEST_LEAF + 1):
            for leaf in itertools.combinations(self._order, length):
                column = np.full(len(costs), math.inf)
                for candidate in leaf:
                    if not (is_reached := np.isinf(column) & valid[:, candidate]).any():
                        break
                    column[is_reached] = costs[is_reached, candidate]
                else:
                    self._leaves.append(leaf)
                    columns.append(np.where(np.isinf(column), gaps, column))
        self._costs = np.column_stack(columns)

    def regions(self, ranges: Ranges) -> tuple[float, dict[int, list[Ranges]]]:
        """With their cost."""
        cost, leaves = self._grow(np.arange(len(self._costs)), ranges)
        regions = {c: _joined([part for leaf, part in leaves if c in leaf]) for c in self._order}
        return cost, {candidate: served for candidate, served in regions.items() if served}

    def _grow(
        self, rows: Indices, region: Ranges
    ) -> tuple[float, list[tuple[tuple[int, ...], Ranges]]]:
        totals = self._costs[rows].sum(axis=0)
        whole = float(totals.min()) + REGION_PRICE, [(self._leaves[totals.argmin()], region)]
        if totals.min() - self._costs[rows].min(axis=1).sum() <= REGION_PRICE:
            return whole
        if not (cuts := list(self._cuts(rows))):
            return whole
        # A cut may gain nothing until each side is cut again.
        axis, below, above = min(
            cuts, key=lambda cut: self._cut_once(cut[1]) + self._cut_once(cut[2])
        )
        name, (low, high) = list(region.items())[axis]
        border = self._border(axis, below, above)
        lower = self._grow(below, {**region, name: (low, border)})
        upper = self._grow(above, {**region, name: (border + 1, high)})
        return min(whole, (lower[0] + upper[0], lower[1] + upper[1]), key=lambda tree: tree[0])

    def _border(self, axis: int, below: Indices, above: Indices) -> int:
        """The last extent of the lower side. The gap goes mostly to the side that risks less."""
        extents = self._extents[:, axis]
        below, above = below[np.argsort(-extents[below])], above[np.argsort(extents[above])]
        lower, upper = (self._costs[side[:BORDER_SIZES]].mean(axis=0) for side in (below, above))
        risk_of_lower = upper[lower.argmin()] - upper.min() + NOISE
        risk_of_upper = lower[upper.argmin()] - lower.min() + NOISE
        last, first = int(extents[below[0]]), int(extents[above[0]])
        share = risk_of_upper / (risk_of_lower + risk_of_upper)
        border = int((last + 1) * ((first + 1) / (last + 1)) ** share) - 1
        return min(max(border, last), first - 1)

    def _cuts(self, rows: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        for axis, extents in enumerate(self._extents[rows].T):
            for extent in np.unique(extents)[:-1]:
                yield axis, rows[extents <= extent], rows[extents > extent]

    def _cut_once(self, rows: Indices) -> float:
        """The least cost of these rows as one region or two."""
        least = float(self._costs[rows].sum(axis=0).min())
        for extents in self._extents[rows].T:
            order = extents.argsort()
            sums = self._costs[rows[order]].cumsum(axis=0)
            both = sums.min(axis=1) + (sums[-1] - sums).min(axis=1) + REGION_PRICE
            least = both[:-1][np.diff(extents[order]) > 0].min(initial=least)
        return least
