"""Tunes the catalogue, then times each kernel beside its peer.

    python benchmarks/catalogue.py [KERNEL...] [--device ID] [--seconds 8]

The peer of a memory-bound kernel is the copy bandwidth: the fastest of the runtime's copy,
numpy.copyto and a copy kernel. Both sides of that ratio are best times, since a limit is one.
The other ratios are of medians. conv2d needs PyTorch.
"""

import argparse

from harness import start_cold

import gputool
from gputool.diagnostics.measurements import measure_limits

COPY = "copy"
# The kernel, its options, the peer, and the ratio to reach on a CPU device.
TARGETS = [
    ("add", {}, COPY, 0.85),
    ("multiply", {}, COPY, 0.85),
    ("transform", {}, COPY, 0.85),
    ("reduce", {}, COPY, 0.85),
    ("activation", {"activation": "relu"}, COPY, 0.85),
    ("l2_normalize", {}, COPY, 0.85),
    ("transpose", {}, COPY, 0.5),
    ("softmax", {}, "NumPy", 4),
    ("pearson_residuals", {}, "NumPy", 4),
    ("entropy", {}, "NumPy", 4),
    ("activation", {"activation": "gelu"}, "NumPy", 3),
    ("cellwise", {}, "SciPy", 1),
    ("dense", {}, "NumPy", 0.9),
    ("syrk", {}, "NumPy", 0.8),
    ("conv2d", {}, "PyTorch", 0.7),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=8, help="of search for each kernel")
    parser.add_argument("--profile", help="keep the winners in this file")
    arguments = parser.parse_args()
    home, found = start_cold(), gputool.detect()
    device = next(d for d in found.devices if d.id == (arguments.device or found.default_device))
    copiers = [device, *(d for d in found.devices if d.id == "cpu" and device.kind == "cpu")]
    bandwidth = max(measure_limits(copier).copy_gbps for copier in copiers)
    print(f"{device}: copy bandwidth {bandwidth:.1f} GB/s")
    for kernel, options, peer, target in TARGETS:
        if arguments.kernels and kernel not in arguments.kernels:
            continue
        how = {
            "options": options,
            "device": device.id,
            "profile": arguments.profile or home / "p.yaml",
        }
        assert gputool.tune(kernel, max_time=arguments.seconds, **how).passed
        libraries = [] if peer == COPY else [peer] if device.kind == "cpu" else None
        (timed,) = gputool.bench(kernel, baselines=libraries, max_time=1.5, **how).results
        if peer == COPY:
            ratio = timed.gbps * timed.time_ms / min(timed.samples_ms) / bandwidth
        elif timed.baselines:
            peer, ratio = timed.baselines[0].name, timed.baselines[0].time_ms / timed.time_ms
        else:
            print(f"{kernel}: no peer: {timed.skipped}")
            continue
        name = " ".join([kernel, *options.values()])
        verdict = "met" if ratio >= target else "NOT MET"
        print(
            f"{name:18}{timed.time_ms:7.1f} ms {ratio:5.2f}x {peer:8}target {target}: {verdict}",
            flush=True,
        )


if __name__ == "__main__":
    main()
