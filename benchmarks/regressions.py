"""How often `compare` is right, on real back-to-back runs of `bench`.

    python benchmarks/regressions.py [--pairs 20] [--keep FOLDER]

The slower configuration does 1.5 times the arithmetic of the other, for the same result.
"""

import argparse
import itertools
import json
import statistics
import subprocess
from pathlib import Path

from harness import COMMAND, start_cold, timed_json, write_kernel

SOURCE = """
__kernel void twice(int n, __global float *x, __global float *y)
{
    long i = get_global_id(0);
    if (i >= n) return;
    float a = x[i], b = a + 1, c = a + 2, d = a + 3;
    for (int turn = 0; turn < TURNS; ++turn)
        a = a * 0.5f + b, b = b * 0.5f - c * 0.25f, c = c * 0.5f + d, d = d * 0.25f + 1;
    y[i] = a + b + c + d > 1e30f ? 0 : 2 * x[i];
}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--max-time", help="passed to bench")
    parser.add_argument("--keep", type=Path, help="leave the bench files in this folder")
    arguments = parser.parse_args()
    home = start_cold()
    folder, out = write_kernel(home / "kernel", {"TURNS": [400]}), arguments.keep or home
    (folder / "kernel.cl").write_text(SOURCE)
    # Each usual run is compared with the usual one before it, and with the slower one after.
    order = [400, *[400, 600] * arguments.pairs]
    budget = ["--max-time", arguments.max_time] if arguments.max_time else []
    paths = [out / f"{i}-{turns}.json" for i, turns in enumerate(order)]
    for path, turns in zip(paths, order, strict=True):
        result, _ = timed_json("bench", folder, "--set", f"TURNS={turns}", *budget)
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
