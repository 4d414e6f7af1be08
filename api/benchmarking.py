"""`gputool.bench`."""

import dataclasses
import importlib.metadata
import os
import platform
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gputool import arguments
from gputool.devices.protocol import DeviceInfo, KernelFault, list_backend
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.facts import VARIABLES
from gputool.diagnostics.measurements import measure_limits, stored_limits
from gputool.diagnostics.selection import Request, Selector
from gputool.fleet.sites import LocalFleet, Site, taking_turns
from gputool.kernels import Target, find_kernels
from gputool.profiles.bench_file import BenchResult, Measurement
from gputool.profiles.choice import Chooser, default_configuration
from gputool.profiles.profile import store_crossover
from gputool.profiles.storage import check_writable
from gputool.spec.errors import UsageError, check_positive, unknown
from gputool.spec.model import Configuration, KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.tuning.benchmark import Benchmark, BenchSettings, rate_against
from gputool.tuning.crossovers import find_crossovers, mark_cliffs, size_ladder

# For each kernel and size, and for each rung of a ladder of sizes.
DEFAULT_SECONDS, LADDER_SECONDS = 6.0, 1.5


def bench(
    kernels: Target | Sequence[Target],
    *,
    profile: str | os.PathLike[str] | None = None,
    sizes: arguments.Sizes = None,
    dtype: str | None = None,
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
    specs = arguments.narrowed(find_kernels(kernels), dtype, variant)
    series = {spec: arguments.problems_of(spec, specs, sizes, dtype, options) for spec in specs}
    path = None if profile is None else Path(profile)
    choosers = {spec: Chooser(spec, path) for spec in specs}
    if crossovers:
        check_writable(choosers[specs[0]].path)
        series = {s: size_ladder(own[0]) if len(own) == 1 else own for s, own in series.items()}

    fleet, result = LocalFleet(device, blas), BenchResult([], environment=_environment())
    work: dict[str, tuple[Site, list[KernelSpec]]] = {}
    for spec in specs:
        for site in fleet.sites(arguments.languages_of(spec, variant)):
            for problem in series[spec]:
                arguments.check_fits(problem, site)
            work.setdefault(site.label, (site, []))[1].append(spec)
    cpu = list_backend("cpu")[0]
    if baselines != [] and any("python" in arguments.languages_of(spec) for spec in specs):
        cpu = Selector("cpu", blas).devices(["cpu"])[0]
    seconds = max_time or (LADDER_SECONDS if crossovers else DEFAULT_SECONDS)
    wanted = _wanted_libraries(baselines, specs, cpu)
    settings = BenchSettings(seconds, timeout, wanted, cpu, against_cpu=crossovers)

    def time_one(problem: Problem, on: DeviceInfo) -> Measurement | None:
        if progress:
            progress(f"timing {problem} on {on.id}")
        choice, default = (
            choosers[problem.spec].choose(problem, on),
            default_configuration(problem, on),
        )
        chosen, fixed = (
            choice.configuration,
            arguments.own_share(parameters or {}, "parameter", problem.spec, specs),
        )
        if variant or fixed:
            base = (
                default_configuration(problem, on, variant)
                if variant not in (None, chosen.variant.name)
                else chosen
            )
            for name in set(fixed) - set(base.parameters):
                raise UsageError(
                    f"{base.variant.name}: {unknown('parameter', name, base.parameters)}"
                )
            chosen = Configuration(base.variant, {**base.parameters, **fixed})
        elif choice.warning and choice.warning not in result.warnings:
            result.warnings.append(choice.warning)
        try:
            measurement = Benchmark(problem, on, settings).run(chosen, default)
        except KernelFault as fault:
            result.failures.append(f"{problem} {chosen} on {on.id}: {fault}")
            return None
        return dataclasses.replace(
            measurement, tuned=bool(choice.entry) and chosen == choice.configuration
        )

    def time_all(site: Site) -> list[Measurement]:
        on, done = site.device, defaultdict(list)
        result.environment[f"device {on.id}"], result.environment[f"driver {on.id}"] = (
            on.name,
            on.driver,
        )
        with site.reserve(lambda: progress and progress(f"waiting for another run on {on.id}")):
            limits = measure_limits(on) if measure else stored_limits(on)
            for spec in work[site.label][1]:
                if not any(map(on.runs, arguments.languages_of(spec, variant))):
                    result.warnings.append(f"{spec.name} was left out: {on.id} cannot run it.")
                    continue
                for problem in sorted(series[spec], key=lambda problem: problem.work):
                    if measurement := time_one(problem, on):
                        done[spec].append((problem, measurement))
        for spec, timed in done.items():
            mark_cliffs(timed)
            if crossovers and not result.failures:
                result.crossovers.append(find_crossovers(timed, on))
                store_crossover(choosers[spec].path, result.crossovers[-1])
        measurements = [
            m for spec, timed in done.items() for p in series[spec] for q, m in timed if p == q
        ]
        if limits:
            result.limits[on.id] = {"copy_gbps": limits.copy_gbps, **limits.peak_gflops}
            for measurement in measurements:
                rate_against(measurement, limits)
        return measurements

    result.results = [
        m for own in taking_turns(time_all, [site for site, _ in work.values()]) for m in own
    ]
    if not result.results and not result.failures:
        raise UsageError(" ".join(result.warnings))
    return result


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
