"""Benchmarks each kernel at each of its sizes, on each device."""

import dataclasses
import importlib.metadata
import os
import platform
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputool.devices.protocol import DeviceInfo, host_device
from gputool.devices.status import KernelFault, Status
from gputool.devices.suitability import default_configuration
from gputool.diagnostics.facts import VARIABLES
from gputool.fleet.handles import DeviceHandle, Fleet, taking_turns
from gputool.measuring.benchmark import Benchmark, BenchSettings, rate_against
from gputool.measuring.crossovers import find_crossovers, mark_cliffs, size_ladder
from gputool.measuring.fairness import LoadWatch, slowed_libraries
from gputool.measuring.peaks import measure_peaks
from gputool.messages.errors import DeviceError, UsageError, unknown
from gputool.probes.plan.cost import check_fits, host_obstacle
from gputool.profiles import lookup
from gputool.profiles.bench_file import BenchResult, Measurement
from gputool.profiles.choice import Chooser
from gputool.profiles.merging import store_crossover
from gputool.profiles.peaks_file import stored_peaks
from gputool.profiles.storage import check_writable
from gputool.spec.model import KernelSpec
from gputool.spec.request import Request

# For each kernel and size, and for each rung of a ladder of sizes.
DEFAULT_SECONDS, LADDER_SECONDS = 6.0, 1.5


@dataclass(frozen=True)
class Bencher:
    profile: Path | None
    seconds: float | None
    timeout: float | None
    crossovers: bool
    measure: bool
    progress: Callable[[str], None]
    # All but the measurements themselves goes straight in here.
    result: BenchResult = field(default_factory=lambda: BenchResult([], environment=_environment()))

    def run(
        self, fleet: Fleet, requests: Sequence[Request], libraries: Sequence[str] | None
    ) -> BenchResult:
        result, specs = self.result, [request.spec for request in requests]
        choosers = {spec: Chooser(spec, self.profile) for spec in specs}
        if self.crossovers:
            check_writable(choosers[specs[0]].path)
        handles: dict[str, DeviceHandle] = {}
        work: dict[str, list[Request]] = defaultdict(list)
        for request in requests:
            if self.crossovers and len(request.problems) == 1:
                ladder = size_ladder(request.problems[0])
                # Its top is gputool's own choice, so a machine that is too small does without.
                ladder[1:] = [
                    problem for problem in ladder[1:] if not host_obstacle(problem, host_device())
                ]
                request = dataclasses.replace(request, problems=ladder)
            for handle in fleet.handles(request.languages):
                if not any(map(handle.device.runs, request.languages)):
                    name = request.spec.name
                    result.warnings.append(f"{name} was left out: {handle.label} cannot run it.")
                    continue
                for problem in request.problems:
                    check_fits(problem, handle)
                handles[handle.label] = handle
                work[handle.label].append(request)
        if not handles:
            raise UsageError(" ".join(result.warnings))
        # After every kernel's default size, which scripts find by its place.
        for label, handle in handles.items():
            for request in list(work[label]) if self.profile and not self.crossovers else []:
                work[label] += self._for_entries(request, choosers[request.spec], handle)
        cpu = host_device()
        if libraries != [] and any(
            cpu.runs(v.language.name) for s in specs for v in s.variants.values()
        ):
            cpu = fleet.selector.host()
        seconds = self.seconds or (LADDER_SECONDS if self.crossovers else DEFAULT_SECONDS)
        wanted = _wanted_libraries(libraries, specs, cpu)
        settings = BenchSettings(seconds, self.timeout, wanted, cpu, self.crossovers)

        def on_device(device: DeviceInfo) -> list[Measurement]:
            result.environment[f"device {device.id}"] = device.name
            result.environment[f"driver {device.id}"] = device.driver
            peaks = measure_peaks(device) if self.measure else stored_peaks(device)
            of_device = work[device.id]
            timed = [
                m for r in of_device for m in self._series(r, choosers[r.spec], device, settings)
            ]
            if peaks:
                result.limits[device.id] = peaks.roofs
                for measurement in timed:
                    rate_against(measurement, peaks)
            return timed

        parts = taking_turns(lambda handle: handle.run(on_device), list(handles.values()))
        result.results = [measurement for part in parts for measurement in part]
        on_cpu = {label for label, handle in handles.items() if handle.device.kind == "cpu"}
        if any(
            timed.cpu or (timed.baselines and timed.device in on_cpu) for timed in result.results
        ):
            result.warnings += slowed_libraries(*fleet.selector.blas)
        return result

    def _for_entries(
        self, request: Request, chooser: Chooser, handle: DeviceHandle
    ) -> list[Request]:
        """One for the size of each entry. A stale one counts, as a call there gets slower."""
        if request.has_sizes:
            return []
        problems, spec = [], request.spec
        for entry in chooser.entries:
            if lookup.is_for(entry, handle.device) and lookup.is_wanted(entry, request):
                try:
                    problem = lookup.problem_tuned(entry, spec)
                    check_fits(problem, handle)
                    problems.append(problem)
                except UsageError as error:
                    self.result.warnings.append(
                        f"An entry of {chooser.path} was not timed: {error}"
                    )
        new = [problem for problem in dict.fromkeys(problems) if problem not in request.problems]
        return [dataclasses.replace(request, problems=[problem]) for problem in new]

    def _series(
        self, request: Request, chooser: Chooser, device: DeviceInfo, settings: BenchSettings
    ) -> list[Measurement]:
        timed = {}
        for problem in request.problems:
            self.progress(f"timing {problem} on {device.id}")
            choice = chooser.choose(problem, device, request.variant, request.held)
            if choice.warning and choice.warning not in self.result.warnings:
                self.result.warnings.append(choice.warning)
            chosen, default = choice.configuration, default_configuration(problem, device)
            watch = LoadWatch()
            try:
                timed[problem] = Benchmark(problem, device, settings).run(chosen, default)
                timed[problem].tuned = choice.entry is not None
                if busy := watch.complaint():
                    advice = "Time it again when the machine is idle"
                    self.result.warnings.append(f"{busy} while {problem} was timed. {advice}.")
            except KernelFault as fault:
                if fault.status in (Status.UNSUPPORTED, Status.MACHINE_FAILED):
                    raise DeviceError(f"{problem} was not timed: {fault}.") from None
                self.result.failures.append(f"{problem} {chosen} on {device.id}: {fault}")
        by_work = sorted(timed.items(), key=lambda pair: pair[0].work)
        mark_cliffs(by_work)
        if self.crossovers and len(timed) == len(request.problems):
            self.result.crossovers.append(find_crossovers(by_work, device))
            store_crossover(chooser.path, self.result.crossovers[-1])
        return list(timed.values())


def _wanted_libraries(
    names: Sequence[str] | None, specs: Sequence[KernelSpec], cpu: DeviceInfo
) -> list[str] | None:
    if names is None:
        return None
    known = ["all", "none", *(b.name for spec in specs for b in spec.baselines), *cpu.blas]
    for name in names:
        if not name or not any(known_name.lower().startswith(name.lower()) for known_name in known):
            raise UsageError(f"`baselines=`: {unknown('library', name, dict.fromkeys(known))}")
    return [name.lower() for name in names if name.lower() != "none"]


def _environment() -> dict[str, str]:
    cpu = host_device()
    return {
        "gputool": importlib.metadata.version("gputool"),
        "numpy": importlib.metadata.version("numpy"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()}",
        "host": platform.node(),
        "cpu": f"{cpu.name}, {cpu.compute_units} cores allowed",
        **{name: os.environ[name] for name in VARIABLES if name in os.environ},
    }
