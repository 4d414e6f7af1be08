"""Tunes the catalogue, then times each kernel beside its peer.

    python benchmarks/catalogue.py [KERNEL...] [--device ID] [--seconds 5]

The peer of a memory-bound kernel is the copy bandwidth: the fastest of the runtime's copy,
numpy.copyto and three settings of a copy kernel, on arrays as large as the kernel's. Every ratio is
of medians, with its two sides timed in turn on new samples. conv2d needs PyTorch.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from harness import start_cold

import gputool
from gputool.devices.executable import Executable
from gputool.devices.opencl.pocl import pocl_pinning
from gputool.devices.protocol import open_backend
from gputool.kernels import find_kernel
from gputool.measuring.workloads import copy, copy_settings
from gputool.profiles.choice import Chooser
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

ROUNDS = 60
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


def filled(backend, nbytes):
    buffer = backend.allocate(nbytes)
    backend.upload(buffer, np.ones(-(-nbytes // 4), np.float32).view(np.uint8)[:nbytes])
    return buffer


def against_copy(kernel, options, profile, backends):
    """Returns the kernel's milliseconds, and its GB/s and the fastest copy's."""
    backend, problem = backends[0], Problem.create(find_kernel(kernel), options=options)
    configuration = Chooser(problem.spec, profile).choose(problem, backend.info).configuration
    plan = make_plan(problem, configuration, backend.info.facts)
    buffers = {array.name: filled(backend, array.nbytes) for array in plan.arrays}
    executable, nbytes = Executable(backend, plan.program), max(a.nbytes for a in plan.arrays)
    ways = [(backend, lambda: executable.run(plan, buffers))]
    for one in backends:
        # Each way has arrays of its own, or it would find in the cache what the last one read.
        for settings in copy_settings(one.info):
            source, target = filled(one, nbytes), filled(one, nbytes)
            ways.append((one, copy(one, source, target, nbytes, settings)))
    samples, rng = np.empty((ROUNDS + 1, len(ways))), np.random.default_rng(0)
    for row in samples:
        # In a new order each time, as what ran before changes a time.
        for i in rng.permutation(len(ways)):
            row[i] = ways[i][0].time(ways[i][1])
    own_ms, *copy_ms = np.median(samples[1:], axis=0)
    return own_ms, problem.bytes_moved / own_ms / 1e6, 2 * nbytes / min(copy_ms) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=5, help="of search for each kernel")
    parser.add_argument("--profile", type=Path, help="keep the winners in this file")
    arguments = parser.parse_args()
    home, found = start_cold(bool(arguments.profile)), gputool.detect()
    device = next(d for d in found.devices if d.id == (arguments.device or found.default_device))
    copiers = [device, *(d for d in found.devices if d.id == "cpu" and device.kind == "cpu")]
    # As in gputool's own workers.
    os.environ.update(pocl_pinning())
    backends, profile = list(map(open_backend, copiers)), arguments.profile or home / "p.yaml"
    print(device)
    for kernel, options, peer, target in TARGETS:
        if arguments.kernels and kernel not in arguments.kernels:
            continue
        how = {"options": options, "device": device.id, "profile": profile}
        assert gputool.tune(kernel, max_time=arguments.seconds, **how).passed
        if peer == COPY:
            time_ms, gbps, copy_gbps = against_copy(kernel, options, profile, backends)
            peer, ratio = f"copy at {copy_gbps:.1f} GB/s", gbps / copy_gbps
        else:
            libraries = [peer] if device.kind == "cpu" else None
            (timed,) = gputool.bench(kernel, baselines=libraries, max_time=3, **how).results
            if not timed.baselines:
                print(f"{kernel}: no peer: {timed.skipped}")
                continue
            time_ms, peer = timed.time_ms, timed.baselines[0].name
            ratio = timed.baselines[0].time_ms / time_ms
        name = " ".join([kernel, *options.values()])
        verdict = f"target {target}: {'met' if ratio >= target else 'NOT MET'}"
        print(f"{name:18}{time_ms:7.1f} ms {ratio:5.2f}x {peer:19}{verdict}", flush=True)


if __name__ == "__main__":
    main()
