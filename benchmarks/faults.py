"""Runs `verify` on a folder of labelled kernels, and counts the wrong verdicts.

    python benchmarks/faults.py FOLDER [--seeds 10] [--first-seed 0]

FOLDER holds one folder for each kernel, and ANSWERS.tsv with the columns `case`, `verdict`
(correct or faulty) and `needs_oclgrind` (yes or no). A run with the sanitizer is the plain run
followed by the sanitizer's, so one run gives both verdicts.
"""

import argparse
import csv
import sys
from pathlib import Path

from harness import start_cold

import gputool


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    with (arguments.folder / "ANSWERS.tsv").open() as file:
        answers = list(csv.DictReader(file, delimiter="\t"))
    start_cold()
    mistakes = 0
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        for answer in answers:
            result = gputool.verify(arguments.folder / answer["case"], seed=seed, sanitize=True)
            plain = [one for one in result.failures if "--sanitize" not in one.reproduce]
            faulty = answer["verdict"] == "faulty"
            expected = (faulty and answer["needs_oclgrind"] == "no", faulty)
            if (bool(plain), not result.passed) != expected:
                mistakes += 1
                print(f"WRONG: {answer['case']}, seed {seed}: {result.failures}")
        print(f"{mistakes} wrong verdicts for {len(answers)} kernels up to seed {seed}", flush=True)
    return bool(mistakes)


if __name__ == "__main__":
    sys.exit(main())
