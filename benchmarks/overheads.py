"""What gputool itself costs: starting, `detect`, a call through `load`, and Dask.

python benchmarks/overheads.py
"""

import statistics
import subprocess
import time

import numpy as np
from harness import COMMAND, start_cold, timed_json, write_kernel

import gputool
from gputool.fleet.cluster import Cluster
from gputool.kernels import find_kernel
from gputool.probes.plan.cases import Settings
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.tuning.trials import TrialRunner


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def commands():
    cold = timed_json("detect")[1]
    warm = statistics.median(timed_json("detect")[1] for _ in range(5))
    helps = [seconds(lambda: subprocess.check_output([*COMMAND, "--help"])) for _ in range(5)]
    print(f"--help {statistics.median(helps):.2f} s; detect {cold:.1f} s cold, {warm:.1f} s warm")


def call(folder):
    """Only the queueing is timed, in turn with a raw pyopencl launch of the same kernel."""
    import pyopencl

    twice = gputool.load(folder, device="opencl:0")
    x, y = (twice.to_device(np.ones(4096, np.float32)) for _ in range(2))
    raw = pyopencl.Program(x.context, (folder / "kernel.cl").read_text()).build().twice
    raw.set_scalar_arg_dtypes([np.int32, None, None])
    ways = {
        "raw launch": lambda: raw(x.queue, (4096,), (64,), 4096, x.data, y.data),
        "load": lambda: twice(x=x, y=y),
        "load, allocating the output": lambda: twice(x=x),
    }
    samples = {name: [] for name in ways}
    for _ in range(2000):
        for name, way in ways.items():
            samples[name].append(seconds(way))
            x.queue.finish()
    print(
        "; ".join(f"{name} {statistics.median(own) * 1e6:.0f} µs" for name, own in samples.items())
    )


def dask(folder):
    """A trial that the device refuses does no work, so its round trip is all overhead."""
    from distributed import LocalCluster

    problem, batch = Problem.create(find_kernel(folder)), [Configuration("default", {"A": 1})]
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, processes=True, scheduler_kwargs=scheduler, **loopback) as local,
        Cluster(local.scheduler_address, ["opencl:0"], (), timed=True) as cluster,
        cluster.handles(["opencl"])[0].host(TrialRunner, problem, Settings()) as runner,
    ):
        assert runner.measure(batch, None)[0].status == "invalid"
        trips = [seconds(lambda: runner.measure(batch, None)) for _ in range(100)]
    print(f"Dask: {statistics.median(trips) * 1e3:.1f} ms for each batch of trials")


if __name__ == "__main__":
    kernel = write_kernel(start_cold() / "kernel", {"A": [0, 1]}, ["A == 0"])
    commands()
    call(kernel)
    dask(kernel)
