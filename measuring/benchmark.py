"""Times one configuration beside the default and the libraries, all checked first."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from gputool.devices.protocol import DeviceInfo
from gputool.devices.worker.handle import Worker
from gputool.measuring.baselines import FIRST_CALL_LIMIT_S, baselines_on, blas_configurations
from gputool.measuring.contest import Contender, load_inputs, time_in_turn
from gputool.measuring.phases import time_phases
from gputool.measuring.sampler import StoppingRule, median, per_second
from gputool.probes.harness import Harness
from gputool.probes.plan.cost import time_limit
from gputool.probes.plan.subjects import Subject
from gputool.probes.plan.values import Case
from gputool.probes.reference.oracle import Oracle
from gputool.profiles.bench_file import Measurement, Phases, Skipped, Timed
from gputool.profiles.peaks_file import Peaks
from gputool.spec.dtypes import DTYPES
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem

# Where a process's arrays happen to land in memory changes its speed, and no number of samples
# in one process shows that. So the time is split among this many fresh workers.
FRESH_WORKERS = 3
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
        self._limit_s = time_limit(problem, settings.timeout, chosen=True)
        self._skipped: list[Skipped] = []

    def run(self, chosen: Configuration, default: Configuration) -> Measurement:
        """Raises KernelFault if the chosen configuration is wrong or cannot be run."""
        problem, device, settings = self._problem, self._device, self._settings
        with contextlib.ExitStack() as stack:
            oracle = stack.enter_context(Oracle(device, timeout=settings.timeout))
            harness = Harness(worker := stack.enter_context(Worker(device)), oracle)
            chosen_contender = untuned = Contender.checked(
                harness, self._case, chosen, self._limit_s
            )
            if chosen_contender.fault:
                raise chosen_contender.fault
            if default != chosen:
                untuned = Contender.checked(harness, self._case, default, self._limit_s)
            libraries = self._libraries(stack, harness)
            others = [
                contender
                for contender in (untuned, *libraries.values())
                if not (contender.fault or contender is chosen_contender)
            ]
            # The subject runs between all the others, so that its samples span the whole time.
            order = [contender for other in others for contender in (chosen_contender, other)] or [
                chosen_contender
            ]
            for _ in range(FRESH_WORKERS):
                worker.process.stop()
                rounds = StoppingRule(1, MAX_ROUNDS, settings.seconds / FRESH_WORKERS)
                time_in_turn(order, rounds, self._limit_s)
            if chosen_contender.fault:
                raise chosen_contender.fault
            phases = self._phases(worker, chosen_contender)
        self._skipped += [
            Skipped(name, contender.fault.message)
            for name, contender in {"the default": untuned, **libraries}.items()
            if contender.fault
        ]
        timed = {
            name: _timed(name, library) for name, library in libraries.items() if not library.fault
        }
        elsewhere = [
            timed.pop(n) for n in list(timed) if libraries[n].worker.device.kind != device.kind
        ]
        time_ms = median(chosen_contender.samples)
        return Measurement(
            kernel=problem.spec.name,
            device=device.id,
            dtype=problem.dtype,
            sizes=problem.shown_sizes,
            time_ms=time_ms,
            samples_ms=_timed("", chosen_contender).samples_ms,
            gflops=per_second(problem.flops, time_ms),
            gbps=per_second(problem.bytes_moved, time_ms),
            baselines=list(timed.values()),
            options=problem.options,
            variant=chosen.variant,
            parameters=chosen.parameters,
            default=None if untuned.fault else _timed(str(default), untuned),
            skipped=self._skipped,
            phases=phases,
            cpu=min(elsewhere, key=lambda baseline: baseline.time_ms, default=None),
        )

    def _libraries(self, stack: contextlib.ExitStack, own: Harness) -> dict[str, Contender]:
        problem, device, settings = self._problem, self._device, self._settings
        wanted = settings.libraries
        candidates: list[tuple[str, DeviceInfo, Subject]] = []
        for label, baseline in baselines_on(problem.spec, device, settings.crossovers).items():
            if wanted is None and baseline.slow:
                reason = "it is slow to start; ask for it, or for all, with `baselines=`"
                self._skipped.append(Skipped(label, reason))
            else:
                where = (
                    device
                    if baseline.backend == device.backend and not device.is_host
                    else settings.cpu
                )
                candidates.append((label, where, baseline))
        if device.kind == "cpu":
            each_blas = blas_configurations(problem, settings.cpu)
            candidates += [(label, settings.cpu, baseline) for label, baseline in each_blas.items()]
        ready = {}
        for name, where, subject in candidates:
            if wanted is None or any(
                word == "all" or name.lower().startswith(word) for word in wanted
            ):
                # A process for each, since libraries bring thread pools that fight.
                harness = Harness(stack.enter_context(Worker(where)), own.oracle)
                if where.kind == "gpu" and not harness.worker.can_start():
                    # A card in exclusive mode admits one process.
                    harness = own
                ready[name] = Contender.checked(harness, self._case, subject, FIRST_CALL_LIMIT_S)
                if ready[name].fault:
                    harness.worker.process.stop()
        return ready

    def _phases(self, worker: Worker, own: Contender) -> dict[str, Phases]:
        regions = load_inputs(worker, own.plan, own.expectation)
        ways = worker.call(time_phases, own.plan, regions, worker.arena.memory.size, self._limit_s)
        return {way: Phases(**phases) for way, phases in ways.items()}


def _timed(name: str, contender: Contender) -> Timed:
    samples = [median([sample]) for sample in contender.samples]
    return Timed(name, median(samples), samples)


def rate_against(measurement: Measurement, limits: Peaks) -> None:
    """The roofline: whichever of arithmetic and memory the kernel uses the greater share of."""
    peak = limits.peak_gflops.get(DTYPES[measurement.dtype].computed_in.name)
    shares = {
        "compute": (measurement.gflops or 0) / peak if peak else 0,
        "memory": (measurement.gbps or 0) / limits.copy_gbps,
    }
    if any(shares.values()):
        measurement.limited_by = max(shares, key=shares.__getitem__)
        measurement.share_of_limit = round(shares[measurement.limited_by], 3)
