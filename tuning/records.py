"""What a run of `tune` takes from the profile and the journals, and what it puts in the profile."""

import contextlib
import datetime
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputool.devices.protocol import DeviceInfo
from gputool.messages.errors import UsageError
from gputool.profiles import lookup
from gputool.profiles.journal import Journal
from gputool.profiles.merging import store_entries
from gputool.profiles.ownership import entries_of, namesakes, own_entries
from gputool.profiles.profile import (
    Capacity,
    DeviceRecord,
    Entry,
    LaunchRecord,
    location,
    read_profile,
)
from gputool.spec.model import Configuration, KernelSpec
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.size_conditions import size_conditions
from gputool.tuning.guides import Guide
from gputool.tuning.results import SweepResult
from gputool.tuning.warm_start import from_entries, from_journals

NEIGHBOURS = 3


@dataclass(frozen=True)
class Records:
    path: Path
    # Whether all from before this run is ignored.
    fresh: bool
    # By the file that they came from.
    guides: Mapping[str, Sequence[Guide]]
    _stored: list[Entry] = field(default_factory=list)

    def entries_for(self, request: Request, device: DeviceInfo) -> list[Entry]:
        """Those that are tuned again with `stored=`."""
        entries = entries_of(request.spec, read_profile(self.path).entries, self.path)
        wanted = Request(request.spec, [], False, request.dtype, request.options, None, {})
        return [e for e in entries if lookup.is_for(e, device) and lookup.is_wanted(e, wanted)]

    def precedents(
        self, problem: Problem, device: DeviceInfo, journal: Journal
    ) -> tuple[list[Configuration], list[Guide]]:
        """This device's winners at the nearest sizes, and guides with the user's own first.

        A winner whose source has changed is still a good place to start.
        """
        spec = problem.spec
        known = self._stored if self.fresh else read_profile(self.path, missing_ok=True).entries
        entries = entries_of(spec, known, self.path)
        entries += [] if self.fresh else lookup.shipped_entries(spec, device)
        nearest = lookup.nearest_first(entries, problem, device)
        named = [guide for guides in self.guides.values() for guide in guides]
        # A file of several kernels guides each by its own trials.
        named = [guide for guide in named if guide.kernel in ("", spec.name)] or named
        foreign = from_entries(entry for entry in entries if entry not in nearest)
        found = [] if self.fresh else [*from_journals(problem, journal), *foreign]
        nearness = operator.methodcaller("remoteness", problem)
        guides = [*sorted(named, key=nearness), *sorted(found, key=nearness)]
        return [entry.configuration for entry in nearest[:NEIGHBOURS]], guides

    def entry(self, problem: Problem, device: DeviceInfo, result: SweepResult) -> Entry:
        best = result.best
        assert best is not None and result.verified is not None
        variant = problem.spec.variants[best.variant]
        winner = Configuration(best.variant, best.parameters)
        plan = make_plan(problem, winner, device.facts)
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
            conditions=size_conditions(problem, winner, device.facts),
        )

    def store(self, entries: Sequence[Entry], spec: KernelSpec, device: DeviceInfo) -> None:
        """They are of one size or one span."""
        earlier = read_profile(self.path, missing_ok=True).entries
        tuned, twins = lookup.span_tuned(entries[0], spec), []
        for place, old in own_entries(spec, earlier, self.path).items():
            # It may be from before the kernel was moved, or before its limits were narrowed.
            is_spent = old.device == entries[0].device or lookup.staleness(old, spec, device.facts)
            with contextlib.suppress(UsageError):
                if (
                    is_spent
                    and lookup.is_for(old, device)
                    and lookup.span_tuned(old, spec) == tuned
                ):
                    twins.append(earlier[place])
        others = {"namesakes": namesakes(spec, earlier, self.path)}
        entries = [entry.model_copy(update=others) for entry in entries]
        store_entries(self.path, *entries, outdates=twins.__contains__)
        self._stored.extend(entries)
