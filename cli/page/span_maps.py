"""Draws, for each span, which configuration serves which sizes, and what that loses."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from gputool.cli.page.charts import WIDE, Chart, chart_of, logarithmic
from gputool.cli.terminal import printable
from gputool.profiles.profile import Entry, Sample, SpanRecord
from gputool.spec.model import describe_problem
from gputool.spec.spans import is_inside

MOST_PAIRS, CELLS = 3, 120
# A size that reaches less than this share of the best is labelled with its share.
LABELLED_BELOW = 0.9


class SpanMap(NamedTuple):
    entries: list[Entry]
    charts: list[Chart]


def maps_of(entries: Sequence[Entry]) -> Iterator[SpanMap]:
    """A span that is both in a profile and in the JSON of `tune` is drawn once."""
    spans: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in (entry for entry in entries if entry.span):
        name = describe_problem(entry.kernel, entry.dtype, entry.options, entry.shown_ranges)
        if entry not in (together := spans[f"{name} on {entry.device.name}", entry.tuned]):
            together.append(entry)
    for (name, _), together in spans.items():
        parts = [entry.span for entry in together if entry.span]
        pairs = itertools.islice(itertools.combinations(parts[0].sizes, 2), MOST_PAIRS)
        yield SpanMap(
            together, [*(_map(name, parts, *pair) for pair in pairs), _losses(name, parts)]
        )


def _ends(ends: Sequence[int]) -> tuple[float, float]:
    """Half a step beyond each, so that neighbouring regions meet."""
    return max(ends[0] - 0.5, 0.25), ends[1] + 0.5


def _mark(axes: Axes, x: float, y: float, sample: Sample, number: int) -> None:
    shape, edge = ("D", "#222") if sample.unseen else ("o", "white")
    axes.plot(x, y, shape, color=f"C{number}", markeredgecolor=edge, markersize=5, clip_on=False)


def _legend(figure: Figure, axes: Axes, count: int) -> None:
    for number in range(count):
        axes.plot([], [], "s", color=f"C{number}", label=str(number + 1))
    axes.plot([], [], "D", color="white", markeredgecolor="#222", label="unseen")
    figure.legend(loc="outside right upper")


def _owner(parts: Sequence[SpanRecord], sizes: dict[str, int]) -> float:
    serving = (i for i, part in enumerate(parts) if any(is_inside(r, sizes) for r in part.serves))
    return next(serving, math.nan)


def _map(name: str, parts: Sequence[SpanRecord], across: str, up: str) -> Chart:
    figure = Figure(WIDE, layout="constrained")
    axes, ranges = figure.subplots(), parts[0].sizes
    held = {
        n: round(math.sqrt(max(low, 1) * high))
        for n, (low, high) in ranges.items()
        if n not in (across, up)
    }
    xs, ys = (np.geomspace(*_ends(ranges[size]), CELLS) for size in (across, up))
    owners = [[_owner(parts, {**held, across: round(x), up: round(y)}) for x in xs] for y in ys]
    colours = ListedColormap([f"C{number}" for number in range(len(parts))])
    axes.pcolormesh(
        xs, ys, owners, cmap=colours, vmin=-0.5, vmax=len(parts) - 0.5, alpha=0.25, rasterized=True
    )
    for number, part in enumerate(parts):
        for sample in part.samples:
            place = max(sample.sizes[across], 0.4), max(sample.sizes[up], 0.4)
            _mark(axes, *place, sample, number)
            if sample.share_of_best < LABELLED_BELOW:
                axes.annotate(
                    f"{sample.share_of_best:.2f}",
                    place,
                    (4, 3),
                    textcoords="offset points",
                    fontsize=7,
                )
    axes.set(
        xlabel=printable(across),
        ylabel=printable(up),
        xlim=_ends(ranges[across]),
        ylim=_ends(ranges[up]),
    )
    logarithmic(axes, "xy")
    _legend(figure, axes, len(parts))
    section = "".join(f", shaded at {size}={extent}" for size, extent in held.items())
    return chart_of(f"Which configuration serves which size of {name}{section}", figure)


def _losses(name: str, parts: Sequence[SpanRecord]) -> Chart:
    """With one size in the span, it is the map too."""
    figure = Figure(WIDE, layout="constrained")
    axes, ranges = figure.subplots(), parts[0].sizes
    for number, part in enumerate(parts):
        for region in part.serves if len(ranges) == 1 else []:
            axes.axvspan(*_ends(*region.values()), color=f"C{number}", alpha=0.25, linewidth=0)
        for sample in part.samples:
            _mark(
                axes,
                max(math.prod(map(float, sample.sizes.values())), 0.4),
                sample.share_of_best,
                sample,
                number,
            )
    axes.set(
        xlabel=printable(" × ".join(ranges)), ylabel="speed, as a share of the best", ylim=(0, 1.05)
    )
    logarithmic(axes, "x")
    _legend(figure, axes, len(parts))
    unseen = [sample.share_of_best for part in parts for sample in part.samples if sample.unseen]
    mean = f": {statistics.geometric_mean(unseen):.2f} on unseen sizes" if unseen else ""
    return chart_of(f"Loss against the best at each size of {name}{mean}", figure)
