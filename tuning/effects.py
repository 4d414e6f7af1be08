"""Tells which of a sweep's parameters changed the time, and which may need more values."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from gputool.profiles.journal import Trial
from gputool.spec.model import Configuration
from gputool.spec.plan import Value

# As many trials' worth of evidence that a value makes no difference. Without it, a value that was
# tried once would be blamed for all of that trial's time.
SHRINKAGE = 1.0
# Noise alone gives smaller effects than this.
MATTERS_FROM = 1.1


@dataclass(frozen=True)
class Effect:
    name: str
    times: dict[Value, list[float]]
    # What its worst value multiplies the time by against its best, with the others accounted for.
    factor: float


def effects_in(every_trial: Iterable[Trial], variant: str) -> list[Effect]:
    """Of each parameter that varies in the variant, largest first.

    A search picks values together, so one fit of the log times shares the change out among them.
    """
    trials = [trial for trial in every_trial if trial.time_ms and trial.variant == variant]
    times: dict[str, dict[Value, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        for name, value in trial.parameters.items():
            times[name][value].append(trial.time_ms or 0)
    levels = [
        (name, value) for name, samples in times.items() if len(samples) > 1 for value in samples
    ]
    if not levels:
        return []
    has = np.array(
        [[trial.parameters.get(name) == value for name, value in levels] for trial in trials], float
    )
    has -= has.mean(axis=0)
    logs = np.log([trial.time_ms or 0 for trial in trials])
    shares = np.linalg.solve(has.T @ has + SHRINKAGE * np.eye(len(levels)), has.T @ logs)
    names = np.array([name for name, _ in levels])
    effects = [
        Effect(name, times[name], math.exp(np.ptp(shares[names == name])))
        for name in dict.fromkeys(names.tolist())
    ]
    return sorted(effects, key=lambda effect: -effect.factor)


def edges_of(
    winner: Configuration, listed: Mapping[str, tuple[Value, ...]], effects: Iterable[Effect]
) -> dict[str, str]:
    """For each parameter that won with the "smallest" or "largest" of its numbers, that word."""
    edges = {}
    for effect in effects:
        value, values = winner.parameters[effect.name], listed[effect.name]
        numbers = [number for number in values if not isinstance(number, str)]
        # Of two values, one is bound to win. 0 and 1 are a switch.
        is_list = len(values) > 2 or (effect.factor >= MATTERS_FROM and set(values) != {0, 1})
        if is_list and len(numbers) == len(values):
            if value == max(numbers):
                edges[effect.name] = "largest"
            elif value == min(numbers) and value not in (0, 1):
                edges[effect.name] = "smallest"
    return edges
