"""The emulator's times to build, launch and verify, and its speed beside Oclgrind's.

python benchmarks/emulator.py
"""

import statistics
import time
from pathlib import Path

from harness import start_cold, timed_json

import gputool
from gputool.devices.emulated.builds import build_cuda, new_context
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.worker.handle import Worker
from gputool.fleet.selection import Selector
from gputool.kernels import find_kernel
from gputool.probes.harness import Harness
from gputool.probes.plan.values import Case
from gputool.probes.reference.oracle import Oracle
from gputool.spec.model import Configuration
from gputool.spec.plan import Formal, Program
from gputool.spec.problem import Problem

SAXPY = """__global__ void saxpy(int n, const float *x, float *y)
{
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n) y[i] += FACTOR * x[i];
}"""
ARGUMENTS = [
    {"name": "n", "type": "int32", "value": "n"},
    {"name": "x", "type": "float32", "shape": ["n"], "role": "in"},
    {"name": "y", "type": "float32", "shape": ["n"], "role": "inout"},
]


def builds():
    formals = tuple(Formal(one["name"], one["type"], "shape" in one) for one in ARGUMENTS)
    times = []
    for factor in range(3, 11):
        start = time.perf_counter()
        text = SAXPY.replace("FACTOR", str(factor))
        build_cuda(new_context(), Program("cuda", text, (("saxpy", formals),), is_optimised=False))
        times.append(time.perf_counter() - start)
    print(f"build: {statistics.median(times):.2f} s")


def launch(name, problem, configuration, runs=3):
    """The best seconds of a checked launch, and the most memory that its worker has had."""
    (device,) = Selector(name).choose()
    tool = next(iter(RUNTIMES[device.backend].sanitizers), None)
    with Worker(device) as worker, Oracle(device) as oracle:
        harness = Harness(worker, oracle, sanitizer=tool)
        outcomes = [harness.run(Case(problem), configuration, 600) for _ in range(runs)]
        status = worker.process.call(10, Path("/proc/self/status").read_text)
    assert all(one.status.is_right for one in outcomes), outcomes
    peak_kib = int(status.split("VmHWM:")[1].split()[0])
    return min(one.milliseconds for one in outcomes) / 1e3, peak_kib / 1024


def large_launch():
    keys = {"name": "saxpy", "entry": "saxpy", "language": "cuda", "arguments": ARGUMENTS}
    keys |= {"sizes": {"n": 2**24}, "block": [256], "grid": ["ceil_div(n, 256)"]}
    spec = gputool.define(
        **keys, source=SAXPY.replace("FACTOR", "2"), reference=lambda x, y: y + 2 * x
    )
    seconds, peak = launch("emu:0", Problem.create(spec), Configuration("default", {}))
    print(f"saxpy on 2^24 elements: {seconds:.2f} s, in a worker of {peak:.0f} MiB")


def beside_oclgrind():
    spec = find_kernel("gemm")
    problem = Problem.create(spec, sizes=dict.fromkeys("mnk", 128))
    configuration = Configuration("tiled", spec.variants["tiled"].first_values)
    ours, theirs = (launch(name, problem, configuration, 2)[0] for name in ("emu:0", "oclgrind:0"))
    print(f"tiled gemm at 128^3: {ours:.3f} s, Oclgrind {theirs:.1f} s, {theirs / ours:.0f} times")


def small_verification():
    example = Path(__file__).parent.parent / "examples/cuda_histogram"
    result, seconds = timed_json("verify", example, "--device", "emu:0")
    print(f"verify cuda_histogram: {result['cases']} cases in {seconds:.0f} s")


if __name__ == "__main__":
    start_cold()
    for measure in (builds, large_launch, beside_oclgrind, small_verification):
        measure()
