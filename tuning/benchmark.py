"""Times one configuration beside the default and the libraries, all checked first."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from gputool.devices.protocol import DeviceInfo, KernelFault
from gputool.devices.worker import Worker
from gputool.diagnostics.measurements import Limits
from gputool.probes import checking
from gputool.probes.oracle import Oracle
from gputool.probes.reference import Expectation
from gputool.probes.values import Case
from gputool.profiles.bench_file import Measurement, Phases, Skipped, Timed
from gputool.spec.model import Configuration
from gputool.spec.planning import baseline_plan
from gputool.spec.problem import Problem
from gputool.tuning import timing
from gputool.tuning.baselines import baselines_on, blas_plans, objection
from gputool.tuning.phases import time_phases

# Where a process's arrays happen to land in memory changes its speed, and no number of samples
# in one process shows that. So the time is split among this many fresh workers.
STINTS = 3
MAX_ROUNDS = 100


@dataclass(frozen=True)
class BenchSettings:
    seconds: float
    timeout: float | None
    # In lower case. None for every library that is not slow to start.
    libraries: Collection[str] | None
    # The cpu device, with its BLAS libraries.
    cpu: DeviceInfo
    # Crossovers need a CPU library timed for a GPU too.
    crossovers: bool = False


class Benchmark:
    def __init__(self, problem: Problem, device: DeviceInfo, settings: BenchSettings) -> None:
        self._problem, self._device, self._settings = problem, device, settings
        self._case = Case(problem)
        self._expectation: Expectation
        self._limit_s = checking.time_limit(problem, settings.timeout, chosen=True)
        self._skipped: list[Skipped] = []

    def run(self, chosen: Configuration, default: Configuration) -> Measurement:
        """Raises KernelFault if the chosen configuration is wrong or cannot be run."""
        problem, device, settings = self._problem, self._device, self._settings
        with contextlib.ExitStack() as stack:
            self._expectation = stack.enter_context(Oracle(device)).expect(self._case)
            worker = stack.enter_context(Worker(device))
            own = self._checked(worker, chosen)
            untuned = own if default == chosen else None
            try:
                untuned = untuned or self._checked(worker, default)
            except KernelFault as fault:
                self._skipped.append(Skipped("the default", fault.message))
            libraries = self._libraries(stack)
            others = [one for one in (untuned, *libraries.values()) if one and one is not own]
            # The subject runs between all the others, so that its samples span the whole time.
            order = [one for other in others for one in (own, other)] or [own]
            for _ in range(STINTS):
                worker.process.stop()
                seconds = settings.seconds / STINTS
                timing.race(order, seconds, MAX_ROUNDS, self._limit_s, min_rounds=1)
            if own.fault:
                raise own.fault
            phases = self._phases(worker, own)
        self._skipped += [
            Skipped(name, one.fault.message) for name, one in libraries.items() if one.fault
        ]
        timed = {name: _timed(name, one) for name, one in libraries.items() if not one.fault}
        elsewhere = [
            timed.pop(n) for n in list(timed) if libraries[n].worker.device.kind != device.kind
        ]
        time_ms = timing.median(own.samples)
        return Measurement(
            kernel=problem.spec.name,
            device=device.id,
            dtype=problem.dtype,
            sizes=problem.stated,
            time_ms=time_ms,
            samples_ms=_timed("", own).samples_ms,
            gflops=timing.per_second(problem.flops, time_ms),
            gbps=timing.per_second(problem.bytes_moved, time_ms),
            baselines=list(timed.values()),
            options=problem.options,
            variant=chosen.variant.name,
            parameters=chosen.parameters,
            default=_timed(str(default), untuned) if untuned and not untuned.fault else None,
            skipped=self._skipped,
            phases=phases,
            cpu=min(elsewhere, key=lambda one: one.time_ms, default=None),
        )

    def _checked(self, worker: Worker, configuration: Configuration) -> timing.Contender:
        plan = checking.plan_for(self._case, configuration, self._device)
        tolerance = configuration.variant.tolerance
        symptom, _ = checking.run_checked(worker, plan, self._expectation, tolerance, self._limit_s)
        if symptom and not symptom.is_warning:
            raise KernelFault("wrong", symptom.message)
        return timing.Contender(worker, plan, self._expectation)

    def _libraries(self, stack: contextlib.ExitStack) -> dict[str, timing.Contender]:
        problem, device, settings = self._problem, self._device, self._settings
        wanted, candidates = settings.libraries, []
        for label, baseline in baselines_on(problem.spec, device, settings.crossovers).items():
            if wanted is None and baseline.slow:
                reason = f"it is slow to start; ask for it with --baseline {baseline.name} or all"
                self._skipped.append(Skipped(label, reason))
            else:
                where = settings.cpu if baseline.backend == "cpu" else device
                candidates.append((label, where, baseline_plan(problem, baseline)))
        if device.kind == "cpu":
            plans = blas_plans(problem, settings.cpu)
            candidates += [(label, settings.cpu, plan) for label, plan in plans.items()]
        ready = {}
        for name, where, plan in candidates:
            if wanted is None or any(
                word == "all" or name.lower().startswith(word) for word in wanted
            ):
                # A process for each, since libraries bring thread pools that fight.
                worker = stack.enter_context(Worker(where))
                if refusal := objection(worker, plan, self._expectation):
                    self._skipped.append(Skipped(name, refusal))
                    worker.process.stop()
                else:
                    ready[name] = timing.Contender(worker, plan, self._expectation)
        return ready

    def _phases(self, worker: Worker, own: timing.Contender) -> dict[str, Phases]:
        regions = timing.load_inputs(worker, own.plan, self._expectation)
        ways = worker.call(time_phases, own.plan, regions, worker.arena.memory.size, self._limit_s)
        return {way: Phases(**phases) for way, phases in ways.items()}


def _timed(name: str, contender: timing.Contender) -> Timed:
    samples = [timing.median([sample]) for sample in contender.samples]
    return Timed(name, timing.median(samples), samples)


def rate_against(measurement: Measurement, limits: Limits) -> None:
    """The roofline: whichever of arithmetic and memory the kernel uses the greater share of."""
    peak = limits.peak_gflops.get(
        "float32" if measurement.dtype == "float16" else measurement.dtype
    )
    shares = {
        "compute": (measurement.gflops or 0) / peak if peak else 0,
        "memory": (measurement.gbps or 0) / limits.copy_gbps,
    }
    if any(shares.values()):
        measurement.limited_by = max(shares, key=shares.__getitem__)
        measurement.share_of_limit = round(shares[measurement.limited_by], 3)
