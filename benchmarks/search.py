"""Scores the search on recorded spaces, from cold and from another card's trials.

    python benchmarks/search.py FOLDER [--seeds 10] [--first-seed 0]

A score is the best time in a space over the best time found, as a mean over spaces and seeds. The
files are FAMILY-CARD.csv. A warm start has 100 trials of another card of the family, each in turn.
"""

import argparse
import functools
import itertools
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from gputool.tuning.guides import Guide
from gputool.tuning.replay import Recording, replay
from gputool.tuning.strategies import STRATEGIES

BUDGETS, FOREIGN_TRIALS = (10, 20, 50, 100), 100
recording = functools.cache(Recording)


def family_of(path):
    return path.name.partition("-")[0]


def sweep(path, strategy, seed, foreign=()):
    guides = [Guide("another card", foreign)] if foreign else []
    return replay(recording(path), STRATEGIES[strategy], max(BUDGETS), seed, guides)


def show(name, jobs, sweeps):
    """The budget does not steer the search, so a short run is the start of a long one."""
    rows = {}
    for (path, *_), one in zip(jobs, sweeps, strict=True):
        best = np.minimum.accumulate([trial.time_ms or np.inf for trial in one.trials])
        rows.setdefault(path, []).append([one.optimum_ms / best[:budget][-1] for budget in BUDGETS])
    means = {path: np.mean(own, axis=0) for path, own in rows.items()}
    print(f"{name:20}", *(f"{budget:6}" for budget in BUDGETS))
    for family in [*dict.fromkeys(map(family_of, means)), "all"]:
        own = [row for path, row in means.items() if family in ("all", family_of(path))]
        print(f"  {family:14}{len(own):4}", *(f"{score:6.3f}" for score in np.mean(own, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.csv*"))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with ProcessPoolExecutor() as pool:
        for strategy in ("random", "model"):
            jobs = list(itertools.product(paths, [strategy], seeds))
            show(strategy, jobs, cold := list(pool.map(sweep, *zip(*jobs, strict=True))))
        trials = {
            (p, seed): one.trials[:FOREIGN_TRIALS]
            for (p, _, seed), one in zip(jobs, cold, strict=True)
        }
        jobs = []
        for path, seed in itertools.product(paths, seeds):
            if others := [
                one for one in paths if one != path and family_of(one) == family_of(path)
            ]:
                jobs.append((path, "model", seed, trials[others[seed % len(others)], seed]))
        if jobs:
            show("model, warm", jobs, pool.map(sweep, *zip(*jobs, strict=True)))
    largest = recording(max(paths, key=lambda path: path.stat().st_size))
    for count in (200, 1000, 5000):
        start, done = time.monotonic(), replay(largest, STRATEGIES["model"], count, 0).measured
        print(f"{done} trials of {largest.title}: {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    main()
