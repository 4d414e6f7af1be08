"""What every back end must do. It runs on each device that this machine has."""

import dataclasses

import numpy as np
import pytest

from gputool.devices.protocol import open_backend
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.status import KernelFault, Status
from gputool.devices.transfers import to_device
from gputool.devices.worker.handle import Worker
from gputool.fleet.selection import Selector
from gputool.measuring.sampler import StoppingRule, sample_plan
from gputool.source.includes import PORTABLE_HEADER
from gputool.spec.plan import Array, Formal, Launch, Plan, Program

DEVICES = Selector("all").choose()
DEVICES += [] if RUNTIMES["emu"].missing() else Selector("emu:0").choose()
COUNT, BLOCK = 256, 64
PORTABLE = """
KERNEL(64) mirror(T factor, GLOBAL T *x)
{
    SHARED T tile[64];
    tile[THREAD] = x[GROUP * 64 + THREAD];
    BARRIER();
    x[GROUP * 64 + THREAD] = factor * tile[63 - THREAD];
}
"""
PYTHON = "def mirror(factor, x, **_):\n    x[:] = factor * x.reshape(-1, 64)[:, ::-1].ravel()\n"
TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "int64"}


@pytest.fixture(scope="module", params=DEVICES, ids=lambda device: device.id)
def worker(request):
    with Worker(request.param) as opened:
        yield opened


def plan_for(device, dtype="float32", portable=PORTABLE, python=PYTHON):
    entries = (("mirror", (Formal("factor", dtype, False), Formal("x", dtype, True))),)
    launch = Launch("mirror", ("factor", "x"))
    program = Program("python", python, entries, is_function=True)
    if device.runs("portable"):
        text = f"{PORTABLE_HEADER.read_text()}typedef {TYPES[dtype]} T;\n{portable}"
        program = Program("portable", text, entries)
        launch = dataclasses.replace(launch, block=(BLOCK,), grid=(COUNT // BLOCK,))
    arrays = (Array("x", dtype, (COUNT,), "inout"),)
    return Plan(program, arrays, {"factor": np.dtype(dtype).type(3)}, (launch,))


def run(worker, plan, limit_s=20):
    (region,) = worker.arena.lay_out(plan.arrays, 8192)
    before, body, after = region.parts(worker.arena.memory)
    before[:], body[:], after[:] = 7, np.arange(COUNT), 9
    worker.run(plan, [region], limit_s)
    assert (before == 7).all() and (after == 9).all()
    return body.copy()


MIRRORED = 3 * np.arange(COUNT).reshape(-1, BLOCK)[:, ::-1].ravel()


@pytest.mark.parametrize("dtype", TYPES)
def test_scalars_shared_memory_and_guards(worker, dtype):
    if dtype == "float64" and not worker.device.fp64:
        pytest.skip("the device has no float64")
    assert np.array_equal(run(worker, plan_for(worker.device, dtype)), MIRRORED)


def test_launches_run_in_order(worker):
    plan = plan_for(worker.device)
    twice = dataclasses.replace(plan, launches=plan.launches * 2)
    assert np.array_equal(run(worker, twice), 9 * np.arange(COUNT))


def test_timing_gives_the_samples_asked_for(worker):
    run(worker, plan := plan_for(worker.device))
    samples = worker.call(sample_plan, plan, StoppingRule(4), 20, True)
    assert len(samples) == 4 and all(sample > 0 for sample in samples)


def test_a_build_failure_carries_the_log(worker):
    plan = plan_for(
        worker.device, portable=PORTABLE.replace("factor *", "misspelt *"), python="misspelt"
    )
    with pytest.raises(KernelFault, match="misspelt") as caught:
        run(worker, plan)
    assert caught.value.status is Status.BUILD_FAILED


def test_a_crash_costs_one_run(worker):
    wild = PORTABLE.replace("x[GROUP * 64 + THREAD] =", "x[(int64)1 << 44] =")
    python = "import ctypes\ndef mirror(**_):\n    ctypes.string_at(0)\n"
    with pytest.raises(KernelFault) as caught:
        run(worker, plan_for(worker.device, portable=wild, python=python))
    expected = (
        [Status.BAD_ACCESS] if worker.device.is_emulated else [Status.CRASHED, Status.LAUNCH_FAILED]
    )
    assert caught.value.status in expected
    assert np.array_equal(run(worker, plan_for(worker.device)), MIRRORED)


def test_a_hang_costs_one_run(worker):
    spin = PORTABLE.replace("BARRIER();", "while (factor > 0) *(volatile GLOBAL T *)x = 1;")
    python = "def mirror(**_):\n    while True: pass\n"
    with pytest.raises(KernelFault) as caught:
        run(worker, plan_for(worker.device, portable=spin, python=python), limit_s=0.5)
    assert caught.value.status is Status.HUNG
    assert np.array_equal(run(worker, plan_for(worker.device)), MIRRORED)


@pytest.mark.parametrize("change", [{"block": (2**20,)}, {"shared_memory": 2**30}])
def test_a_launch_past_the_limits_is_refused(worker, change):
    plan = plan_for(worker.device)
    launches = (dataclasses.replace(plan.launches[0], **change),)
    with pytest.raises(KernelFault) as caught:
        run(worker, dataclasses.replace(plan, launches=launches))
    assert caught.value.status is Status.PAST_CAPACITY


@pytest.mark.parametrize("device", [d for d in DEVICES if d.runs("portable")], ids=lambda d: d.id)
def test_other_arguments_than_those_listed_are_noticed(device):
    plan = plan_for(device, portable=PORTABLE.replace("T factor", "int factor"))
    with Worker(device) as worker, pytest.raises(KernelFault, match="argument 1 is factor"):
        run(worker, plan)


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: device.id)
def test_buffers_and_device_arrays(device):
    backend, host = open_backend(device), np.arange(4096).astype(np.uint8)
    array = to_device(backend, host.reshape(64, 64))
    assert backend.owner_of(array) is backend and backend.owner_of([1]) is None
    copy, got = backend.allocate(host.size), np.empty_like(host)
    backend.copy(copy, backend.as_buffer(array), host.size)
    backend.fill(backend.window(copy, 2048, 2048), 5, 2048)
    backend.download(copy, got)
    assert np.array_equal(got[:2048], host[:2048]) and (got[2048:] == 5).all()
