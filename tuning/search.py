"""Shares the trials of a sweep among a kernel's variants, each searched by its own strategy."""

import math
from collections import deque
from collections.abc import Iterable, Mapping

import numpy as np

from gputool.profiles.journal import Key, Trial
from gputool.spec.plan import Value
from gputool.spec.space import Grid
from gputool.tuning.strategies.base import Strategy

# A variant's name and its parameters.
Candidate = tuple[str, Mapping[str, Value]]
# A variant whose best is twice as slow as the leader's gets one trial in 2**this.
LAG_EXPONENT = 4
# The lag assumed for a variant that has only failed, and for one that was only too slow.
FAILED_LAG, TOO_SLOW_LAG = 1.5, 10.0


class Search:
    def __init__(self, spaces: Mapping[str, Grid], strategy: type[Strategy], seed: int) -> None:
        self._strategies = {
            name: strategy(space, np.random.default_rng([abs(seed), i]))
            for i, (name, space) in enumerate(spaces.items())
        }
        self._open = list(spaces)
        self._queue: deque[Candidate] = deque()
        self.trials: dict[Key, Trial] = {}

    def contains(self, variant: str, parameters: Mapping[str, Value]) -> bool:
        strategy = self._strategies.get(variant)
        return strategy is not None and strategy.space.point_of(parameters) is not None

    def start_with(self, candidates: Iterable[Candidate]) -> None:
        """Has these tried before any strategy is asked, as far as they are valid and new."""
        for variant, parameters in candidates:
            strategy = self._strategies.get(variant)
            point = strategy.space.point_of(parameters) if strategy else None
            if strategy and point is not None and point not in strategy.taken:
                strategy.taken.add(point)
                self._queue.append((variant, strategy.space.values_at(point)))

    def give_back(self, candidates: Iterable[Candidate]) -> None:
        """For candidates that were asked for, but whose trials never ended."""
        self._queue.extendleft(candidates)

    def ask(self) -> Candidate | None:
        if self._queue:
            return self._queue.popleft()
        while self._open:
            variant = min(self._open, key=self._turn) if len(self._open) > 1 else self._open[0]
            strategy = self._strategies[variant]
            if (point := strategy.propose()) is not None:
                strategy.taken.add(point)
                return variant, strategy.space.values_at(point)
            self._open.remove(variant)
        return None

    def tell(self, trial: Trial) -> None:
        strategy = self._strategies[trial.variant]
        pairs = strategy.space.parameters.items()
        point = tuple(values.index(trial.parameters[name]) for name, values in pairs)
        strategy.tell(point, trial.time_ms if trial.status == "ok" else None)
        self.trials[trial.key] = trial

    def ranking(self) -> list[Trial]:
        """The trials that worked, fastest first."""
        working = (trial for trial in self.trials.values() if trial.status == "ok")
        return sorted(working, key=lambda trial: trial.time_ms or 0)

    def _turn(self, variant: str) -> float:
        best = {name: _best_time(strategy) for name, strategy in self._strategies.items()}
        if best[variant] < math.inf:
            lag = best[variant] / min(best.values())
        else:
            statuses = {trial.status for trial in self.trials.values() if trial.variant == variant}
            lag = TOO_SLOW_LAG if "too_slow" in statuses else FAILED_LAG
        return float((len(self._strategies[variant].taken) + 1) * lag**LAG_EXPONENT)


def _best_time(strategy: Strategy) -> float:
    return min((max(t, 1e-9) for t in strategy.times.values() if t is not None), default=math.inf)
