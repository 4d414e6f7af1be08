"""Draws the report's charts, each as an image that the page holds inside itself."""

import base64
import dataclasses
import io
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from gputool.cli.terminal import printable
from gputool.cli.views.bench import WAYS
from gputool.cli.views.rates import rate_of
from gputool.probes.report import ErrorMap
from gputool.profiles.bench_file import Measurement, Phases
from gputool.spec.model import ONLY_VARIANT
from gputool.spec.plan import assignments
from gputool.tuning.effects import effects_in
from gputool.tuning.results import SweepResult

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.fontsize": 8,
    # Names come from users, and a dollar sign in one is not mathematics.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gputool",
}
WIDE = (5.6, 3.3)
MAX_TICKS = 8
# The panels of one chart of effects.
PANEL_COLUMNS, PANELS = 3, 6


@dataclass(frozen=True)
class Chart:
    title: str
    image: str


def _figure(size: tuple[float, float] = WIDE) -> tuple[Figure, Axes]:
    figure = Figure(size, layout="constrained")
    return figure, figure.subplots()


def chart_of(title: str, figure: Figure) -> Chart:
    svg = io.BytesIO()
    with warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may lack.
        warnings.simplefilter("ignore", UserWarning)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Chart(title, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def logarithmic(axes: Axes, which: str) -> None:
    axes.set(**{f"{name}scale": "log" for name in which})
    for name in which:
        axis, (low, high) = getattr(axes, f"{name}axis"), getattr(axes, f"get_{name}lim")()
        steps = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
        axis.set_major_locator(MaxNLocator(5) if high < 5 * low else steps)
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def roofline(
    device: str, limits: Mapping[str, float], results: Sequence[Measurement]
) -> Iterator[Chart]:
    points = [
        (result, result.gflops / result.gbps) for result in results if result.gflops and result.gbps
    ]
    if not points:
        return
    figure, axes = _figure()
    span = np.geomspace(
        min(0.05, *(x / 2 for _, x in points)), max(100, *(2 * x for _, x in points)), 200
    )
    for dtype, style in (("float32", "-"), ("float64", "--")):
        if dtype in limits and "copy_gbps" in limits:
            roof = np.minimum(limits["copy_gbps"] * span, limits[dtype])
            axes.plot(span, roof, style, color="#444", linewidth=1, label=f"{dtype} limit")
    markers = itertools.cycle("osD^v")
    for name in dict.fromkeys(f"{point.kernel} {point.dtype}" for point, _ in points):
        curve = [
            (x, point.gflops) for point, x in points if f"{point.kernel} {point.dtype}" == name
        ]
        axes.plot(*zip(*curve, strict=True), next(markers), label=printable(name))
    axes.set(xlabel="FLOP per byte", ylabel="GFLOP/s")
    logarithmic(axes, "xy")
    figure.legend(loc="outside right upper")
    yield chart_of(f"Roofline of {device}{'' if limits else ' (no limits measured)'}", figure)


def speed_against_size(results: Sequence[Measurement]) -> Chart:
    """For one kernel, dtype and device."""
    results = sorted(results, key=lambda measurement: math.prod(measurement.sizes.values()))
    # The largest size decides, as the operations for each byte can grow with the size.
    unit = rate_of(results[-1])[1] or "calls a second"
    series: dict[str, dict[int, float]] = defaultdict(dict)
    for i, result in enumerate(results):
        rate = (result.gflops if unit == "GFLOP/s" else result.gbps) or 1e3 / result.time_ms
        times = {"gputool": result.time_ms} | {peer.name: peer.time_ms for peer in result.baselines}
        if result.default and not result.is_default:
            times["default"] = result.default.time_ms
        for name, time in times.items():
            series[printable(name)][i] = rate * result.time_ms / time
    figure, axes = _figure()
    if len(results) == 1:
        axes.barh(
            list(series),
            [points[0] for points in series.values()],
            color=["C0"] + ["#aaa"] * len(series),
        )
        axes.invert_yaxis()
        axes.set(xlabel=f"{unit} at {assignments(results[0].sizes)}")
    else:
        for name, points in series.items():
            width = 2.5 if name == "gputool" else 1
            axes.plot(
                list(points), list(points.values()), "o-", label=name, linewidth=width, markersize=3
            )
        labels = [
            "\n".join([*map(str, result.sizes.values()), *(["cliff"] if result.cliff else [])])
            for result in results
        ]
        axes.set_xticks(range(len(results)), labels)
        axes.set(xlabel=printable(", ".join(results[0].sizes)), ylabel=unit, ylim=(0, None))
        axes.legend()
    first = results[0]
    return chart_of(
        f"Speed of {first.kernel} {first.dtype} {assignments(first.options)} on {first.device}",
        figure,
    )


def phases(measurement: Measurement) -> Chart:
    figure, axes = _figure()
    left = np.zeros(len(measurement.phases))
    names = [printable(WAYS.get(way, way)) for way in measurement.phases]
    for phase in dataclasses.fields(Phases):
        widths = [getattr(times, phase.name) for times in measurement.phases.values()]
        axes.barh(names, widths, left=left, label=phase.name)
        left += widths
    axes.invert_yaxis()
    axes.set(xlabel="ms")
    figure.legend(loc="outside upper right", ncols=4)
    return chart_of(f"A whole call of {measurement}", figure)


def search_progress(sweep: SweepResult) -> Chart:
    figure, axes = _figure()
    numbered = list(enumerate(sweep.trials, 1))
    for variant in dict.fromkeys(trial.variant for trial in sweep.trials if trial.time_ms):
        timed = [(i, t.time_ms) for i, t in numbered if t.variant == variant and t.time_ms]
        axes.plot(
            *zip(*timed, strict=True),
            ".",
            label="trials" if variant == ONLY_VARIANT else printable(variant),
        )
    best = np.fmin.accumulate([trial.time_ms or np.nan for trial in sweep.trials])
    axes.step(range(1, len(best) + 1), best, where="post", color="#222", label="best so far")
    if failed := [i for i, trial in numbered if not trial.time_ms]:
        top = axes.get_xaxis_transform()
        axes.plot(failed, [0.98] * len(failed), "x", color="C3", transform=top, label="failed")
    axes.set(xlabel="trial", ylabel="ms")
    logarithmic(axes, "y")
    figure.legend(loc="outside upper right", ncols=4)
    return chart_of(f"Search for {sweep}", figure)


def parameter_effects(sweep: SweepResult) -> Iterator[Chart]:
    """Every time at each value of each parameter, and a line through the best at each."""
    assert sweep.best is not None
    effects = effects_in(sweep.trials, sweep.best.variant)
    for first in range(0, len(effects), PANELS):
        shown = effects[first : first + PANELS]
        columns = min(len(effects), PANEL_COLUMNS)
        figure = Figure(WIDE, layout="constrained")
        rows = math.ceil(min(len(effects), PANELS) / columns)
        for place, effect in enumerate(shown):
            axes, times = figure.add_subplot(rows, columns, place + 1), effect.times
            values = sorted(times, key=lambda value: (isinstance(value, str), value))
            for i, value in enumerate(values):
                axes.plot([i] * len(times[value]), times[value], ".", color="#9bd", markersize=4)
            axes.plot([min(times[value]) for value in values], "o-", color="C0", markersize=3)
            step = math.ceil(len(values) / MAX_TICKS)
            ticks = [printable(value)[:16] for value in values[::step]]
            axes.set_xticks(range(0, len(values), step), ticks, fontsize=7)
            axes.set_title(f"{printable(effect.name)}: {effect.factor:.2f}×", fontsize=8)
            axes.set(ylabel="" if place % columns else "ms", xmargin=0.1)
            logarithmic(axes, "y")
        part = (
            f", {first + 1} to {first + len(shown)} of {len(effects)}"
            if len(effects) > PANELS
            else ""
        )
        yield chart_of(f"Each parameter's effect on {sweep}, largest first{part}", figure)


def wrong_elements(found: ErrorMap) -> Chart:
    *down, across = found.shape or [1]
    figure, axes = _figure((WIDE[0], WIDE[1] if down else 1.0))
    shares = np.array([list(map(int, row)) for row in found.cells])
    extent = (-0.5, across - 0.5, math.prod(down) - 0.5, -0.5)
    shading = {"cmap": "Reds", "vmin": 0, "vmax": 18, "interpolation": "none", "aspect": "auto"}
    axes.imshow(np.where(shares, shares + 5, 0), extent=extent, **shading)  # type: ignore[arg-type]
    axes.grid(False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_visible(bool(down))
    return chart_of(f"Wrong elements of {found.array}{found.shape}, in red", figure)
