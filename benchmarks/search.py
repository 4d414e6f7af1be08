"""Scores the search strategies on recorded spaces.

    python benchmarks/search.py FOLDER [--seeds 10] [--first-seed 0]

A score is the best time in a space over the best time found, as a mean over spaces and seeds.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from gputool.tuning.replay import Recording, replay
from gputool.tuning.strategies import STRATEGIES

BUDGETS = (50, 100, 200)


def scores(path, strategy, seeds):
    recording = Recording(path)
    # The budget does not steer the search, so a short run is the start of a long one.
    runs = [replay(recording, STRATEGIES[strategy], max(BUDGETS), seed) for seed in seeds]
    return [
        statistics.mean(
            run.optimum_ms / min(trial.time_ms or float("inf") for trial in run.trials[:budget])
            for run in runs
        )
        for budget in BUDGETS
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.csv*"))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for strategy in ("random", "model"):
        with ProcessPoolExecutor() as pool:
            table = list(pool.map(partial(scores, strategy=strategy, seeds=seeds), paths))
        print(f"{strategy:32}", *(f"{budget:6}" for budget in BUDGETS))
        means = [statistics.mean(column) for column in zip(*table, strict=True)]
        for name, row in [*zip((path.name for path in paths), table, strict=True), ("mean", means)]:
            print(f"  {name:30}", *(f"{score:6.3f}" for score in row))


if __name__ == "__main__":
    main()
