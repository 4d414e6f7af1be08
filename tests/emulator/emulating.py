"""Runs CUDA and PTX on the emulator in this process, which is quicker than a verification."""

import math
from typing import NamedTuple

import numpy as np

from gputool.devices.emulated import backend as emulated
from gputool.devices.emulated.builds import new_context
from gputool.devices.emulated.choice import as_architecture
from gputool.devices.executable import Executable
from gputool.devices.status import KernelFault, Status
from gputool.emulator.architectures import ARCHITECTURES
from gputool.emulator.launching import LaunchOrder
from gputool.emulator.memory import Allocation
from gputool.emulator.report import Report
from gputool.spec.conditions import Conditions, Twist
from gputool.spec.plan import Array, Formal, Launch, Plan, Program, span_bytes

X = np.arange(1024, dtype=np.float32)


def run_cuda(body, before="", block=64, grid=1, shared=0, x=X, y=None, allowed=(), sm=80, **how):
    """Runs `body` with the thread's index t, on x and the output y. Returns y, and what was seen.

    The body's first line is k.cu:1.
    """
    conditions = Conditions(how.pop("twist", Twist.NONE), how.pop("seed", 0))
    y = np.zeros(block * grid, np.float32) if y is None else y
    types = {"float32": "float", "int32": "int", "float16": "half", "float64": "double"}
    head = f"__global__ void k(const {types[x.dtype.name]} *x, {types[y.dtype.name]} *y)"
    start = "int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
    text = f'#line 1 "before.cuh"\n{before}\n{head} {{ {start}\n#line 1 "k.cu"\n{body}\n}}\n'
    formals = (Formal("x", x.dtype, True), Formal("y", y.dtype, True))
    how = {"language": "cuda", "is_optimised": False} | how
    program = Program(text=text, entries=(("k", formals),), **how)
    arrays = (Array("x", x.dtype, x.shape, "in"), Array("y", y.dtype, y.shape, "out"))
    launch = Launch("k", ("x", "y"), (block,), (grid,), shared)
    plan = Plan(program, arrays, {}, (launch,), allowed=allowed, conditions=conditions)
    backend = emulated.open_device(
        as_architecture(emulated.list_devices("emu")[0], ARCHITECTURES[sm])
    )
    Executable(backend, program).run(plan, {"x": span_bytes(x.copy()), "y": span_bytes(y)})
    return y, backend.observation(False)


class Seen(NamedTuple):
    verdict: str
    message: str
    y: np.ndarray | None = None
    notes: str = ""


def verdict_on(*arguments, **how):
    """As `run_cuda`. The verdict is clean, fragile, fault or refused."""
    try:
        y, observation = run_cuda(*arguments, **how)
    except KernelFault as fault:
        assert fault.status.is_failure, fault
        return Seen("refused" if fault.status is Status.BUILD_FAILED else "fault", fault.message)
    warnings, notes = "\n".join(observation.warnings), "\n".join(observation.notes.values())
    return Seen("fragile" if warnings else "clean", warnings, y, notes)


def run_ptx(text, *arrays, block=32, grid=1, deadline=math.inf, sm=80):
    """Runs the entry `k` on the arrays, in place."""
    context, report = new_context(ARCHITECTURES[sm]), Report()
    kernel = context.load(text).kernel("k")
    addresses = [context.adopt(Allocation("a", span_bytes(array))) for array in arrays]
    arguments = [*addresses, *[b""] * len(kernel.parameters)][: len(kernel.parameters)]
    context.launch(LaunchOrder(kernel, [grid], [block], arguments), report, deadline)
    return report
