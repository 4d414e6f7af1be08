"""Runs CUDA and PTX on the emulator in this process, which is quicker than a verification."""

import numpy as np

from gputool.devices.emulated_builds import native
from gputool.devices.executable import Executable
from gputool.devices.protocol import list_backend, open_backend
from gputool.devices.runtimes import RUNTIMES
from gputool.emulator import launching
from gputool.emulator.memory import Array as Memory
from gputool.emulator.module import Module
from gputool.spec.plan import Array, Formal, Launch, Plan, Program, span_bytes

X = np.arange(1024, dtype=np.float32)


def run_cuda(body, before="", block=64, grid=1, shared=0, x=X, y=None, **how):
    """Runs `body` with the thread's index t, on x and the output y. Returns y, and what was seen.

    The body's first line is k.cu:1.
    """
    y = np.zeros(block * grid, np.float32) if y is None else y
    types = {"float32": "float", "int32": "int", "float16": "half", "float64": "double"}
    head = f"__global__ void k(const {types[x.dtype.name]} *x, {types[y.dtype.name]} *y)"
    start = "int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
    text = f'#line 1 "before.cuh"\n{before}\n{head} {{ {start}\n#line 1 "k.cu"\n{body}\n}}\n'
    formals = (Formal("x", x.dtype, True), Formal("y", y.dtype, True))
    program = Program("cuda", text, (("k", formals),), **{"is_optimised": False} | how)
    arrays = (Array("x", x.dtype, x.shape, "in"), Array("y", y.dtype, y.shape, "out"))
    plan = Plan(program, arrays, {}, (Launch("k", ("x", "y"), (block,), (grid,), shared),))
    backend = open_backend(list_backend(RUNTIMES["emu"])[0])
    Executable(backend, program).run(plan, {"x": span_bytes(x.copy()), "y": span_bytes(y)})
    return y, backend.observation(False)


def run_ptx(text, *arrays, block=32, grid=1, **how):
    """Runs the entry `k` on the arrays, in place."""
    module, report = Module(native(), text), launching.Report()
    kernel, passed = module.kernel("k"), [Memory("a", span_bytes(one)) for one in arrays]
    passed = [*passed, *[b""] * len(kernel.parameters)][: len(kernel.parameters)]
    launching.run(
        kernel, launching.Launch([grid], [block], passed), module.variables, report, **how
    )
    return report
