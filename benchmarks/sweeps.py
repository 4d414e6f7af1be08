"""Whole sweeps: a troubled one, one beside Kernel Tuner, huge spaces, and kill -9.

python benchmarks/sweeps.py troubled FOLDER
python benchmarks/sweeps.py kernel-tuner FOLDER     (needs kernel_tuner and a matmul spec)
python benchmarks/sweeps.py huge
python benchmarks/sweeps.py kill
"""

import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from harness import COMMAND, start_cold, timed_json, write_kernel

import gputool
from gputool.devices.protocol import list_backend
from gputool.devices.runtimes import RUNTIMES
from gputool.kernels import find_kernel
from gputool.profiles.journal import read_journal
from gputool.profiles.profile import read_profile


def troubled(folder):
    result, seconds = timed_json("tune", folder)
    (sweep,) = result["results"]
    statuses = Counter(trial["status"] for trial in sweep["trials"])
    print(f"{seconds:.0f} s, winner {sweep['best']['parameters']}, {dict(statuses)}")


def kernel_tuner(folder):
    """Kernel Tuner with its defaults, checking each result against the same reference."""
    result, own_s = timed_json("tune", folder, "--strategy", "exhaustive")
    own = result["results"][0]["best"]["parameters"]
    start_cold()
    start = time.monotonic()
    import kernel_tuner as peer
    import pyopencl

    # The peer cannot build on a processor that PoCL does not know, until this has named it.
    list_backend(RUNTIMES["opencl"])
    spec = find_kernel(folder)
    variant, (m, n, k) = spec.variants["default"], (spec.sizes[s].default for s in "mnk")
    a, b = (np.random.default_rng(0).standard_normal(s, np.float32) for s in ((m, k), (k, n)))
    platform = [one.name for one in pyopencl.get_platforms()].index("Portable Computing Language")
    trials, _ = peer.tune_kernel(
        "matmul",
        Path(folder, "kernel.cl").read_text(),
        (n, m),
        [*map(np.int32, (m, n, k)), a, b, np.zeros((m, n), np.float32)],
        {name: list(values) for name, values in variant.parameters.items()},
        block_size_names=["BLOCK_X", "BLOCK_Y"],
        grid_div_x=["BLOCK_X"],
        grid_div_y=["BLOCK_Y", "ROWS"],
        restrictions=[str(constraint) for constraint in variant.constraints],
        answer=[None] * 5 + [a @ b],
        atol=1e-3,
        lang="OpenCL",
        platform=platform,
        quiet=True,
    )
    peer_s = time.monotonic() - start
    theirs = {name: min(trials, key=lambda trial: trial["time"])[name] for name in own}
    print(f"gputool {own_s:.1f} s, Kernel Tuner {peer_s:.1f} s: {own_s / peer_s:.2f} of its time")
    for name, winner in [("gputool", own), ("Kernel Tuner", theirs)] * (1 + (own != theirs)):
        (timed,) = gputool.bench(folder, parameters=winner, max_time=1).results
        print(f"{name}'s winner {winner}: {timed.time_ms:.1f} ms")


def huge():
    values = {name: list(range(10)) for name in "ABCDEFGHI"}
    total = "+".join(values)
    spaces = {
        "100,000,000 valid": [f"({total}) % 10 == 3"],
        "24,310 valid, by one constraint on all nine parameters": [f"{total} >= 73"],
        "20,000 valid, by a chain of constraints": ["A == B == C == D == E", "F >= 8"],
        "none valid": ["A < B", "B < C", "C < A"],
    }
    for name, constraints in spaces.items():
        folder = write_kernel((home := start_cold()) / "kernel", values, constraints)
        # As on any machine where gputool has run before. The kernel itself is not yet compiled.
        timed_json("detect")
        start, first, peak = time.monotonic(), None, 0
        command = [*COMMAND, "tune", folder, "--max-trials", "14"]
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            while process.poll() is None:
                if first is None and any(file.stat().st_size for file in home.glob("journals/*")):
                    first = time.monotonic() - start
                try:
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, *(one.memory_info().rss for one in family))
                except psutil.NoSuchProcess:
                    pass
                time.sleep(0.1)
            last_line = process.stderr.read().decode().splitlines()[-1]
        outcome = f"first trial done after {first:.1f} s" if first else last_line
        print(f"{name}: {outcome}, largest process {peak / 1e6:.0f} MB", flush=True)


def kill():
    """Each run is a little further along, so the kills fall in every stage, storing included."""
    folder = write_kernel((home := start_cold()) / "kernel", {"A": list(range(500))})
    rng, known, entries, finished = random.Random(0), set(), 0, 0
    _, whole_s = timed_json("tune", folder, "--max-trials", 2)
    for _ in range(20):
        command = [*COMMAND, "tune", folder, "--max-trials", str(len(known) + 4)]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            time.sleep(rng.uniform(0.2, 1) * whole_s)
            process.kill()
            announced = [int(line.split()[1]) for line in process.stderr if b" trial" in line]
        now = {
            trial.configuration
            for file in home.glob("journals/*")
            for _, trial in read_journal(file)
        }
        assert known <= now and len(now) >= max(announced, default=0)
        known, entries = now, len(read_profile(home / "profile.yaml").entries)
        finished += process.returncode == 0
        assert entries == 1
    print(f"20 kills ({finished} came too late): {len(known)} trials, none lost")


if __name__ == "__main__":
    parts = {"troubled": troubled, "kernel-tuner": kernel_tuner, "huge": huge, "kill": kill}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    start_cold()
    parts[sys.argv[1]](*sys.argv[2:])
