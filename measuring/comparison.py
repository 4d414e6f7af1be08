"""Decides, from two runs' raw samples, what got slower."""

import math
import statistics
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import UsageError
from gputool.profiles.bench_file import BenchResult, Measurement

# Interference only ever adds time, so a run's time is the mean of this fastest share of samples.
FAST_SHARE = 0.25
# A run is cut into this many parts. How they differ stands in for how whole runs would.
PARTS = 4
MIN_SAMPLES = 3
# Standard deviations that count as noise.
DEVIATIONS = 2
# A slow spell makes stretches differ by far more than it moves the fastest samples. This much
# drift covered 19 in 20 pairs of runs on a busy shared machine.
MAX_DRIFT = 0.11
# Device clocks and launches jitter by about this much from one process to the next.
JITTER_MS = 0.001
Verdict = Literal["faster", "slower", "same", "noisy"]


@dataclass(frozen=True)
class Change:
    case: str
    device: str
    verdict: Verdict
    old_ms: float
    new_ms: float
    # new / old, and how far from 1 the noise alone could put it, as a fraction.
    ratio: float
    noise: float | None
    # What else differs for this case, such as its configuration.
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    passed: bool
    threshold_percent: float
    cases: list[Change]
    only_old: list[str]
    only_new: list[str]
    # Each differing fact, with its old and new value.
    environment: dict[str, tuple[str | None, str | None]]
    # Cases that were wrong or crashed in the new run.
    failures: list[str]
    # Undecided where nothing failed, but noise may hide a regression.
    verdict: Literal["passed", "failed", "undecided"]


@dataclass(frozen=True)
class _Level:
    """The log of a run's time, and its standard deviation from two causes."""

    value: float
    # Between stretches of the run. More samples do not lessen it.
    drift: float
    # From having few samples.
    chance: float


def _fast_mean(logs: NDArray[np.float64]) -> float:
    return float(np.sort(logs)[: math.ceil(FAST_SHARE * len(logs))].mean())


def _level(samples: list[float]) -> _Level:
    logs, parts = np.log(samples), min(PARTS, len(samples))
    if len(samples) < MIN_SAMPLES:
        return _Level(_fast_mean(logs), math.inf, math.inf)
    stretches, dealt = np.array_split(logs, parts), [logs[i::parts] for i in range(parts)]
    drift, scatter = (statistics.stdev(map(_fast_mean, cut)) for cut in (stretches, dealt))
    return _Level(_fast_mean(logs), drift, scatter / math.sqrt(parts))


def judge(old: Measurement, new: Measurement, threshold: float) -> Change:
    before, after = _level(old.samples_ms), _level(new.samples_ms)
    old_ms, new_ms = (float(f"{math.exp(level.value):.5g}") for level in (before, after))
    change, limit = after.value - before.value, math.log1p(threshold)
    noise = max(
        min(DEVIATIONS * math.hypot(before.drift, after.drift), MAX_DRIFT),
        DEVIATIONS * math.hypot(before.chance, after.chance),
        math.log1p(JITTER_MS / min(old_ms, new_ms)),
    )
    verdict: Verdict
    if abs(change) - noise > limit:
        verdict = "slower" if change > 0 else "faster"
    else:
        verdict = "same" if abs(change) <= limit and noise <= 2 * max(limit, 0.05) else "noisy"
    notes = []
    if (old.variant, old.parameters) != (new.variant, new.parameters):
        notes.append("the configuration differs")
    if old.device != new.device:
        notes.append(f"it ran on {old.device} before")
    shown = round(math.expm1(noise), 4) if noise < 100 else None
    return Change(
        str(new), new.device, verdict, old_ms, new_ms, round(new_ms / old_ms, 4), shown, notes
    )


def _by_case(result: BenchResult, with_device: bool) -> dict[tuple[object, ...], Measurement]:
    cases: dict[tuple[object, ...], Measurement] = {}
    for measurement in result.results:
        key = (
            measurement.kernel,
            measurement.dtype,
            frozenset(measurement.options.items()),
            frozenset(measurement.sizes.items()),
        )
        key += (measurement.device if with_device else "",)  # type: ignore[assignment]
        # Two kernels may share a name. They are then matched in order.
        cases[(*key, sum(other[:-1] == key for other in cases))] = measurement
    return cases


def compare_results(
    old: BenchResult, new: BenchResult, threshold_percent: float, strict: bool = False
) -> Comparison:
    # One device on each side is compared as it is, and the difference is pointed out.
    several = any(len({result.device for result in side.results}) > 1 for side in (old, new))
    before, after = _by_case(old, several), _by_case(new, several)
    only_old, only_new = (
        [
            f"{measurement} on {measurement.device}"
            for key, measurement in side.items()
            if key not in other
        ]
        for side, other in ((before, after), (after, before))
    )
    cases = [
        judge(before[key], measurement, threshold_percent / 100)
        for key, measurement in after.items()
        if key in before
    ]
    if not cases and not new.failures:
        raise UsageError(
            "The two files share no case. Run bench with the same kernels, sizes and dtype.\n"
            f"Old: {'; '.join(only_old[:5]) or 'nothing'}\n"
            f"New: {'; '.join(only_new[:5]) or 'nothing'}"
        )
    facts = {
        key: (old.environment.get(key), new.environment.get(key))
        for key in old.environment | new.environment
    }
    noisy = [case for case in cases if case.verdict == "noisy"]
    may_be_slower = any(
        change.noise is None or change.ratio * (1 + change.noise) > 1 + threshold_percent / 100
        for change in noisy
    )
    is_undecided = may_be_slower or len(noisy) == len(cases)
    has_failed = bool(new.failures) or any(case.verdict == "slower" for case in cases)
    return Comparison(
        passed=not (has_failed or (strict and is_undecided)),
        verdict="failed" if has_failed else "undecided" if is_undecided else "passed",
        threshold_percent=threshold_percent,
        cases=cases,
        only_old=only_old,
        only_new=only_new,
        environment={key: pair for key, pair in facts.items() if pair[0] != pair[1]},
        failures=new.failures,
    )
