"""The smallest kernel that shows a device can build, launch and return a right result."""

from collections.abc import Callable, Sequence

import numpy as np

from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.arena import Arena, Region
from gputool.spec.languages.python.language import PYTHON
from gputool.spec.languages.table import LANGUAGES
from gputool.spec.plan import Array, Formal, Launch, Plan, Program

_X = Array("x", "float32", (64,), "inout")


def _program_for(device: DeviceInfo, salt: int) -> Program:
    """In the first language that the device runs and that has a canary. Any can call a function."""
    able = [language for language in LANGUAGES.values() if device.runs(language.name)]
    language = next((language for language in able if language.canary), PYTHON)
    assert language.canary
    entries = (("canary", (Formal("x", "float32", True),)),)
    return Program(language.name, language.canary(salt), entries, is_function=language.is_function)


def run_canary(
    device: DeviceInfo, arena: Arena, run: Callable[[Plan, Sequence[Region]], object], salt: int
) -> None:
    """Raises KernelFault. A new `salt` keeps a cached build from hiding a broken compiler."""
    program = _program_for(device, salt)
    grid = (1,) if program.is_function else (_X.size,)
    (region,) = arena.lay_out((_X,), device.alignment_bytes)
    values = region.parts(arena.memory)[1]
    values[:] = np.arange(_X.size)
    run(Plan(program, (_X,), {}, (Launch("canary", ("x",), grid=grid),)), [region])
    if not np.array_equal(values, 3 * np.arange(_X.size)):
        raise KernelFault(Status.WRONG_VALUE, "a small test kernel ran, but gave wrong results")
