"""Runs each task within its share of the budget, and stores the winners."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gputool.devices.worker.concurrency import side_by_side
from gputool.fleet.handles import Fleet
from gputool.messages.errors import UsageError
from gputool.probes.plan.cases import Settings
from gputool.probes.plan.cost import time_limit
from gputool.profiles.journal import Journal
from gputool.spec.request import Request
from gputool.tuning.guides import check_used
from gputool.tuning.records import Records
from gputool.tuning.results import SweepResult, TuneResult
from gputool.tuning.runners import runners_on
from gputool.tuning.search import Search
from gputool.tuning.spans.tuner import tune_span
from gputool.tuning.strategies.base import Strategy
from gputool.tuning.sweep import DEFAULT_SEARCH_S, Budget, Listener, Progress, Sweep
from gputool.tuning.tasks import Task, TaskPlanner

# What each sweep gets of the default budget at the least, when there are many.
LEAST_SEARCH_S = 10.0
# A span gets as much of the time as so many single sizes.
SPAN_WEIGHT = 3.5


def _weight(task: Task) -> float:
    return SPAN_WEIGHT if task.sampler else 1


@dataclass(frozen=True)
class Campaign:
    records: Records
    strategy: type[Strategy]
    settings: Settings
    listener: Listener
    # The most configurations for a span.
    configs: int | None = None
    # Whether the sizes are those that the profile has.
    stored: bool = False

    def run(self, fleet: Fleet, requests: Sequence[Request], budget: Budget | None) -> TuneResult:
        planner = TaskPlanner(fleet, self.configs, self.records if self.stored else None)
        for request in requests:
            planner.add(request)
        if not planner.tasks:
            raise UsageError("\n".join(["Nothing can be tuned.", *planner.left_out]))
        spaces = [space for task in planner.tasks for space in task.spaces.values()]
        check_used(self.records.guides, spaces)
        # Sweeps that need the same hardware share a queue, and so the budget.
        queues: dict[frozenset[str], list[Task]] = defaultdict(list)
        for task in planner.tasks:
            queues[frozenset(handle.hardware for handle in task.handles)].append(task)
        parts = side_by_side(lambda tasks: self._in_order(tasks, budget), list(queues.values()))
        lost = [f"{lost.device} was not used: {lost.reason}" for lost in fleet.unreachable]
        return TuneResult(
            [result for part in parts for result in part.results],
            str(self.records.path),
            planner.left_out + lost,
            [span for part in parts for span in part.spans],
        )

    def _in_order(self, tasks: Sequence[Task], budget: Budget | None) -> TuneResult:
        is_default, done = budget is None, TuneResult()
        weights = list(map(_weight, tasks))
        usual_s = max(DEFAULT_SEARCH_S * max(weights), LEAST_SEARCH_S * sum(weights))
        trials, seconds = (budget.trials, budget.seconds) if budget else (None, usual_s)
        for place, task in enumerate(tasks):
            # What one search does not need is passed on to the rest.
            part = weights[place] / sum(weights[place:])
            share = Budget(trials, None if seconds is None else max(seconds, 1e-3) * part)
            if task.sampler:
                how = (self.records, self.strategy, self.settings, self.listener)
                span, results, spent = tune_span(task, *how, share, is_default)
                done.spans.append(span)
                done.results += results
            else:
                result, spent = self._sweep(task, share)
                done.results.append(result)
            seconds = None if seconds is None else seconds - min(spent, share.seconds or spent)
        return done

    def _sweep(self, task: Task, budget: Budget) -> tuple[SweepResult, float]:
        problem, handle, records = task.problem, task.handles[0], self.records
        result = SweepResult.of(problem, handle.label, handle.device)
        result.notes = task.notes
        journal = Journal(problem, handle.device)
        search = Search(task.spaces.values(), self.strategy, self.settings.seed)
        sweep = Sweep(problem, task.spaces, search, journal, result, self.listener)

        def waiting() -> None:
            self.listener(Progress(problem, handle.label, "waiting"))

        with runners_on(task.handles, problem, self.settings, waiting, result.notes) as runners:
            # Only now, as a run that this one waited for may have added to the journal.
            if not records.fresh:
                sweep.resume(time_limit(problem, self.settings.timeout, chosen=True))
            neighbours, guides = records.precedents(problem, handle.device, journal)
            followed, leaders = search.follow(guides)
            result.warm_start = list(map(str, followed))
            spent = sweep.search(runners, budget, [*neighbours, *leaders])
            sweep.finish(runners, neighbours[:1])
            if result.best:
                entry = records.entry(problem, handle.device, result)
                records.store([entry], problem.spec, handle.device)
        return result, spent
