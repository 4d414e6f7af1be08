"""How often `compare` is right, on real back-to-back runs of `bench`.

    python benchmarks/regressions.py [--pairs 20] [--keep FOLDER]

The kernel is GEMM, which a busy machine slows more than most. The slower configuration launches it
three times in place of two.
"""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
from pathlib import Path

import yaml
from harness import COMMAND, start_cold, timed_json

from gputool.kernels import CATALOGUE


def repeated_gemm(home):
    """The catalogue's GEMM for CPU devices, launched LAUNCHES times for one result."""
    for name in ("gemm", "include"):
        shutil.copytree(CATALOGUE / name, home / name)
    path = home / "gemm/kernel.yaml"
    spec = yaml.safe_load(path.read_text())
    repeats = {"parameters": {"LAUNCHES": [2]}}
    repeats["launches"] = [{"when": f"LAUNCHES > {done}"} for done in range(3)]
    spec["variants"] = [spec["variants"][0] | repeats]
    path.write_text(yaml.safe_dump(spec))
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--max-time", help="passed to bench")
    parser.add_argument("--keep", type=Path, help="leave the bench files in this folder")
    arguments = parser.parse_args()
    home = start_cold()
    folder, out = repeated_gemm(home), arguments.keep or home
    # Each usual run is compared with the usual one before it, and with the slower one after.
    order = [2, *[2, 3] * arguments.pairs]
    budget = ["--max-time", arguments.max_time] if arguments.max_time else []
    paths = [out / f"{i}-{launches}.json" for i, launches in enumerate(order)]
    for path, launches in zip(paths, order, strict=True):
        result, _ = timed_json(
            "bench", folder, "--set", f"LAUNCHES={launches}", "--baseline", "none", *budget
        )
        path.write_text(json.dumps(result))
    usual = [paths[0], *paths[1::2]]
    trials = {
        "the same code": itertools.pairwise(usual),
        "the slower one": zip(paths[1::2], paths[2::2], strict=True),
    }
    for name, pairs in trials.items():
        runs = [
            subprocess.run([*COMMAND, "compare", *pair, "--json"], capture_output=True, check=False)
            for pair in pairs
        ]
        ratio = statistics.median(json.loads(run.stdout)["cases"][0]["ratio"] for run in runs)
        flagged = sum(run.returncode for run in runs)
        print(f"{name}: a regression in {flagged} of {len(runs)}, median ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
