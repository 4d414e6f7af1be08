"""Tunes GEMM from cold, then times it beside the device's library.

    python benchmarks/gemm.py [square] [thin] [--device ID] [--dtype T] [--shape MxNxK]...

A ratio comes from new samples, not from those that chose the winner. On a CPU device, a whole call
of `gputool.load` on NumPy arrays is timed in turn with `a @ b` as well.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
from harness import start_cold

import gputool
from gputool.measuring.contest import SPIN_DOWN_S, TURN
from gputool.measuring.sampler import sample, wall_clock

SQUARE = {
    "cpu": ["1024x1024x1024", "2048x2048x2048", "1000x1001x999", "1024x1024x1024 float64"],
    "gpu": ["4096x4096x4096"],
}
THIN = ["1x4096x4096", "8x3072x768", "32x768x3072", "128x128x128", "4096x64x576", "64x64x65536"]
CALL_ROUNDS = 20


def whole_call(sizes, dtype, how):
    """NumPy's time over gputool's."""
    m, n, k = sizes.values()
    a, b = (np.random.default_rng(0).standard_normal(s).astype(dtype) for s in ((m, k), (k, n)))
    gemm = gputool.load("gemm", **how)
    ways = {wall_clock(lambda: gemm(a=a, b=b)): [], wall_clock(np.matmul, a, b): []}
    for _ in range(CALL_ROUNDS):
        for way, samples in ways.items():
            time.sleep(SPIN_DOWN_S)
            way()
            samples += sample(way, TURN)
    own, peer = map(statistics.median, ways.values())
    return peer / own


def measure(shape, device, arguments):
    extents, _, dtype = shape.partition(" ")
    sizes = dict(zip("mnk", map(int, extents.split("x")), strict=True))
    dtype, how = (
        arguments.dtype or dtype or "float32",
        {"device": device.id, "profile": arguments.profile},
    )
    problem = {"sizes": sizes, "dtype": dtype, **how}
    (sweep,) = gputool.tune("gemm", max_time=arguments.seconds, **problem).results
    libraries = ["numpy"] if device.kind == "cpu" else ["cublas", "hipblas"]
    seconds = arguments.seconds and min(arguments.seconds, 6)
    (timed,) = gputool.bench("gemm", baselines=libraries, max_time=seconds, **problem).results
    assert timed.baselines, timed.skipped
    ratio, peer = timed.baselines[0].time_ms / timed.time_ms, timed.baselines[0].name
    line = f"{timed}: {timed.gflops:.0f} GFLOP/s, {ratio:.2f}x {peer}"
    if device.kind == "cpu" and np.dtype(dtype).itemsize > 2 and not arguments.shape:
        line += f", and a whole call {whole_call(sizes, dtype, how):.2f}x"
    print(f"{line} ({len(sweep.trials)} trials)\n   ", timed.variant, timed.parameters, flush=True)
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["square", "thin"])
    parser.add_argument("--device")
    parser.add_argument("--dtype")
    parser.add_argument("--shape", action="append", help="in place of the groups")
    parser.add_argument("--seconds", type=float, help="of search for each shape")
    parser.add_argument("--profile", type=Path, help="keep the winners here, and the journals")
    arguments = parser.parse_args()
    start_cold(keeps_home=bool(arguments.profile))
    found = gputool.detect()
    device = next(d for d in found.devices if d.id == (arguments.device or found.default_device))
    known = {"square": SQUARE[device.kind], "thin": THIN}
    groups = (
        {"given": arguments.shape} if arguments.shape else {g: known[g] for g in arguments.groups}
    )
    for name, shapes in groups.items():
        ratios = [measure(shape, device, arguments) for shape in shapes]
        mean = statistics.geometric_mean(ratios)
        print(f"{name}: least {min(ratios):.2f}, geometric mean {mean:.2f}")


if __name__ == "__main__":
    main()
