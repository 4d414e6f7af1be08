"""Shares the trials of a sweep among a kernel's variants, each searched by its own strategy."""

import contextlib
import functools
import itertools
import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from gputool.profiles.journal import Trial
from gputool.spec.model import Configuration
from gputool.spec.space import Grid, Point
from gputool.tuning.guides import Guide, leaders_of
from gputool.tuning.strategies.base import Strategy

# A variant whose best is twice as slow as the leader's gets one trial in 2**this.
LAG_EXPONENT = 4
# The lag assumed for a variant that has only failed, and for one that was only too slow.
FAILED_LAG, TOO_SLOW_LAG = 1.5, 10.0
# A search follows this many whole sweeps, and as many lone winners.
MAX_GUIDES = 3
# So many of their best are tried first.
FOREIGN_LEADERS = 3


# The count of threads belongs to the whole process, so searches take turns at changing it.
_picking = threading.Lock()
_thread_pools = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Idle BLAS threads would spin beside a CPU device."""
    with _picking, _thread_pools().limit(limits=1):
        yield


class Search:
    def __init__(self, spaces: Iterable[Grid], strategy: type[Strategy], seed: int) -> None:
        self._strategies = {
            space.name: strategy(space, np.random.default_rng([abs(seed), i]))
            for i, space in enumerate(spaces)
        }
        self.lookahead = strategy.lookahead
        self._open = list(self._strategies)
        self._best = dict.fromkeys(self._strategies, math.inf)
        self._queue: deque[Configuration] = deque()
        self.trials: dict[Configuration, Trial] = {}

    def _point(self, configuration: Configuration) -> Point | None:
        strategy = self._strategies.get(configuration.variant)
        return strategy.space.point_of(configuration.parameters) if strategy else None

    def contains(self, configuration: Configuration) -> bool:
        return self._point(configuration) is not None

    def _take(self, strategy: Strategy, point: Point) -> Configuration:
        strategy.take(point)
        return strategy.space.configuration_at(point)

    def start_with(self, configurations: Iterable[Configuration]) -> None:
        """Has these tried before any strategy is asked, as far as they are valid and new."""
        for configuration in configurations:
            if (point := self._point(configuration)) is not None:
                strategy = self._strategies[configuration.variant]
                if point not in strategy.taken:
                    self._queue.append(self._take(strategy, point))

    def pass_over(self, configuration: Configuration) -> None:
        """For one that has failed at another size."""
        if (point := self._point(configuration)) is not None:
            self._strategies[configuration.variant].tell(point, None)

    def follow(self, guides: Iterable[Guide]) -> tuple[list[Guide], list[Configuration]]:
        """`guides` are nearest first. Returns those that are used, and their leaders."""
        used, leaders = list[Guide](), list[list[Configuration]]()
        for guide in guides:
            is_sweep = len(guide.trials) > 1
            if sum((len(guide.trials) > 1) == is_sweep for guide in used) == MAX_GUIDES:
                continue
            found = {}
            for strategy in self._strategies.values():
                times, space = guide.times_in(strategy.space), strategy.space
                with _one_thread():
                    strategy.guide(times)
                fastest = min(filter(None, times.values()), default=math.inf)
                for point in leaders_of(times, space, FOREIGN_LEADERS):
                    found[space.configuration_at(point)] = times.get(point) or fastest
            if found:
                used.append(guide)
                leaders.append(sorted(found, key=found.__getitem__))
        in_turn = (leader for rank in itertools.zip_longest(*leaders) for leader in rank if leader)
        return used, list(dict.fromkeys(in_turn))[: max(FOREIGN_LEADERS, len(used))]

    def give_back(self, configurations: Iterable[Configuration]) -> None:
        """For those that were asked for, but whose trials never ended."""
        self._queue.extendleft(configurations)

    def ask(self) -> Configuration | None:
        if self._queue:
            return self._queue.popleft()
        while self._open:
            variant = min(self._open, key=self._turn) if len(self._open) > 1 else self._open[0]
            with _one_thread():
                point = self._strategies[variant].propose()
            if point is not None:
                return self._take(self._strategies[variant], point)
            self._open.remove(variant)
        return None

    def tell(self, trial: Trial) -> None:
        strategy = self._strategies[trial.variant]
        pairs = strategy.space.parameters.items()
        point = tuple(values.index(trial.parameters[name]) for name, values in pairs)
        strategy.tell(point, trial.time_ms if trial.status == "ok" else None)
        known, self.trials[trial.configuration] = self.trials.get(trial.configuration), trial
        if known:
            self._best[trial.variant] = _best_time(strategy.times.values())
        else:
            self._best[trial.variant] = _best_time(
                [self._best[trial.variant], strategy.times[point]]
            )

    def ranking(self) -> list[Trial]:
        """The trials that worked, fastest first."""
        working = (trial for trial in self.trials.values() if trial.status == "ok")
        return sorted(working, key=lambda trial: trial.time_ms or 0)

    def _turn(self, variant: str) -> float:
        if self._best[variant] < math.inf:
            lag = self._best[variant] / min(self._best.values())
        else:
            statuses = {trial.status for trial in self.trials.values() if trial.variant == variant}
            lag = TOO_SLOW_LAG if "too_slow" in statuses else FAILED_LAG
        return float((len(self._strategies[variant].taken) + 1) * lag**LAG_EXPONENT)


def _best_time(times: Iterable[float | None]) -> float:
    return min((max(t, 1e-9) for t in times if t is not None), default=math.inf)
