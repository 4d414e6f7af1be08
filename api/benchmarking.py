"""`gputool.bench`."""

import importlib.metadata
import os
import platform
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import DTypeLike

from gputool import arguments
from gputool.devices.protocol import (
    DeviceInfo,
    KernelFault,
    MachineFault,
    Unsupported,
    list_backend,
)
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.facts import VARIABLES
from gputool.diagnostics.measurements import measure_limits, stored_limits
from gputool.diagnostics.selection import Request, Selector
from gputool.fleet.sites import LocalFleet, Site, taking_turns
from gputool.kernels import Target, find_kernels
from gputool.profiles.bench_file import BenchResult, Measurement
from gputool.profiles.choice import Choice, Chooser, default_configuration
from gputool.profiles.profile import store_crossover
from gputool.profiles.storage import check_writable
from gputool.spec.errors import DeviceError, UsageError, check_positive, unknown
from gputool.spec.model import Configuration, KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem, dtype_name
from gputool.tuning.benchmark import Benchmark, BenchSettings, rate_against
from gputool.tuning.crossovers import find_crossovers, mark_cliffs, size_ladder

# For each kernel and size, and for each rung of a ladder of sizes.
DEFAULT_SECONDS, LADDER_SECONDS = 6.0, 1.5


def bench(
    kernels: Target | Sequence[Target],
    *,
    profile: str | os.PathLike[str] | None = None,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    baselines: Sequence[str] | None = None,
    crossovers: bool = False,
    measure: bool = False,
    max_time: float | None = None,
    device: Request = None,
    timeout: float | None = None,
    blas: ExtraPaths = (),
    progress: Callable[[str], None] | None = None,
) -> BenchResult:
    """Times the tuned configuration beside the default and the libraries that do the same job.

    `baselines` names the libraries to time, or is ["all"]. `max_time` is for each size.
    With `crossovers`, it times a range of sizes and stores in the profile which way is fastest.
    """
    check_positive(max_time=max_time, timeout=timeout)
    dtype = dtype_name(dtype)
    specs = arguments.narrowed(find_kernels(kernels), dtype, variant)
    series = {spec: arguments.problems_of(spec, specs, sizes, dtype, options) for spec in specs}
    choosers = {spec: Chooser(spec, None if profile is None else Path(profile)) for spec in specs}
    if crossovers:
        check_writable(choosers[specs[0]].path)
        series = {s: size_ladder(own[0]) if len(own) == 1 else own for s, own in series.items()}

    fleet, result = LocalFleet(device, blas), BenchResult([], environment=_environment())
    sites: dict[str, Site] = {}
    work: dict[str, list[_Series]] = defaultdict(list)
    for spec in specs:
        fixed = arguments.own_share(parameters or {}, "parameter", spec, specs)
        languages = arguments.languages_of(spec, variant)
        for site in fleet.sites(languages):
            if not any(map(site.device.runs, languages)):
                result.warnings.append(f"{spec.name} was left out: {site.label} cannot run it.")
                continue
            for problem in series[spec]:
                arguments.check_fits(problem, site)
            sites[site.label] = site
            work[site.label].append(_Series(series[spec], choosers[spec], variant, fixed))
    if not sites:
        raise UsageError(" ".join(result.warnings))

    cpu = list_backend("cpu")[0]
    if baselines != [] and any("python" in arguments.languages_of(spec) for spec in specs):
        cpu = Selector("cpu", blas).devices(["cpu"])[0]
    seconds = max_time or (LADDER_SECONDS if crossovers else DEFAULT_SECONDS)
    wanted = _wanted_libraries(baselines, specs, cpu)
    settings = BenchSettings(seconds, timeout, wanted, cpu, crossovers)
    bencher = _Bencher(settings, measure, result, progress or (lambda _: None))
    timed = taking_turns(lambda site: bencher.run(site, work[site.label]), list(sites.values()))
    result.results = [measurement for own in timed for measurement in own]
    return result


@dataclass(frozen=True)
class _Series:
    """One kernel's sizes, and what decides the configuration for each."""

    problems: Sequence[Problem]
    chooser: Chooser
    variant: str | None
    fixed: Mapping[str, Value]

    def choose(self, problem: Problem, device: DeviceInfo) -> Choice:
        choice = self.chooser.choose(problem, device)
        if not self.variant and not self.fixed:
            return choice
        base = choice.configuration
        if self.variant not in (None, base.variant.name):
            base = default_configuration(problem, device, self.variant)
        for name in set(self.fixed) - set(base.parameters):
            raise UsageError(f"{base.variant.name}: {unknown('parameter', name, base.parameters)}")
        chosen = Configuration(base.variant, {**base.parameters, **self.fixed})
        return Choice(chosen, choice.entry if chosen == choice.configuration else None)


@dataclass(frozen=True)
class _Bencher:
    """All but the measurements themselves goes straight into `result`."""

    settings: BenchSettings
    measure: bool
    result: BenchResult
    progress: Callable[[str], None]

    def run(self, site: Site, work: Sequence[_Series]) -> list[Measurement]:
        device, result = site.device, self.result
        result.environment[f"device {device.id}"] = device.name
        result.environment[f"driver {device.id}"] = device.driver
        with site.reserve(lambda: self.progress(f"waiting for another run on {device.id}")):
            limits = measure_limits(device) if self.measure else stored_limits(device)
            timed = [one for series in work for one in self._time_series(series, device)]
        if limits:
            result.limits[device.id] = limits.roofs
            for measurement in timed:
                rate_against(measurement, limits)
        return timed

    def _time_series(self, series: _Series, device: DeviceInfo) -> list[Measurement]:
        timed = {p: one for p in series.problems if (one := self._time(series, p, device))}
        by_work = sorted(timed.items(), key=lambda pair: pair[0].work)
        mark_cliffs(by_work)
        if self.settings.crossovers and len(timed) == len(series.problems):
            crossover = find_crossovers(by_work, device)
            store_crossover(series.chooser.path, crossover)
            self.result.crossovers.append(crossover)
        return list(timed.values())

    def _time(self, series: _Series, problem: Problem, device: DeviceInfo) -> Measurement | None:
        self.progress(f"timing {problem} on {device.id}")
        choice, default = series.choose(problem, device), default_configuration(problem, device)
        if choice.warning and choice.warning not in self.result.warnings:
            self.result.warnings.append(choice.warning)
        try:
            measurement = Benchmark(problem, device, self.settings).run(
                choice.configuration, default
            )
        except (Unsupported, MachineFault) as fault:
            raise DeviceError(f"{problem} was not timed: {fault}.") from None
        except KernelFault as fault:
            self.result.failures.append(f"{problem} {choice.configuration} on {device.id}: {fault}")
            return None
        measurement.tuned = choice.entry is not None
        return measurement


def _wanted_libraries(
    names: Sequence[str] | None, specs: Sequence[KernelSpec], cpu: DeviceInfo
) -> list[str] | None:
    if names is None:
        return None
    known = ["all", "none", *(b.name for spec in specs for b in spec.baselines), *cpu.blas]
    for name in names:
        if not name or not any(one.lower().startswith(name.lower()) for one in known):
            raise UsageError(f"--baseline: {unknown('library', name, dict.fromkeys(known))}")
    return [name.lower() for name in names if name.lower() != "none"]


def _environment() -> dict[str, str]:
    cpu = list_backend("cpu")[0]
    return {
        "gputool": importlib.metadata.version("gputool"),
        "numpy": importlib.metadata.version("numpy"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()}",
        "host": platform.node(),
        "cpu": f"{cpu.name}, {cpu.compute_units} cores allowed",
        **{name: os.environ[name] for name in VARIABLES if name in os.environ},
    }
