"""Runs `gputool verify` on a folder of labelled kernels, and counts the wrong verdicts.

    python benchmarks/faults.py FOLDER [--seeds 10] [--sanitize]

FOLDER holds one folder for each kernel, and ANSWERS.tsv with the columns `case`, `verdict`
(correct or faulty) and `needs_oclgrind` (yes or no).
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sanitize", action="store_true")
    arguments = parser.parse_args()
    with (arguments.folder / "ANSWERS.tsv").open() as file:
        answers = list(csv.DictReader(file, delimiter="\t"))
    mistakes, slowest = 0, 0.0
    for answer in answers:
        visible = arguments.sanitize or answer["needs_oclgrind"] == "no"
        expected = int(answer["verdict"] == "faulty" and visible)
        kinds, seconds, wrong = set(), [], []
        # The first seed of each kernel meets an empty compiler cache.
        with tempfile.TemporaryDirectory() as cache:
            for seed in range(arguments.seeds):
                command = [
                    sys.executable,
                    "-m",
                    "gputool.cli",
                    "verify",
                    "--json",
                    "--seed",
                    str(seed),
                ]
                command += [
                    str(arguments.folder / answer["case"]),
                    *["--sanitize"] * arguments.sanitize,
                ]
                start = time.monotonic()
                environment = os.environ | {"POCL_CACHE_DIR": cache}
                done = subprocess.run(command, capture_output=True, env=environment, check=False)
                seconds.append(time.monotonic() - start)
                result = json.loads(done.stdout)
                kinds |= {found["kind"] for found in result["failures"] + result["warnings"]}
                wrong += [seed] * (done.returncode != expected)
        mistakes, slowest = mistakes + len(wrong), max(slowest, *seconds)
        verdict = f"WRONG for seeds {wrong}" if wrong else "as labelled"
        print(
            f"{answer['case']:16}{answer['verdict']:9}{verdict:13}{max(seconds):5.1f} s ",
            *sorted(kinds),
            flush=True,
        )
    print(f"{mistakes} wrong in {len(answers) * arguments.seeds}; slowest run {slowest:.1f} s")
    return bool(mistakes)


if __name__ == "__main__":
    sys.exit(main())
