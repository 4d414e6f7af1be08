"""The emulator's engine beside an earlier release's, with every check on.

    pip install --no-deps --target RELEASE CHECKOUT_OF_THE_RELEASE
    python benchmarks/engine.py RELEASE

Each launch runs in a new process on one core, in turn with the release's. Its time is the best of
several, and its memory is that process's most.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import gputool
from gputool.devices.executable import Executable
from gputool.devices.protocol import list_backend, open_backend
from gputool.devices.runtimes import RUNTIMES
from gputool.kernels import find_kernel
from gputool.spec.model import Configuration
from gputool.spec.plan import span_bytes
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

ROUNDS, LAUNCHES = 3, 4
TREE = """__global__ void tree(int n, const float *x, float *total)
{
    __shared__ float sums[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    sums[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (t < half) sums[t] += sums[t + half];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, sums[0]);
}"""
# The kernel, its variant, the dtype and the sizes.
WORK = {
    "tiled matmul, 256^3": ("gemm", "tiled", "float32", dict.fromkeys("mnk", 256)),
    "mma GEMM, 512^3": ("gemm", "tensor_core", "float16", dict.fromkeys("mnk", 512)),
    "reduce, by shuffles": ("reduce", "gpu", "float32", None),
    "a tree of barriers, 2^21": ("tree", "default", None, None),
}
# No release has it, so it is held to today's mma GEMM.
WGMMA, MMA = "wgmma GEMM, 512^3", "mma GEMM, 512^3"


def tree_sum():
    arguments = [
        {"name": "n", "type": "int32", "value": "n"},
        {"name": "x", "type": "float32", "shape": ["n"], "role": "in"},
        {"name": "total", "type": "float32", "shape": [1], "role": "inout"},
    ]
    keys = {"name": "tree", "entry": "tree", "language": "cuda", "arguments": arguments}
    keys |= {"sizes": {"n": 2**21}, "block": [256], "grid": ["ceil_div(n, 256)"]}
    return gputool.define(**keys, source=TREE, reference=lambda x, total: total + x.sum())


def measure(name):
    """With whichever gputool this process has. Returns seconds and MiB."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    kernel, variant, dtype, sizes = WORK[MMA if name == WGMMA else name]
    spec, (device,) = (
        tree_sum() if kernel == "tree" else find_kernel(kernel),
        list_backend(RUNTIMES["emu"]),
    )
    if name == WGMMA:
        from gputool.devices.emulated.choice import architecture_named, as_architecture

        variant, device = "warpgroups", as_architecture(device, architecture_named("sm_90"))
    configuration = Configuration(variant, spec.variants[variant].first_values)
    plan = make_plan(Problem.create(spec, dtype, None, sizes), configuration, device.facts)
    executable, rng = Executable(open_backend(device), plan.program), np.random.default_rng(0)
    buffers = {
        array.name: span_bytes(
            rng.standard_normal(array.size, "f4").astype(array.dtype, copy=False)
        )
        for array in plan.arrays
    }
    times = []
    for _ in range(LAUNCHES):
        start = time.perf_counter()
        executable.run(plan, buffers)
        times.append(time.perf_counter() - start)
    peak_kib = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return min(times), int(peak_kib) / 1024


def main(release):
    # Not at the top, as the release lacks what it imports.
    from harness import start_cold

    start_cold()
    environments = (os.environ | {"PYTHONPATH": str(Path(release).resolve())}, os.environ)
    for name in WORK:
        command = [sys.executable, __file__, "--measure", name]
        rounds = [
            [json.loads(subprocess.check_output(command, env=each)) for each in environments]
            for _ in range(ROUNDS)
        ]
        (before_s, before_mib), (now_s, now_mib) = np.min(rounds, axis=0)
        print(
            f"{name:26}{before_s:.3f} s in {before_mib:.0f} MiB, now {now_s:.3f} s in "
            f"{now_mib:.0f} MiB: {before_s / now_s:.1f}x",
            flush=True,
        )
    commands = [[sys.executable, __file__, "--measure", name] for name in (MMA, WGMMA)]
    rounds = [
        [json.loads(subprocess.check_output(each)) for each in commands] for _ in range(ROUNDS)
    ]
    (mma_s, _), (wgmma_s, wgmma_mib) = np.min(rounds, axis=0)
    print(f"{WGMMA:26}{wgmma_s:.3f} s in {wgmma_mib:.0f} MiB: {wgmma_s / mma_s:.2f} of mma's time")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--measure", name]:
            print(json.dumps(measure(name)))
        case [release]:
            main(release)
        case _:
            sys.exit(__doc__)
