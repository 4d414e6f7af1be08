"""Work that takes a device to one of its limits."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gputool.devices.executable import Executable, run_steps
from gputool.devices.protocol import Backend, Buffer, DeviceInfo
from gputool.source.includes import PORTABLE_HEADER
from gputool.spec.dtypes import DTYPES
from gputool.spec.plan import Formal, Launch, Plan, Program

Work = Callable[[], object]
SOURCE = Path(__file__).with_name("workloads.gpu")
CHAINS = 12
# The settings of the copy kernel that are tried on each kind of device.
COPY_SETTINGS = {
    "cpu": [
        {"ITEMS": 4096},
        {"ITEMS": 4096, "STREAM": 1},
        {"ITEMS": 16384, "STREAM": 1, "AHEAD": 64},
    ],
    "gpu": [{"ITEMS": 1}, {"ITEMS": 4}],
}


def copy_settings(device: DeviceInfo) -> list[dict[str, int]]:
    """Each way of copying. The one with no settings is the runtime's own."""
    return [{}, *(COPY_SETTINGS[device.kind] if device.runs("portable") else [])]


def copy(
    backend: Backend, source: Buffer, target: Buffer, nbytes: int, settings: dict[str, int]
) -> Work:
    """`nbytes` is a whole number of MiB."""
    if not settings:
        return functools.partial(backend.copy, target, source, nbytes)
    device = backend.info
    piece_bytes = 4 * _lanes(device, "float32") if device.kind == "cpu" else 16
    groups = nbytes // (piece_bytes * settings["ITEMS"] * _block(device))
    return _kernel(backend, "copy", {"from": source, "to": target}, groups, "float32", **settings)


def multiply_adds(backend: Backend, target: Buffer, dtype: str) -> tuple[int, Work]:
    """The count of operations, and the work."""
    device = backend.info
    groups, turns = device.compute_units * 32, 2**17 if device.kind == "cpu" else 2**12
    arguments = {"turns": np.int32(turns), "factor": np.dtype(dtype).type(0.5), "to": target}
    flops = 2 * turns * CHAINS * groups * _block(device) * _lanes(device, dtype)
    return flops, _kernel(backend, "multiply_add", arguments, groups, dtype)


def round_trip(backend: Backend, target: Buffer) -> Work:
    """Launches a kernel that does nothing, and waits for it."""
    arguments = {"turns": np.int32(0), "factor": np.float32(0), "to": target}
    empty = _kernel(backend, "multiply_add", arguments, 1, "float32")
    return functools.partial(run_steps, [empty, backend.finish])


def _kernel(
    backend: Backend, entry: str, arguments: dict[str, Buffer], groups: int, dtype: str, **own: int
) -> Work:
    device = backend.info
    defines = {
        "REAL": DTYPES[dtype].portable,
        "CHAINS": CHAINS,
        "ITEMS": 1,
        "STREAM": 0,
        "AHEAD": 0,
        **own,
    }
    defines |= {"BLOCK": _block(device), "WIDTH": _lanes(device, dtype)}
    defines |= {"ON_CPU": 1} if device.kind == "cpu" else {}
    header = "".join(f"#define {name} {value}\n" for name, value in defines.items())
    formals = tuple(
        Formal(name, value.dtype.name, False)
        if isinstance(value, np.generic)
        else Formal(name, "uint8", True)
        for name, value in arguments.items()
    )
    text = header + PORTABLE_HEADER.read_text() + SOURCE.read_text()
    program = Program("portable", text, ((entry, formals),))
    launch = Launch(entry, tuple(arguments), (_block(device),), (groups,))
    (step,) = Executable(backend, program).bind(Plan(program, (), {}, (launch,)), arguments).steps
    return step


def _block(device: DeviceInfo) -> int:
    return 1 if device.kind == "cpu" else min(256, device.max_block_size)


def _lanes(device: DeviceInfo, dtype: str) -> int:
    return min(device.vector_bytes, 64) // np.dtype(dtype).itemsize if device.kind == "cpu" else 1
