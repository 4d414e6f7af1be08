"""The smallest kernel that shows a device can build, launch and return a right result."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.arena import Arena, Region
from gputool.spec.plan import PORTABLE_HEADER, Array, Formal, Launch, Plan, Program

_X = Array("x", "float32", (64,), "inout")
_PORTABLE = "KERNEL(1) canary(GLOBAL float *x) { x[GROUP] = 2 * x[GROUP] + GROUP; }\n"
_PYTHON = "def canary(x, **_):\n    x[:] = 2 * x + range(len(x))\n"


@functools.cache
def _header() -> str:
    return PORTABLE_HEADER.read_text()


def run_canary(
    device: DeviceInfo, arena: Arena, run: Callable[[Plan, Sequence[Region]], object], salt: int
) -> None:
    """Raises KernelFault. A new `salt` keeps a cached build from hiding a broken compiler."""
    entries = (("canary", (Formal("x", "float32", True),)),)
    program, grid = Program("python", _PYTHON, entries), (1,)
    if device.runs("portable"):
        text = f"{_header()}{_PORTABLE}typedef int salt_{salt};\n"
        program, grid = Program("portable", text, entries), (_X.size,)
    (region,) = arena.lay_out((_X,), device.alignment_bytes)
    values = region.parts(arena.memory)[1]
    values[:] = np.arange(_X.size)
    run(Plan(program, (_X,), {}, (Launch("canary", ("x",), grid=grid),)), [region])
    if not np.array_equal(values, 3 * np.arange(_X.size)):
        raise KernelFault(Status.WRONG_VALUE, "a small test kernel ran, but gave wrong results")
