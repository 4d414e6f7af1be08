"""Pythons, drivers and devices that differ from the ones that the other tests run on."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from conftest import RIGHT, SMALL, run
from test_conformance import plan_for

import gputool
from gputool.devices.opencl import pocl_target
from gputool.devices.opencl.backend import OpenCLBackend
from gputool.devices.opencl.clock import tick_ms
from gputool.devices.worker import arena, session
from gputool.devices.worker.arena import Arena
from gputool.devices.worker.supervisor import call_in_child
from gputool.fleet.selection import Selector

ON = {"device": "opencl:0"}


def test_a_system_without_memfd_create(kernel, monkeypatch):
    monkeypatch.setattr(arena, "ctypes", Mock(CDLL=lambda _: object()))
    with contextlib.closing(Arena()) as memory:
        assert "memfd" not in str(Path(f"/proc/self/fd/{memory.handle}").readlink())
    assert gputool.verify(kernel(), sizes={"n": 9}, **ON).passed


def test_detect_meets_what_would_stop_the_other_commands(monkeypatch):
    monkeypatch.setattr(Arena, "lay_out", None)
    monkeypatch.setenv("ANOTHER_LISTING", "with no arena")
    with pytest.raises(TypeError):
        gputool.detect()


def test_nothing_in_a_worker_waits_on_standard_input():
    """On Windows, a library that loads would wait with it."""
    assert os.path.samestat(call_in_child(20, os.fstat, 0), os.stat(os.devnull))  # noqa: PTH116


@pytest.mark.parametrize("nanoseconds", [1, 125 / 3])
def test_an_event_clock_is_read_in_its_own_ticks(nanoseconds):
    tick = tick_ms(lambda: int(time.perf_counter_ns() / nanoseconds))
    assert tick == pytest.approx(nanoseconds * 1e-6, rel=0.02)
    assert tick_ms(lambda: 0) is None


@pytest.mark.skipif(sys.platform == "win32", reason="the arena's handle is a path")
def test_compiling_in_a_first_launch_is_neither_a_hang_nor_the_kernels_time(device, monkeypatch):
    limits, finishes, finish = [], [], OpenCLBackend.finish

    def slow_at_first(self):
        time.sleep(0 if finishes else 0.5)
        finishes.append(finish(self))

    monkeypatch.setattr(OpenCLBackend, "wait_for_start", lambda _: False)
    monkeypatch.setattr(OpenCLBackend, "finish", slow_at_first)
    monkeypatch.setattr(session, "announce", lambda s, what: what == "launch" and limits.append(s))
    with Arena() as arena:
        (region,) = arena.lay_out((plan := plan_for(device)).arrays, 0)
        (values := region.parts(arena.memory)[1]).fill(1)
        opened = session.Session(device, arena.handle, 120)
        assert opened.run(plan, [region], arena.memory.size, 2) < 500
        assert limits == [62, 2] and np.all(values == 3)


def test_half_arithmetic_on_a_device_without_it_is_unchecked(kernel, device):
    if device.fp16:
        pytest.skip("the device has float16")
    folder = kernel("half two = 2; if (i < n) y[i] = two * x[i];", parameters={"BLOCK": [8, 64]})
    for command in ("verify", "tune", "bench"):
        done = run(command, folder, "--device", "opencl:0", expect=3)
        assert (done.stdout + done.stderr).count("needs float16 arithmetic") == 1
    with pytest.raises(gputool.DeviceError, match="needs float16"):
        gputool.load(folder, **ON)(x=np.ones(4, "f4"))


def test_float64_on_a_device_without_it(kernel, device, monkeypatch):
    monkeypatch.setattr(Selector, "choose", lambda *_: [dataclasses.replace(device, fp64=False)])
    arrays = [
        {"name": name, "type": "real", "shape": ["n"], "role": role}
        for name, role in (("x", "in"), ("y", "out"))
    ]
    folder = kernel(
        RIGHT,
        source="__kernel void twice(int n, __global REAL *x, __global REAL *y)"
        "{ long i = get_global_id(0); BODY }",
        dtypes=["float32", "float64"],
        parameters={"BLOCK": [8, 64]},
        arguments=[{"name": "n", "type": "int32", "value": "n"}, *arrays],
        **SMALL,
    )
    either = gputool.verify(folder)
    assert either.passed and ["needs float64" in skip.reason for skip in either.skipped] == [True]
    named = gputool.verify(folder, dtype="float64")
    assert not (named.passed or named.skipped or named.failures) and len(named.unchecked) == 1
    for command in (gputool.tune, gputool.bench):
        with pytest.raises(gputool.DeviceError, match="needs float64"):
            command(folder, dtype="float64")


def test_pocl_builds_for_a_processor_that_its_llvm_does_not_know(kernel, device):
    if not device.driver.startswith("PoCL 3"):
        pytest.skip("later versions choose their target by the processor's flags")
    script = f"""
import gputool, numpy, pyopencl
from gputool.devices.opencl import pocl_target
platform = next(one for one in pyopencl.get_platforms() if "PoCL 3" in one.version)
(own,) = platform.get_devices()
pocl_target.rename_target(own, own.version.partition("-gnu-")[2], "generic")
try:
    pyopencl.Program(pyopencl.Context([own]), "kernel void unknown_target() {{}}").build()
except pyopencl.Error as error:
    print(error)
pocl_target.rename_target(own, "generic", pocl_target.known_target())
print(gputool.load({str(kernel())!r}, device="opencl:0")(x=numpy.ones(3, "f")))
"""
    cold = os.environ | {"POCL_CACHE_DIR": str(Path("cache").resolve())}
    printed = subprocess.check_output([sys.executable, "-P", "-c", script], text=True, env=cold)
    assert "unknown target CPU 'generic'" in printed and printed.endswith("[2. 2. 2.]\n")


@pytest.mark.parametrize(
    ("named", "flags", "renamed"),
    [
        ("znver3", "avx2 avx512f", ["skylake-avx512"]),
        ("znver3", "avx2", []),
        ("znver4", "avx512f", []),
    ],
)
def test_zen_4_is_not_built_for_as_zen_3(named, flags, renamed, monkeypatch):
    calls, device = [], Mock(version=f"OpenCL 1.2 PoCL HSTR: pthread-x86_64-pc-linux-gnu-{named}")
    monkeypatch.setattr(pocl_target, "cpu_facts", lambda: {"flags": flags})
    monkeypatch.setattr(pocl_target, "rename_target", lambda _, old, new: calls.append(new))
    pocl_target.name_unknown_processor(device)
    assert calls == renamed
