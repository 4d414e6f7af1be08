"""What a launch from CuPy or Numba costs under `gputool run`, and Numba's simulator beside it.

    python benchmarks/cupy_numba.py

It needs Numba, and no GPU.
"""

import json
import os
import subprocess
import sys
import time
import warnings

LAUNCHES, ROUNDS, SIDE, TILE = 2000, 5, 64, 16


def seconds(work, repeats=1, rounds=ROUNDS):
    """The least of some rounds, after one that builds."""
    times = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        times.append((time.perf_counter() - start) / repeats)
    return min(times[1:])


def launches():
    import cupy as cp

    source = 'extern "C" __global__ void add(float *y, const float *x, int n) { y[0] += x[n]; }'
    raw, x, y = cp.RawKernel(source, "add"), cp.ones(32, cp.float32), cp.zeros(32, cp.float32)
    elementwise = cp.ElementwiseKernel("T x", "T y", "y += x", "add")

    @cuda.jit
    def add(y, x, n):
        y[0] += x[n]

    on_device = cuda.to_device(y.get()), cuda.to_device(x.get())
    return {
        "RawKernel": seconds(lambda: raw((1,), (1,), (y, x, 3)), LAUNCHES),
        "ElementwiseKernel": seconds(lambda: elementwise(x, y), LAUNCHES),
        "Numba": seconds(lambda: add[1, 1](*on_device, 3), LAUNCHES),
    }


def kernels(rounds):
    import numpy as np
    from numba import float32

    @cuda.jit
    def matmul(a, b, c):
        left = cuda.shared.array((TILE, TILE), float32)
        right = cuda.shared.array((TILE, TILE), float32)
        (column, row), x, y = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0)
        for start in range(0, a.shape[1], TILE):
            left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
            cuda.syncthreads()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            cuda.syncthreads()
        c[row, column] = total

    @cuda.jit
    def saxpy(a, x, y):
        i = cuda.grid(1)
        if i < x.size:
            y[i] += a * x[i]

    host = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    a, c = cuda.to_device(host), cuda.to_device(host)
    x, y = cuda.to_device(np.ones(2**15)), cuda.to_device(np.ones(2**15))
    grid = (SIDE // TILE,) * 2
    times = {
        "tiled matmul": seconds(lambda: matmul[grid, (TILE, TILE)](a, a, c), rounds=rounds),
        "saxpy": seconds(lambda: saxpy[128, 256](2.0, x, y), rounds=rounds),
    }
    np.testing.assert_allclose(c.copy_to_host(), host @ host, rtol=1e-4)
    return times


def measured(*before, **variables):
    command = [*before, sys.executable, __file__, "simulated" if variables else "emulated"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


if sys.argv[1:]:
    from numba import cuda

    warnings.simplefilter("ignore")
    is_emulated = sys.argv[1] == "emulated"
    print(json.dumps([launches() if is_emulated else {}, kernels(ROUNDS if is_emulated else 1)]))
else:
    costs, ours = measured(sys.executable, "-m", "gputool.cli", "run")
    _, theirs = measured(NUMBA_ENABLE_CUDASIM="1")
    for name, cost in costs.items():
        print(f"A cached launch of a tiny kernel, {name}: {1e6 * cost:.0f} µs in all")
    for name, taken in ours.items():
        ratio = theirs[name] / taken
        print(f"{name}: {1e3 * taken:.1f} ms, simulator {theirs[name]:.1f} s, {ratio:.0f} times")
