"""Turns what a user asked to tune into a task for each size or span, and each model of device."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gputool.fleet.handles import DeviceHandle, Fleet
from gputool.messages.commands import command_line
from gputool.messages.errors import UsageError
from gputool.probes.plan.cost import check_fits
from gputool.profiles import lookup
from gputool.profiles.profile import DeviceRecord
from gputool.spec.model import describe_problem
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.spans import Span
from gputool.tuning.records import Records
from gputool.tuning.spaces import Spaces, find_spaces
from gputool.tuning.spans.sampling import Sampler


@dataclass(frozen=True)
class Task:
    # Of a span, the smallest. `spaces` are those of this problem.
    problem: Problem
    handles: list[DeviceHandle]
    spaces: Spaces
    notes: list[str]
    # For a span, with the most configurations that it may get.
    sampler: Sampler | None = None
    configs: int | None = None


def _by_model(handles: Sequence[DeviceHandle]) -> list[list[DeviceHandle]]:
    """Identical devices share one sweep."""
    groups = defaultdict(list)
    for handle in handles:
        groups[DeviceRecord.of(handle.device)].append(handle)
    return list(groups.values())


class TaskPlanner:
    def __init__(self, fleet: Fleet, configs: int | None, stored: Records | None) -> None:
        """With `stored`, the sizes are those of its profile's entries."""
        self._fleet, self._configs, self._stored = fleet, configs, stored
        self.tasks: list[Task] = []
        self.left_out: list[str] = []

    def add(self, request: Request) -> None:
        models = _by_model(self._fleet.handles(request.languages))
        if self._stored:
            for handles in models:
                for span, configs in self._stored_spans(request, handles[0], self._stored):
                    try:
                        self._add(request, span, handles, self._configs or configs)
                    except UsageError as error:
                        self.left_out.append(f"{span} on {handles[0].label}: {error}")
            return
        spans = [*(Span(problem, {}) for problem in request.problems), *request.spans]
        for span, handles in itertools.product(spans, models):
            self._add(request, span, handles, self._configs)

    def _add(
        self, request: Request, span: Span, handles: list[DeviceHandle], configs: int | None
    ) -> None:
        device = handles[0].device
        sampler = Sampler(span, request, device) if span.ranges else None
        problem = sampler.smallest() if sampler else span.base
        spaces, notes = find_spaces(problem, device, request)
        if spaces:
            check_fits(problem, handles[0])
            self.tasks.append(Task(problem, handles, spaces, notes, sampler, configs))
        else:
            self.left_out.append(f"{span} on {handles[0].label}: {' '.join(notes)}")

    def _stored_spans(
        self, request: Request, handle: DeviceHandle, records: Records
    ) -> Iterator[tuple[Span, int | None]]:
        spec, seen = request.spec, list[Span]()
        if not (entries := records.entries_for(request, handle.device)):
            self.left_out.append(f"{records.path} has no entry for {spec.name} on {handle.device}.")
        for entry in entries:
            try:
                span = lookup.span_tuned(entry, spec)
            except UsageError as error:
                what = describe_problem(spec.name, entry.dtype, entry.options, entry.shown_ranges)
                prune = command_line("profile", str(records.path), kernel=spec.target, prune=True)
                if (reason := f"{what}: {error} Remove it: {prune}") not in self.left_out:
                    self.left_out.append(reason)
                continue
            if span not in seen:
                seen.append(span)
                yield span, entry.span.configs if entry.span else None
