"""One sweep: search within a budget, time the finalists again, and verify the winner."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gputool.devices.concurrency import side_by_side
from gputool.profiles.journal import Journal, Key, Trial
from gputool.spec.errors import DeviceError
from gputool.spec.problem import Problem
from gputool.spec.space import Space
from gputool.tuning import timing
from gputool.tuning.results import Leader, SweepResult
from gputool.tuning.rig import HOPELESS_FACTOR, Rig
from gputool.tuning.search import Candidate, Search

FINALISTS = 5
SLOW_MS = 200.0


@dataclass(frozen=True)
class Budget:
    trials: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Progress:
    problem: Problem
    device: str
    # waiting, searching, timing or verifying
    stage: str
    fraction: float = 0.0
    trials: int = 0
    best: Trial | None = None
    # The trial that has just ended.
    latest: Trial | None = None


Listener = Callable[[Progress], None]


def _candidate(trial: Trial) -> Candidate:
    return trial.variant, trial.parameters


def _key(candidate: Candidate) -> Key:
    return candidate[0], frozenset(candidate[1].items())


class Sweep:
    def __init__(
        self,
        problem: Problem,
        spaces: Mapping[str, Space],
        search: Search,
        journal: Journal,
        result: SweepResult,
        listener: Listener,
    ) -> None:
        self._problem, self._search, self._journal = problem, search, journal
        self._result, self._listener = result, listener
        self._defaults = [(name, s.values_at(s.default)) for name, s in spaces.items()]
        self._combinations = sum(space.combinations for space in spaces.values())
        self._budget = Budget()
        self._start = time.monotonic()
        self._measured: set[Key] = set()
        self._best: Trial | None = None
        self._counted = 0
        # Guards all of the above while several rigs are at work.
        self._turn = threading.Condition()
        self._out = 0
        self._stopping = False
        self._lost: list[str] = []

    def resume(self, limit_s: float) -> None:
        for trial in self._journal.trials():
            gets_longer = trial.status == "timeout" and (trial.limit_s or 0) < limit_s
            if self._search.contains(*_candidate(trial)) and not gets_longer:
                self._note(trial)

    def run(self, rigs: Mapping[str, Rig], budget: Budget, seeds: Sequence[Candidate]) -> float:
        """Returns the seconds spent searching. The first of `seeds` also gets into the final."""
        self._budget, self._start = budget, time.monotonic()
        self._search.start_with([self._defaults[0], *seeds, *self._defaults[1:]])
        self._report("searching")
        side_by_side(lambda label: self._keep_busy(label, rigs[label]), list(rigs), self._stop)
        spent = time.monotonic() - self._start
        for label, rig in rigs.items():
            if label not in self._lost:
                try:
                    self._choose_winner(rig, seeds[:1])
                    break
                except DeviceError as error:
                    self._lose(label, error)
        else:
            raise DeviceError(f"{' '.join(self._result.notes)} Finished trials are kept.")
        result = self._result
        result.trials = list(self._search.trials.values())
        tried = [trial for trial in result.trials if trial.transient or trial.status != "invalid"]
        if tried and all(trial.transient for trial in tried):
            raise DeviceError(f"{self._problem} was not tuned: {tried[0].reason}.")
        result.measured = len(self._measured)
        result.reused = len(result.trials) - result.measured
        return spent

    def _stop(self) -> None:
        with self._turn:
            self._stopping = True
            self._turn.notify_all()

    def _keep_busy(self, label: str, rig: Rig) -> None:
        # The default goes alone, so that there is a first result soon.
        while batch := self._next_batch(rig.width if self._search.trials else 1):
            try:
                for trial in rig.measure(list(batch), self._best.time_ms if self._best else None):
                    with self._turn:
                        batch.remove(_candidate(trial))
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

    def _lose(self, label: str, error: DeviceError) -> None:
        self._lost.append(label)
        self._result.notes.append(f"{label} was lost: {str(error).rstrip('.')}.")

    def _next_batch(self, width: int) -> list[Candidate]:
        with self._turn:
            while not self._stopping:
                batch: list[Candidate] = []
                while len(batch) < width and self._within_budget(self._out + len(batch)):
                    if (candidate := self._search.ask()) is None:
                        self._result.complete = not batch and not self._out
                        break
                    batch.append(candidate)
                self._out += len(batch)
                if batch or not self._out:
                    return batch
                # Another rig may yet be lost, and its trials handed back.
                self._turn.wait()
            return []

    def _within_budget(self, out: int) -> bool:
        trials, seconds = self._budget.trials, self._budget.seconds
        started = self._counted + out
        in_time = seconds is None or not started or time.monotonic() - self._start < seconds
        return in_time and (trials is None or started < trials)

    def _note(self, trial: Trial) -> None:
        known = self._search.trials.get(trial.key)
        # What is past the device's limits was never run, and costs none of the budget.
        self._counted += known is None and trial.status != "invalid"
        self._search.tell(trial)
        if known is not None:
            self._best = next(iter(self._search.ranking()), None)
        elif trial.time_ms and (not self._best or trial.time_ms < (self._best.time_ms or math.inf)):
            self._best = trial

    def _record(self, trial: Trial, stage: str) -> None:
        if not trial.transient:
            self._journal.append(trial)
        if trial.key not in self._search.trials:
            self._measured.add(trial.key)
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

    def _choose_winner(self, rig: Rig, invited: Sequence[Candidate]) -> None:
        retried: set[Key] = set()
        while True:
            ranking = self._search.ranking()
            # These were given up against a best that has since turned out to be wrong.
            fastest_s = (ranking[0].time_ms or 0) / 1e3 if ranking else math.inf
            unfair = [
                trial
                for trial in self._search.trials.values()
                if trial.status == "too_slow" and (trial.limit_s or 0) < fastest_s
            ]
            if again := [trial for trial in unfair if trial.key not in retried][:FINALISTS]:
                retried.update(trial.key for trial in again)
                for trial in rig.measure([_candidate(trial) for trial in again], None):
                    self._record(trial, "searching")
            elif not ranking or self._hold_final(rig, ranking, invited):
                return

    def _hold_final(self, rig: Rig, ranking: list[Trial], invited: Sequence[Candidate]) -> bool:
        """Whether one of the finalists passed verification."""
        guests = {_key(candidate) for candidate in (self._defaults[0], *invited)}
        best_ms = ranking[0].time_ms or 0
        chosen = ranking[:FINALISTS] + [t for t in ranking[FINALISTS:] if t.key in guests]
        # Timing a slow and hopeless one again would tell nothing new.
        close = [t for t in chosen if (t.time_ms or 0) < max(HOPELESS_FACTOR * best_ms, SLOW_MS)]
        self._report("timing")
        final = rig.final([_candidate(trial) for trial in close])
        for trial in final.trials:
            if trial.status != "ok":
                self._record(trial, "timing")
        standings = sorted(
            (t for t in final.trials if t.status == "ok"), key=lambda t: t.time_ms or 0
        )
        while standings:
            self._report("verifying")
            verdict = rig.verify(_candidate(standings[0]))
            if isinstance(verdict, Trial):
                self._record(verdict, "verifying")
                standings.pop(0)
                continue
            result = self._result
            shown = standings + [trial for trial in chosen if trial not in close]
            result.leaders = [self._leader(trial, standings[0]) for trial in shown]
            result.best, result.verified, result.library = result.leaders[0], verdict, final.library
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
            gflops=timing.per_second(self._problem.flops, trial.time_ms),
            gbps=timing.per_second(self._problem.bytes_moved, trial.time_ms),
            is_default=trial.key == _key(self._defaults[0]),
            ties_with_best=trial is not winner and trial.time_ms - winner.time_ms <= noise,
        )
