"""Runs trials at many sizes with one set of workers, which keep their builds."""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence

from gputool.measuring.contest import TURN, Contender, time_in_turn
from gputool.measuring.sampler import StoppingRule
from gputool.probes.harness import Harness
from gputool.profiles.journal import Trial
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.tuning.trials import TrialRunner, timed_trial

# Many short turns, as the times of a short kernel wander from one millisecond to the next.
ROUNDS, PLANNED_ROUNDS, TURN_SAMPLES = StoppingRule(3, 24), 8, 10
# One that takes this long, and this many times the best, is not timed in turn.
TELLING_MS, FAR_BEHIND = 3.0, 2.5
# A checked run that is this long is believed by itself.
SURE_MS = 50.0


class SpanRunner(TrialRunner):
    def turn_to(self, problem: Problem) -> float:
        """Later trials are of this problem. Returns the seconds that its reference took."""
        if problem != self._problem:
            self._oracle.release()
            self._take_up(problem)
        return self._oracle.keep(self._case).cost.seconds

    def contest(
        self, entrants: Sequence[Configuration], needed: int, seconds: float
    ) -> list[Trial]:
        """Checks them, and times them in turn. Past the first `needed`, only as time allows."""
        start = time.monotonic()
        harness = Harness(self._pool.workers[0], self._oracle, self._settings.strict)
        trials, checked_ms = list[Trial](), dict[Configuration, float]()
        for place, tried in enumerate(entrants):
            if place >= needed and time.monotonic() - start > seconds / 2:
                break
            before = time.monotonic()
            primed = self._prime(harness.worker, tried)
            # A build is paid for once, and must not cost this size its entrants.
            start += min(time.monotonic() - before, seconds / 2)
            best_ms = min(checked_ms.values(), default=None)
            if isinstance(primed, Trial):
                trials.append(primed)
                continue
            outcome = harness.run(self._case, tried, self._limit_beside(best_ms))
            if outcome.status.is_right:
                checked_ms[tried] = outcome.milliseconds
            else:
                trials.append(self._untimed(tried, outcome, best_ms))
        left_s = max(seconds - (time.monotonic() - start), seconds / 2)
        trials += self._in_turn(harness, checked_ms, left_s)
        return [dataclasses.replace(trial, in_turn=True) for trial in trials]

    def _in_turn(
        self, harness: Harness, checked_ms: Mapping[Configuration, float], seconds: float
    ) -> list[Trial]:
        far_ms = max(TELLING_MS, FAR_BEHIND * min(checked_ms.values(), default=math.inf))
        contenders = {tried: Contender.of(harness, self._case, tried) for tried in checked_ms}
        # Another program may have held up the checked run, so a second must bear it out.
        doubted = [contenders[tried] for tried, ms in checked_ms.items() if far_ms < ms < SURE_MS]
        time_in_turn(doubted, StoppingRule(1), self._limit_s, StoppingRule(1))
        close = []
        for tried, contender in contenders.items():
            least_ms = min([checked_ms[tried], *contender.samples])
            contender.rounds = [[least_ms]] if least_ms > far_ms else []
            close += [] if contender.rounds else [contender]
        # Half of a turn goes on warming up.
        turn_s = min(TURN.seconds, seconds / (2 * PLANNED_ROUNDS * max(len(close), 1)))
        rounds = dataclasses.replace(ROUNDS, seconds=seconds * 2 / 3)
        time_in_turn(close, rounds, self._limit_s, StoppingRule(1, TURN_SAMPLES, turn_s))
        return [
            self._failed(tried, timed.fault) if timed.fault else timed_trial(tried, timed.samples)
            for tried, timed in contenders.items()
        ]
