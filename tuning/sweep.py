"""One sweep: search within a budget, time the finalists again, and verify the winner."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gputool.devices.worker.concurrency import side_by_side
from gputool.measuring.sampler import per_second
from gputool.messages.errors import DeviceError
from gputool.profiles.journal import Journal, Trial
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.spec.space import Space
from gputool.tuning.results import Leader, SweepResult
from gputool.tuning.runners import PlacedRunner
from gputool.tuning.search import Search
from gputool.tuning.trials import HOPELESS_FACTOR, TrialRunner
from gputool.tuning.warm_start import known_failures

# With the final and the winner's verification, a sweep then takes about a minute.
DEFAULT_SEARCH_S = 40.0
FINALISTS = 5
SLOW_MS = 50.0
# The more trials there were, the closer the best are, and the longer it takes to tell them apart.
FINAL_S_PER_TRIAL, MAX_FINAL_S = 0.025, 6.0


@dataclass(frozen=True)
class Budget:
    trials: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Progress:
    problem: Problem
    device: str
    # waiting, searching, timing or verifying. A span is also comparing, and at last testing.
    stage: str
    fraction: float = 0.0
    trials: int = 0
    best: Trial | None = None
    # The trial that has just ended.
    latest: Trial | None = None
    # Set if `problem` is one size of a span. `fraction` is then of the whole.
    span: str | None = None


Listener = Callable[[Progress], None]


class Sweep:
    def __init__(
        self,
        problem: Problem,
        spaces: Mapping[Configuration, Space],
        search: Search,
        journal: Journal,
        result: SweepResult,
        listener: Listener,
    ) -> None:
        self._problem, self._search, self._journal = problem, search, journal
        self._result, self._listener = result, listener
        self._defaults, self._spaces = list(spaces), list(spaces.values())
        self._combinations = sum(space.combinations for space in spaces.values())
        self._budget = Budget()
        self._start = time.monotonic()
        self._measured: set[Configuration] = set()
        self._best: Trial | None = None
        self._counted = 0
        # Guards all of the above while several runners are at work.
        self._turn = threading.Condition()
        self._out = 0
        self._stopping = False
        self.lost: list[str] = []

    def resume(self, limit_s: float) -> None:
        for trial in self._journal.trials():
            gets_longer = trial.status == "timeout" and (trial.limit_s or 0) < limit_s
            if self._search.contains(trial.configuration) and not gets_longer:
                self._note(trial)

    def adopt(self, trials: Iterable[Trial]) -> None:
        """Takes up trials of its problem that were run apart from it."""
        for trial in trials:
            self._note(trial)

    def search(
        self, runners: Sequence[PlacedRunner], budget: Budget, seeds: Sequence[Configuration]
    ) -> float:
        """Tries `seeds` after the default. Returns the seconds spent."""
        self._budget, self._start = budget, time.monotonic()
        self._search.start_with([self._defaults[0], *seeds, *self._defaults[1:]])
        self._report("searching")
        side_by_side(self._keep_busy, runners, self._stop)
        self._count_trials()
        return time.monotonic() - self._start

    def finish(self, runners: Sequence[PlacedRunner], invited: Sequence[Configuration]) -> None:
        """Holds the final, which the `invited` also get into, and verifies its winner."""
        for placed in runners:
            if placed.label not in self.lost:
                try:
                    self._choose_winner(placed.runner, invited)
                    break
                except DeviceError as error:
                    self._lose(placed.label, error)
        else:
            raise DeviceError(f"{' '.join(self._result.notes)} Finished trials are kept.")
        self._count_trials()
        if self._result.best:
            self._result.note_effects(self._result.trials, self._spaces)

    def _count_trials(self) -> None:
        result = self._result
        result.trials = list(self._search.trials.values())
        tried = [trial for trial in result.trials if trial.transient or trial.status != "invalid"]
        if tried and all(trial.transient for trial in tried):
            raise DeviceError(f"{self._problem} was not tuned: {tried[0].reason}.")
        result.measured = len(self._measured)
        result.reused = len(result.trials) - result.measured

    def _stop(self) -> None:
        with self._turn:
            self._stopping = True
            self._turn.notify_all()

    def _keep_busy(self, placed: PlacedRunner) -> None:
        label = placed.label
        # The default goes alone, so that there is a first result soon.
        while batch := self._next_batch(
            placed.width * self._search.lookahead if self._search.trials else 1
        ):
            try:
                with placed.hardware:
                    for trial in placed.runner.measure(list(batch), self._best_ms):
                        with self._turn:
                            batch.remove(trial.configuration)
                            self._out -= 1
                            self._record(dataclasses.replace(trial, device=label), "searching")
                            self._turn.notify_all()
            except DeviceError as error:
                with self._turn:
                    self._search.give_back(batch)
                    self._out -= len(batch)
                    self._lose(label, error)
                    self._turn.notify_all()
                return

    @property
    def _best_ms(self) -> float | None:
        return self._best.time_ms if self._best else None

    def _lose(self, label: str, error: DeviceError) -> None:
        self.lost.append(label)
        self._result.notes.append(f"{label} was lost: {str(error).rstrip('.')}.")

    def _next_batch(self, width: int) -> list[Configuration]:
        with self._turn:
            while not self._stopping:
                batch: list[Configuration] = []
                while len(batch) < width and self._within_budget(self._out + len(batch)):
                    if (candidate := self._search.ask()) is None:
                        self._result.complete = not batch and not self._out
                        break
                    batch.append(candidate)
                self._out += len(batch)
                if batch or not self._out:
                    return batch
                # Another runner may yet be lost, and its trials handed back.
                self._turn.wait()
            return []

    def _within_budget(self, out: int) -> bool:
        trials, seconds = self._budget.trials, self._budget.seconds
        started = self._counted + out
        in_time = seconds is None or not started or time.monotonic() - self._start < seconds
        return in_time and (trials is None or started < trials)

    def _note(self, trial: Trial) -> None:
        known = self._search.trials.get(trial.configuration)
        # What is past the device's limits was never run, and costs none of the budget.
        self._counted += known is None and trial.status != "invalid"
        self._search.tell(trial)
        if known is not None:
            self._best = next(iter(self._search.ranking()), None)
        elif trial.time_ms and trial.time_ms < (self._best_ms or math.inf):
            self._best = trial

    def _record(self, trial: Trial, stage: str) -> None:
        if not (trial.transient or trial.strictly):
            self._journal.append(trial)
        if trial.configuration not in self._search.trials:
            self._measured.add(trial.configuration)
        self._note(trial)
        self._report(stage, trial)

    def _report(self, stage: str, latest: Trial | None = None) -> None:
        count, budget = len(self._search.trials), self._budget
        shares = (
            count / self._combinations,
            self._counted / (budget.trials or math.inf),
            (time.monotonic() - self._start) / (budget.seconds or math.inf),
        )
        fraction = min(max(shares), 1) if stage == "searching" else 1
        device = self._result.device
        self._listener(Progress(self._problem, device, stage, fraction, count, self._best, latest))

    def _choose_winner(self, runner: TrialRunner, invited: Sequence[Configuration]) -> None:
        retried: set[Configuration] = set()
        while True:
            ranking = self._search.ranking()
            # These were given up against a best that has since turned out to be wrong.
            fastest_s = (ranking[0].time_ms or 0) / 1e3 if ranking else math.inf
            unfair = [
                trial
                for trial in self._search.trials.values()
                if trial.status == "too_slow" and (trial.limit_s or 0) < fastest_s
            ]
            if again := [trial for trial in unfair if trial.configuration not in retried][
                :FINALISTS
            ]:
                retried.update(trial.configuration for trial in again)
                for trial in runner.measure([trial.configuration for trial in again], None):
                    self._record(trial, "searching")
            elif not ranking or self._hold_final(runner, ranking, invited):
                return

    def _hold_final(
        self, runner: TrialRunner, ranking: list[Trial], invited: Sequence[Configuration]
    ) -> bool:
        """Whether one of the finalists passed verification."""
        guests = {self._defaults[0], *invited}
        best_ms = ranking[0].time_ms or 0
        chosen = ranking[:FINALISTS] + [t for t in ranking[FINALISTS:] if t.configuration in guests]
        # Timing a slow and hopeless one again would tell nothing new.
        close = [t for t in chosen if (t.time_ms or 0) < max(HOPELESS_FACTOR * best_ms, SLOW_MS)]
        self._report("timing")
        seconds = min(FINAL_S_PER_TRIAL * len(self._search.trials), MAX_FINAL_S)
        final = runner.final([trial.configuration for trial in close], seconds)
        if any(trial.transient for trial in final.trials):
            # A worker may have been killed while it was idle.
            final = runner.final([trial.configuration for trial in close], seconds)
        for trial in final.trials:
            if trial.status != "ok":
                self._record(trial, "timing")
        standings = sorted(
            (t for t in final.trials if t.status == "ok"), key=lambda t: t.time_ms or 0
        )
        while standings:
            self._report("verifying")
            winner = standings[0].configuration
            verdict = runner.verify(winner, known_failures(self._problem).get(winner, ()))
            if isinstance(verdict, Trial):
                self._record(verdict, "verifying")
                standings.pop(0)
                continue
            result = self._result
            shown = standings + [trial for trial in chosen if trial not in close]
            result.leaders = [self._leader(trial, standings[0]) for trial in shown]
            result.best, result.library = result.leaders[0], final.library
            result.verified, result.warnings = verdict
            result.default_time_ms = next((x.time_ms for x in result.leaders if x.is_default), None)
            if final.library_skipped:
                result.notes.append(f"Not compared with {final.library_skipped}.")
            return True
        return False

    def _leader(self, trial: Trial, winner: Trial) -> Leader:
        assert trial.time_ms and winner.time_ms
        noise = max(trial.spread_ms or 0, winner.spread_ms or 0)
        return Leader(
            variant=trial.variant,
            parameters=trial.parameters,
            time_ms=trial.time_ms,
            spread_ms=trial.spread_ms or 0,
            gflops=per_second(self._problem.flops, trial.time_ms),
            gbps=per_second(self._problem.bytes_moved, trial.time_ms),
            is_default=trial.configuration == self._defaults[0],
            ties_with_best=trial is not winner and trial.time_ms - winner.time_ms <= noise,
            resources=self._search.trials[trial.configuration].resources,
        )
