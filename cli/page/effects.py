"""Ranks a sweep's parameters by how much each changes the time."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gputool.spec.plan import Value
from gputool.tuning.results import SweepResult

# As many trials' worth of evidence that a value makes no difference. Without it, a value that was
# tried once would be blamed for all of that trial's time.
SHRINKAGE = 1.0


@dataclass(frozen=True)
class Effect:
    name: str
    times: dict[Value, list[float]]
    # What its worst value multiplies the time by against its best, with the others accounted for.
    factor: float


def effects_in(sweep: SweepResult) -> list[Effect]:
    """Of each parameter that varies in the winning variant, largest first.

    A search picks values together, so one fit of the log times shares the change out among them.
    """
    assert sweep.best is not None
    trials = [
        trial for trial in sweep.trials if trial.time_ms and trial.variant == sweep.best.variant
    ]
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
