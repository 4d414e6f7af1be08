"""Decides, from two runs' raw samples, what got slower."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gputool.profiles.bench_file import BenchResult, Measurement
from gputool.spec.errors import UsageError

# Interference only ever adds time, so the fast end of the samples is the steady one.
QUANTILE = 0.1
# A run is cut into this many stretches. How they differ stands in for how whole runs would.
STRETCHES = 4
MIN_SAMPLES = 3
NOISE_FACTOR = 1.0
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


def steady_time(samples: list[float]) -> tuple[float, float]:
    """The time, and its uncertainty as a log ratio. More samples do not lessen drift."""
    level = float(np.quantile(samples, QUANTILE))
    if len(samples) < MIN_SAMPLES:
        return level, math.inf
    stretches = np.array_split(np.array(samples), min(STRETCHES, len(samples)))
    return level, float(np.std([math.log(np.quantile(s, QUANTILE)) for s in stretches], ddof=1))


def judge(old: Measurement, new: Measurement, threshold: float) -> Change:
    (old_ms, old_noise), (new_ms, new_noise) = (
        steady_time(old.samples_ms),
        steady_time(new.samples_ms),
    )
    change, limit = math.log(new_ms / old_ms), math.log1p(threshold)
    noise = NOISE_FACTOR * math.hypot(old_noise, new_noise)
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
    for one in result.results:
        key = (one.kernel, one.dtype, frozenset(one.options.items()), frozenset(one.sizes.items()))
        key += (one.device * with_device,)  # type: ignore[assignment]
        # Two kernels may share a name. They are then matched in order.
        cases[(*key, sum(other[:-1] == key for other in cases))] = one
    return cases


def compare_results(old: BenchResult, new: BenchResult, threshold_percent: float) -> Comparison:
    # One device on each side is compared as it is, and the difference is pointed out.
    several = any(len({one.device for one in side.results}) > 1 for side in (old, new))
    before, after = _by_case(old, several), _by_case(new, several)
    only_old, only_new = (
        [f"{one} on {one.device}" for key, one in own.items() if key not in other]
        for own, other in ((before, after), (after, before))
    )
    cases = [
        judge(before[key], one, threshold_percent / 100)
        for key, one in after.items()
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
    return Comparison(
        passed=not new.failures and all(case.verdict != "slower" for case in cases),
        threshold_percent=threshold_percent,
        cases=cases,
        only_old=only_old,
        only_new=only_new,
        environment={key: pair for key, pair in facts.items() if pair[0] != pair[1]},
        failures=new.failures,
    )
