"""Tunes GEMM with the default budget, then times it beside the device's library.

    python benchmarks/gemm.py [--device ID]

The ratio comes from new samples, not from those that chose the winner.
"""

import argparse

from harness import start_cold

import gputool

ON_CPU = [
    ("float32", (1024, 1024, 1024)),
    ("float32", (2048, 2048, 2048)),
    ("float32", (1000, 1001, 999)),
    ("float64", (1024, 1024, 1024)),
]
ON_GPU = [("float32", (4096, 4096, 4096))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    device = parser.parse_args().device
    start_cold()
    found = gputool.detect()
    chosen = next(one for one in found.devices if one.id == (device or found.default_device))
    libraries = ["numpy"] if chosen.kind == "cpu" else ["cublas", "hipblas"]
    for dtype, extents in ON_CPU if chosen.kind == "cpu" else ON_GPU:
        problem = {"sizes": dict(zip("mnk", extents, strict=True)), "dtype": dtype}
        (sweep,) = gputool.tune("gemm", device=chosen.id, **problem).results
        (timed,) = gputool.bench("gemm", device=chosen.id, baselines=libraries, **problem).results
        ratios = [f"{peer.time_ms / timed.time_ms:.2f}x {peer.name}" for peer in timed.baselines]
        print(f"{timed}: {timed.gflops:.0f} GFLOP/s,", *ratios, f"({len(sweep.trials)} trials)")
        print("   ", timed.variant, timed.parameters, flush=True)


if __name__ == "__main__":
    main()
