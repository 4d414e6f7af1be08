"""Runs a sweep for each problem and model of device, and stores the winners."""

import datetime
import itertools
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.devices.protocol import DeviceInfo
from gputool.devices.suitability import default_of, preferred_variants, variant_obstacle
from gputool.devices.worker.concurrency import side_by_side
from gputool.fleet.handles import DeviceHandle, Fleet
from gputool.messages.errors import UsageError
from gputool.probes.plan.cases import Settings
from gputool.probes.plan.cost import check_fits, time_limit
from gputool.profiles import lookup
from gputool.profiles.journal import Journal
from gputool.profiles.profile import (
    Capacity,
    DeviceRecord,
    Entry,
    LaunchRecord,
    location,
    read_profile,
    store_entry,
)
from gputool.spec.model import Configuration
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.space import EmptySpace, Space
from gputool.tuning.guides import Guide, check_used
from gputool.tuning.results import SweepResult, TuneResult
from gputool.tuning.runners import runners_on
from gputool.tuning.search import Search
from gputool.tuning.strategies.base import Strategy
from gputool.tuning.sweep import Budget, Listener, Progress, Sweep
from gputool.tuning.warm_start import from_entries, from_journals

# With the final and the winner's verification, a sweep then takes about a minute.
DEFAULT_SEARCH_S = 40.0
# What each sweep gets of the default budget at the least, when there are many.
LEAST_SEARCH_S = 10.0
NEIGHBOURS = 3


@dataclass(frozen=True)
class _Task:
    problem: Problem
    handles: list[DeviceHandle]
    # By the default of each.
    spaces: dict[Configuration, Space]
    notes: list[str]


def _by_model(handles: Sequence[DeviceHandle]) -> list[list[DeviceHandle]]:
    """Identical devices share one sweep."""
    groups = defaultdict(list)
    for handle in handles:
        groups[DeviceRecord.of(handle.device)].append(handle)
    return list(groups.values())


def _find_spaces(
    problem: Problem, device: DeviceInfo, request: Request
) -> tuple[dict[Configuration, Space], list[str]]:
    """The space of each variant to search, and why others were left out."""
    spaces, notes, chosen, fixed = {}, [], request.variant, request.parameters
    preferred = request.variants if chosen else preferred_variants(problem, device)
    empty = None
    for variant in request.variants:
        if obstacle := variant_obstacle(problem, variant, device):
            is_news = device.runs(variant.language.name) and device.kind in variant.suits
            if is_news or chosen or not preferred:
                notes.append(f"The variant {variant.name} was left out: {obstacle}.")
        elif variant in preferred and set(fixed) <= set(variant.parameters):
            space = Space(problem, variant, device.facts, fixed)
            try:
                spaces[default_of(space, problem, device)] = space
            except EmptySpace as error:
                notes.append(f"The variant {variant.name} was left out: {error}")
                empty = error
    if empty and not spaces:
        raise empty
    return spaces, notes


@dataclass(frozen=True)
class Campaign:
    path: Path
    strategy: type[Strategy]
    settings: Settings
    fresh: bool
    listener: Listener | None
    # By the file that they came from.
    guides: Mapping[str, Sequence[Guide]]

    def run(self, fleet: Fleet, requests: Sequence[Request], budget: Budget | None) -> TuneResult:
        # Sweeps that need the same hardware share a queue, and so the budget.
        queues: dict[frozenset[str], list[_Task]] = defaultdict(list)
        left_out = []
        for request in requests:
            models = _by_model(fleet.handles(request.languages))
            for problem, handles in itertools.product(request.problems, models):
                spaces, notes = _find_spaces(problem, handles[0].device, request)
                if spaces:
                    check_fits(problem, handles[0])
                    hardware = frozenset(handle.hardware for handle in handles)
                    queues[hardware].append(_Task(problem, handles, spaces, notes))
                else:
                    left_out.append(f"{problem} on {handles[0].label}: {' '.join(notes)}")
        if not queues:
            raise UsageError("\n".join(["Nothing can be tuned.", *left_out]))
        tasks = [task for queue in queues.values() for task in queue]
        check_used(self.guides, [space for task in tasks for space in task.spaces.values()])
        seconds = max(DEFAULT_SEARCH_S, LEAST_SEARCH_S * max(map(len, queues.values())))
        shared = budget or Budget(None, seconds)
        results = side_by_side(lambda tasks: self._in_order(tasks, shared), list(queues.values()))
        left_out += [f"{lost.device} was not used: {lost.reason}" for lost in fleet.unreachable]
        return TuneResult(
            [result for queue in results for result in queue], str(self.path), left_out
        )

    def _in_order(self, tasks: list[_Task], budget: Budget) -> list[SweepResult]:
        results, seconds = [], budget.seconds
        stored: list[Entry] = []
        for done, task in enumerate(tasks):
            # What one search does not need is passed on to the rest.
            share = None if seconds is None else max(seconds, 1e-3) / (len(tasks) - done)
            result, spent = self._sweep(task, Budget(budget.trials, share), stored)
            seconds = None if seconds is None else seconds - min(spent, share or spent)
            results.append(result)
        return results

    def _entries(self, problem: Problem, device: DeviceInfo, stored: list[Entry]) -> list[Entry]:
        """One whose source has changed is still a good place to start."""
        if self.fresh:
            return lookup.entries_of(problem.spec, stored, self.path)
        entries = read_profile(self.path, missing_ok=True).entries
        shipped = lookup.shipped_entries(problem.spec, device)
        return lookup.entries_of(problem.spec, entries, self.path) + shipped

    def _guides(self, problem: Problem, journal: Journal, foreign: list[Entry]) -> list[Guide]:
        """Those that the user named come first."""
        named = [guide for guides in self.guides.values() for guide in guides]
        # A file of several kernels guides each by its own trials.
        named = [guide for guide in named if guide.kernel in ("", problem.spec.name)] or named
        found = [] if self.fresh else [*from_journals(problem, journal), *from_entries(foreign)]
        nearness = operator.methodcaller("remoteness", problem)
        return [*sorted(named, key=nearness), *sorted(found, key=nearness)]

    def _sweep(self, task: _Task, budget: Budget, stored: list[Entry]) -> tuple[SweepResult, float]:
        problem, handle, listener = task.problem, task.handles[0], self.listener or (lambda _: None)
        result = SweepResult(
            problem.spec.name, handle.label, problem.dtype, problem.shown_sizes, problem.options
        )
        result.device_name, result.notes = handle.device.name, task.notes
        journal = Journal(problem, handle.device)
        search = Search(task.spaces.values(), self.strategy, self.settings.seed)
        sweep = Sweep(problem, task.spaces, search, journal, result, listener)

        def waiting() -> None:
            listener(Progress(problem, handle.label, "waiting"))

        with runners_on(task.handles, problem, self.settings, waiting, result.notes) as runners:
            # Only now, as a run that this one waited for may have added to the journal.
            if not self.fresh:
                sweep.resume(time_limit(problem, self.settings.timeout, chosen=True))
            entries = self._entries(problem, handle.device, stored)
            nearest = lookup.nearest_first(entries, problem, handle.device)
            foreign = [entry for entry in entries if entry not in nearest]
            followed, leaders = search.follow(self._guides(problem, journal, foreign))
            result.warm_start = list(map(str, followed))
            spent = sweep.run(
                runners, budget, [e.configuration for e in nearest[:NEIGHBOURS]], leaders
            )
            if result.best:
                stored.append(self._entry(problem, handle.device, result))
                store_entry(self.path, stored[-1])
        return result, spent

    def _entry(self, problem: Problem, device: DeviceInfo, result: SweepResult) -> Entry:
        best = result.best
        assert best is not None and result.verified is not None
        variant = problem.spec.variants[best.variant]
        plan = make_plan(problem, Configuration(best.variant, best.parameters), device.facts)
        return Entry(
            kernel=problem.spec.name,
            path=location(problem.spec, self.path),
            device=DeviceRecord.of(device),
            dtype=problem.dtype,
            options=dict(problem.options),
            sizes=problem.shown_sizes,
            default_sizes=problem.omitted_sizes,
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
            capacity=Capacity.of(device),
        )
