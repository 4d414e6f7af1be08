"""What `gputool run` costs: a build, a launch, an allocation, and memory.

    python benchmarks/programs.py

Each time is the median of several, taken in turn with its peer.
"""

import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from harness import COMMAND, be_fair

SOURCE = Path(__file__).with_suffix(".cu")
RUN = (*COMMAND, "run")
ROUNDS, FEW, MANY = 5, 10_000, 100_000
ALLOCATED_MIB = 256
PLAIN_PROGRAM = (
    '#include <chrono>\n#include <string>\nint main() { return std::string("").size(); }'
)


def output_of(*words):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout


def seconds_for(*words):
    started = time.perf_counter()
    output_of(*words)
    return time.perf_counter() - started


def medians(*measures):
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def bare_round_trip():
    """Between two Python processes, over the kind of socket that a program and its server have."""
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        ours.close()
        while theirs.recv(1):
            theirs.send(b".")
        os._exit(0)
    with ours, theirs:
        started = time.perf_counter()
        for _ in range(FEW):
            ours.send(b".")
            ours.recv(1)
        seconds = time.perf_counter() - started
    os.waitpid(child, 0)
    return seconds / FEW


def most_mib(*words):
    """Of the whole tree of processes, with shared pages counted once."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    most, running = 0, psutil.Popen(list(map(str, words)), **quiet)
    while running.poll() is None:
        with contextlib.suppress(psutil.Error):
            tree = [running, *running.children(recursive=True)]
            most = max(most, sum(process.memory_full_info().pss for process in tree))
        time.sleep(0.02)
    assert running.returncode == 0
    return most / 2**20


def show_build(folder):
    plain = folder / "plain.cpp"
    plain.write_text(PLAIN_PROGRAM)

    def from_source():
        # A new path, so that no build comes from the cache.
        copy = folder / f"copy_{time.monotonic_ns()}.cu"
        copy.write_bytes(SOURCE.read_bytes())
        return seconds_for(*RUN, copy, "--", "float", 4096)

    ours, peer = medians(from_source, lambda: seconds_for("g++", plain, "-o", folder / "plain"))
    print(f"Build and run: {ours:.2f} s, {ours / peer:.1f} times g++'s build of a plain program")


def show_loop(program, what):
    few, many, peer = medians(
        lambda: float(output_of(*RUN, program, what, FEW)),
        lambda: float(output_of(*RUN, program, what, MANY)),
        bare_round_trip,
    )
    print(
        f"{what.capitalize()}: {many / MANY * 1e6:.1f} µs each, {many / MANY / peer:.1f} times a "
        f"bare round trip. {MANY:,} take {many / few:.1f} times as long as {FEW:,}"
    )


def show_memory(program):
    idle = most_mib(*RUN, program, "launches", FEW)
    print(f"Memory with nothing allocated: {idle:.0f} MiB")
    for element in ("float", "short", "char"):
        most = most_mib(*RUN, program, element, ALLOCATED_MIB * 2**20)
        times = (most - idle) / ALLOCATED_MIB
        print(f"  and {times:.1f} times the {ALLOCATED_MIB} MiB that kernels write as {element}")


def main():
    be_fair()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = folder / "program"
        # This also builds the engine and the runtime.
        output_of(*RUN, "sh", "-c", 'nvcc -O1 "$0" -o "$1" && "$1" launches 1', SOURCE, program)
        show_build(folder)
        show_loop(program, "launches")
        show_loop(program, "allocations")
        show_memory(program)


if __name__ == "__main__":
    main()
