"""Fills the report's template."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import jinja2
import matplotlib

import gputool
from gputool.cli.page import charts, span_maps
from gputool.cli.page.inputs import Inputs
from gputool.cli.terminal import figure, printable
from gputool.cli.views import build
from gputool.cli.views.bench import leads_of
from gputool.cli.views.profile import regions_text
from gputool.cli.views.rates import rate_of
from gputool.cli.views.tune import leader_name
from gputool.cli.views.verify import summary_of
from gputool.devices.capacity import format_bytes
from gputool.measuring.sampler import spread
from gputool.profiles.bench_file import BenchResult
from gputool.profiles.profile import Crossover, Profile
from gputool.spec.model import describe_configuration
from gputool.spec.plan import assignments


def _bench_charts(inputs: Inputs) -> Iterator[charts.Chart]:
    limits = {
        device: peaks.roofs
        for inventory in inputs.inventories
        for device, peaks in inventory.limits.items()
    }
    for bench in inputs.benches:
        series = defaultdict(list)
        for result in bench.results:
            series[result.device, result.kernel, result.dtype, assignments(result.options)].append(
                result
            )
        for device in dict.fromkeys(result.device for result in bench.results):
            on_device = [result for result in bench.results if result.device == device]
            yield from charts.roofline(device, (limits | bench.limits).get(device, {}), on_device)
        for results in series.values():
            yield charts.speed_against_size(results)
            largest = max(results, key=lambda measurement: math.prod(measurement.sizes.values()))
            if largest.phases:
                yield charts.phases(largest)


def _search_charts(inputs: Inputs) -> Iterator[charts.Chart]:
    for sweep in (sweep for tuned in inputs.sweeps for sweep in tuned.results):
        if sweep.best and not sweep.span:
            yield charts.search_progress(sweep)
            yield from charts.parameter_effects(sweep)


def _crossovers(inputs: Inputs) -> list[Crossover]:
    """A profile holds those of the bench that made them, and each is shown once."""
    holders: list[Profile | BenchResult] = [*inputs.profiles, *inputs.benches]
    return list(
        {
            repr(crossover): crossover for holder in holders for crossover in holder.crossovers
        }.values()
    )


def _as_text(value: object) -> object:
    """What a macro returns is already escaped, and stays marked as such."""
    return value if hasattr(value, "__html__") else "" if value is None else printable(value)


def render_page(inputs: Inputs) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    environment.filters.update(figure=figure, bytes=format_bytes, pairs=assignments, rate=rate_of)
    with matplotlib.rc_context(charts.STYLE):
        bench_charts, search_charts = list(_bench_charts(inputs)), list(_search_charts(inputs))
        entries = [entry for profile in inputs.profiles for entry in profile.entries]
        spans = [span for tuned in inputs.sweeps for span in tuned.spans]
        return environment.get_template("report.html").render(
            inputs=inputs,
            version=gputool.__version__,
            describe=describe_configuration,
            resource_headings=build.HEADINGS,
            resource_cells=build.cells,
            leader_name=leader_name,
            leads_of=leads_of,
            summary_of=summary_of,
            spread=spread,
            crossovers=_crossovers(inputs),
            draw_map=charts.wrong_elements,
            entries=entries,
            maps=list(span_maps.maps_of([*entries, *(e for span in spans for e in span.entries)])),
            spans=spans,
            regions_text=regions_text,
            measurements=[result for bench in inputs.benches for result in bench.results],
            sweeps=[sweep for tuned in inputs.sweeps for sweep in tuned.results if not sweep.span],
            bench_charts=bench_charts,
            search_charts=search_charts,
        )
