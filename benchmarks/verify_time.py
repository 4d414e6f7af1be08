"""How long `verify` takes at first, and on each edit of a kernel.

    python benchmarks/verify_time.py cold FOLDER... [--rounds 2] [--release RELEASE]
    python benchmarks/verify_time.py edits FOLDER...

Each FOLDER is as for faults.py. `cold` verifies its correct kernels with no kernel in any cache.
It takes the best of the rounds, as the first may build the engine. It times another version in
turn, if `pip install --no-deps --target RELEASE CHECKOUT` has put one in RELEASE.
`edits` times a second run of each correct kernel, and the first failure that a faulty one shows.
"""

import argparse
import math
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from harness import COMMAND, labelled_kernels, start_cold

from gputool.devices.emulated.builds import toolchain
from gputool.emulator.cache import BUILT


def forget_kernels():
    start_cold()
    shutil.rmtree(toolchain().cache.folder / BUILT, ignore_errors=True)


def seconds_to_pass(kernel, release=None):
    """Infinite if the release fails it."""
    environment = os.environ | ({"PYTHONPATH": str(release.resolve())} if release else {})
    start = time.monotonic()
    how = {"env": environment, "capture_output": True}
    done = subprocess.run([*COMMAND, "verify", kernel], check=not release, **how)
    return math.inf if done.returncode else time.monotonic() - start


def seconds_to_first_failure(kernel):
    """None if only a sanitizer would find it."""
    start, shown = time.monotonic(), None
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*COMMAND, "verify", kernel], **how) as process:
        for line in process.stdout:
            if line.lower().startswith("fail"):
                shown = time.monotonic() - start
                process.terminate()
                break
    return shown


def cold(arguments):
    ratios, firsts = [], []
    for kernel in labelled_kernels(arguments.folders, "correct"):
        times = {arguments.release: [], None: []}
        for _ in range(arguments.rounds):
            for release, taken in times.items():
                forget_kernels()
                taken.append(seconds_to_pass(kernel, release))
        before, now = min(times[arguments.release]), min(times[None])
        firsts.append(now)
        if not arguments.release or before == math.inf:
            print(f"{kernel.name:24}{now:6.1f} s", flush=True)
            continue
        ratios.append(before / now)
        print(f"{kernel.name:24}{before:6.1f} s, now {now:4.1f} s: {ratios[-1]:.1f}x", flush=True)
    summary("a first run", firsts)
    if ratios:
        print(f"{len(ratios)} kernels: geometric mean {statistics.geometric_mean(ratios):.2f}x")


def summary(what, times):
    print(
        f"{what}, of {len(times)}: median {statistics.median(times):.1f} s, most {max(times):.1f} s"
    )


def edits(arguments):
    again, failing = [], []
    for kernel in labelled_kernels(arguments.folders, "correct"):
        seconds_to_pass(kernel)
        again.append(seconds_to_pass(kernel))
    summary("a second run", again)
    for kernel in labelled_kernels(arguments.folders, "faulty"):
        forget_kernels()
        failing.append(seconds_to_first_failure(kernel))
    summary("the first failure", list(filter(None, failing)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    at_first, on_edits = commands.add_parser("cold"), commands.add_parser("edits")
    at_first.add_argument("--release", type=Path)
    at_first.add_argument("--rounds", type=int, default=2)
    for command, run in ((at_first, cold), (on_edits, edits)):
        command.add_argument("folders", type=Path, nargs="+")
        command.set_defaults(run=run)
    arguments = parser.parse_args()
    start_cold()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
