"""Runs `verify` on a folder of labelled kernels, and counts the wrong verdicts.

    python benchmarks/faults.py FOLDER [--seeds 5] [--first-seed 0] [--only NAME]... [--show]

FOLDER holds one folder for each kernel, and ANSWERS.tsv with the columns `case`, `verdict` and,
optionally, `needs_oclgrind` (yes or no). A correct kernel must pass, a faulty one must fail, and a
fragile one must at least warn. Those that need the sanitizer get it, and with --sanitize all do.
"""

import argparse
import csv
import sys
import time
from pathlib import Path

from harness import start_cold

import gputool


def is_right(answer, result):
    plain = [one for one in result.failures if "--sanitize" not in one.reproduce]
    if answer["verdict"] == "correct":
        return result.passed
    if answer["verdict"] == "fragile":
        return bool(plain or result.warnings)
    return bool(result.failures if answer.get("needs_oclgrind") == "yes" else plain)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", action="append", help="kernels whose name starts so")
    parser.add_argument("--sanitize", action="store_true")
    parser.add_argument("--show", action="store_true", help="print every result")
    arguments = parser.parse_args()
    with (arguments.folder / "ANSWERS.tsv").open() as file:
        answers = list(csv.DictReader(file, delimiter="\t"))
    answers = [one for one in answers if one["case"].startswith(tuple(arguments.only or [""]))]
    correct, mistakes = sum(answer["verdict"] == "correct" for answer in answers), 0
    start_cold()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        warned, slowest = 0, 0
        for answer in answers:
            start = time.monotonic()
            sanitize = arguments.sanitize or answer.get("needs_oclgrind") == "yes"
            result = gputool.verify(arguments.folder / answer["case"], seed=seed, sanitize=sanitize)
            slowest = max(slowest, seconds := time.monotonic() - start)
            mistakes += not is_right(answer, result)
            warned += answer["verdict"] == "correct" and bool(result.warnings)
            if arguments.show or not is_right(answer, result):
                mark = "right" if is_right(answer, result) else "WRONG"
                print(f"{mark}: {answer['case']}, {answer['verdict']}, {seconds:.1f} s\n{result}")
        print(
            f"{mistakes} wrong verdicts for {len(answers)} kernels up to seed {seed}. "
            f"{warned} of {correct} correct ones warned, and the slowest took {slowest:.1f} s.",
            flush=True,
        )
    return bool(mistakes)


if __name__ == "__main__":
    sys.exit(main())
