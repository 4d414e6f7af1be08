"""`gputool.tune`."""

import datetime
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import DTypeLike

from gputool import arguments
from gputool.devices.concurrency import side_by_side
from gputool.devices.protocol import DeviceInfo
from gputool.devices.suitability import preferred_variants, variant_obstacle
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.selection import Request
from gputool.fleet.sites import Site, rigs_for
from gputool.kernels import Target, find_kernels
from gputool.probes.checking import time_limit
from gputool.probes.examination import Settings
from gputool.profiles import lookup
from gputool.profiles.journal import Journal
from gputool.profiles.profile import (
    DeviceRecord,
    Entry,
    LaunchRecord,
    location,
    read_profile,
    store_entry,
)
from gputool.profiles.storage import check_writable, default_profile
from gputool.spec.errors import UsageError, check_positive
from gputool.spec.model import Configuration
from gputool.spec.plan import Value
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem, dtype_name
from gputool.spec.space import EmptySpace, Space
from gputool.tuning.replay import Recording
from gputool.tuning.replay import replay as run_replay
from gputool.tuning.results import SweepResult, TuneResult
from gputool.tuning.search import Candidate, Search
from gputool.tuning.strategies import strategy_named
from gputool.tuning.strategies.base import Strategy
from gputool.tuning.sweep import Budget, Listener, Progress, Sweep

# With the final and the winner's verification, a sweep then takes about a minute.
DEFAULT_SEARCH_S = 40.0
# What each sweep gets of the default budget at the least, when there are many.
LEAST_SEARCH_S = 10.0
# A replay has no clock to stop it.
DEFAULT_REPLAY_TRIALS = 200
NEIGHBOURS = 3


def tune(
    kernels: Target | Sequence[Target] = (),
    *,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    max_trials: int | None = None,
    max_time: float | None = None,
    strategy: str = "model",
    seed: int = 0,
    fresh: bool = False,
    profile: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
    device: Request = None,
    timeout: float | None = None,
    blas: ExtraPaths = (),
    scheduler: str | None = None,
    progress: Listener | None = None,
) -> TuneResult:
    """Finds the fastest right configuration for each kernel and size, and stores it in `profile`.

    `max_trials` is for each sweep and counts what the journal already has. `max_time` is for the
    searches together. `parameters` holds some parameters at one value.
    """
    check_positive(max_trials=max_trials, max_time=max_time, timeout=timeout)
    method, exhaustive = strategy_named(strategy), strategy == "exhaustive"
    if replay is not None:
        if kernels or profile:
            raise UsageError("--replay takes no kernel and writes no profile.")
        trials = max_trials or (None if exhaustive else DEFAULT_REPLAY_TRIALS)
        return TuneResult([run_replay(Recording(Path(replay)), method, trials, seed)])

    dtype = dtype_name(dtype)
    specs = arguments.narrowed(find_kernels(kernels), dtype, variant)
    problems = [
        p for spec in specs for p in arguments.problems_of(spec, specs, sizes, dtype, options)
    ]
    path = default_profile() if profile is None else Path(profile)
    check_writable(path)
    read_profile(path, missing_ok=True)

    with arguments.open_fleet(scheduler, device, blas) as fleet:
        # Sweeps that need the same hardware share a queue, and so the budget.
        queues: dict[frozenset[str], list[_Task]] = defaultdict(list)
        left_out = []
        for problem in problems:
            fixed = arguments.own_share(parameters or {}, "parameter", problem.spec, specs)
            for sites in _by_model(fleet.sites(arguments.languages_of(problem.spec, variant))):
                spaces, notes = _find_spaces(problem, sites[0].device, variant, fixed)
                if spaces:
                    arguments.check_fits(problem, sites[0])
                    hardware = frozenset(site.hardware for site in sites)
                    queues[hardware].append(_Task(problem, sites, spaces, notes))
                else:
                    left_out.append(f"{problem} on {sites[0].label}: {' '.join(notes)}")
        if not queues:
            raise UsageError("\n".join(["Nothing can be tuned.", *left_out]))
        if max_time is None and max_trials is None and not exhaustive:
            max_time = max(DEFAULT_SEARCH_S, LEAST_SEARCH_S * max(map(len, queues.values())))
        settings = Settings(seed=seed, timeout=timeout)
        tuner = _Tuner(path, method, settings, Budget(max_trials, max_time), fresh, progress)
        results = side_by_side(tuner.run, list(queues.values()))
    left_out += [f"{lost.device} was not used: {lost.reason}" for lost in fleet.unreachable]
    return TuneResult([result for queue in results for result in queue], str(path), left_out)


@dataclass(frozen=True)
class _Task:
    problem: Problem
    sites: list[Site]
    spaces: dict[str, Space]
    notes: list[str]


def _by_model(sites: Sequence[Site]) -> list[list[Site]]:
    """Identical devices share one sweep."""
    groups = defaultdict(list)
    for site in sites:
        groups[DeviceRecord.of(site.device)].append(site)
    return list(groups.values())


def _find_spaces(
    problem: Problem, device: DeviceInfo, chosen: str | None, fixed: Mapping[str, Value]
) -> tuple[dict[str, Space], list[str]]:
    """The space of each variant to search, and why others were left out."""
    spaces, notes = {}, []
    every = [problem.spec.variant(chosen)] if chosen else list(problem.spec.variants.values())
    preferred = every if chosen else preferred_variants(problem, device)
    empty = None
    for variant in every:
        if obstacle := variant_obstacle(problem, variant, device):
            is_news = device.runs(variant.language) and device.kind in variant.suits
            if is_news or chosen or not preferred:
                notes.append(f"The variant {variant.name} was left out: {obstacle}.")
        elif variant in preferred and set(fixed) <= set(variant.parameters):
            space = Space(problem, variant, device.facts, {k: (v,) for k, v in fixed.items()})
            try:
                space.values_at(space.default)
                spaces[variant.name] = space
            except EmptySpace as error:
                notes.append(f"The variant {variant.name} was left out: {error}")
                empty = error
    if empty and not spaces:
        raise empty
    return spaces, notes


@dataclass(frozen=True)
class _Tuner:
    path: Path
    strategy: type[Strategy]
    settings: Settings
    budget: Budget
    fresh: bool
    listener: Listener | None

    def run(self, tasks: list[_Task]) -> list[SweepResult]:
        results, seconds = [], self.budget.seconds
        stored: list[Entry] = []
        for done, task in enumerate(tasks):
            # What one search does not need is passed on to the rest.
            share = None if seconds is None else max(seconds, 1e-3) / (len(tasks) - done)
            result, spent = self._sweep(task, Budget(self.budget.trials, share), stored)
            seconds = None if seconds is None else seconds - min(spent, share or spent)
            results.append(result)
        return results

    def _seeds(self, problem: Problem, device: DeviceInfo, stored: list[Entry]) -> list[Candidate]:
        """Winners at nearby sizes. One whose source has changed is still a good place to start."""
        if not self.fresh:
            stored = read_profile(self.path, missing_ok=True).entries
        entries = lookup.entries_of(problem.spec, stored, self.path)
        entries += [] if self.fresh else lookup.shipped_entries(problem.spec, device)
        nearest = lookup.nearest_first(entries, problem, device)[:NEIGHBOURS]
        return [(entry.variant, entry.parameters) for entry in nearest]

    def _sweep(self, task: _Task, budget: Budget, stored: list[Entry]) -> tuple[SweepResult, float]:
        problem, site, listener = task.problem, task.sites[0], self.listener or (lambda _: None)
        result = SweepResult(
            problem.spec.name, site.label, problem.dtype, problem.stated, problem.options
        )
        result.device_name, result.notes = site.device.name, task.notes
        journal = Journal(problem, site.device)
        search = Search(task.spaces, self.strategy, self.settings.seed)
        sweep = Sweep(problem, task.spaces, search, journal, result, listener)

        def waiting() -> None:
            listener(Progress(problem, site.label, "waiting"))

        with rigs_for(task.sites, problem, self.settings, waiting, result.notes) as rigs:
            # Only now, as a run that this one waited for may have added to the journal.
            if not self.fresh:
                sweep.resume(time_limit(problem, self.settings.timeout, chosen=True))
            spent = sweep.run(rigs, budget, self._seeds(problem, site.device, stored))
            if result.best:
                stored.append(self._entry(problem, site.device, result))
                store_entry(self.path, stored[-1])
        return result, spent

    def _entry(self, problem: Problem, device: DeviceInfo, result: SweepResult) -> Entry:
        best = result.best
        assert best is not None and result.verified is not None
        variant = problem.spec.variants[best.variant]
        plan = make_plan(problem, Configuration(variant, best.parameters), device.facts)
        return Entry(
            kernel=problem.spec.name,
            path=location(problem.spec, self.path),
            device=DeviceRecord.of(device),
            dtype=problem.dtype,
            options=dict(problem.options),
            sizes=problem.stated,
            default_sizes=problem.unstated,
            variant=best.variant,
            parameters=dict(best.parameters),
            launches=[
                LaunchRecord.model_validate(run, from_attributes=True) for run in plan.launches
            ],
            source_hash=variant.source_hash,
            time_ms=best.time_ms,
            spread_ms=best.spread_ms,
            default_time_ms=result.default_time_ms,
            gflops=best.gflops,
            gbps=best.gbps,
            library=result.library,
            verified=result.verified,
            tuned=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        )
