"""A context keeps its memory and its addresses from launch to launch."""

import gc
import re

import numpy as np
import pytest
from conftest import ROOT

from gputool.devices.emulated.builds import build_cuda, new_context
from gputool.emulator import launching, stamps
from gputool.emulator.engine.abi import Kind
from gputool.emulator.errors import BadAddress, BadLaunch, BadSource
from gputool.emulator.memory import Allocation
from gputool.emulator.report import Report
from gputool.spec.plan import Formal, Launch, Program

SOURCE = """#line 1 "k.cu"
__device__ int *kept;
__global__ void keep(int *p) { kept = p; }
__global__ void count(int *p) { kept[threadIdx.x] = threadIdx.x; }
__global__ void rotate(int *p) { int t = (threadIdx.x + 32) % 64; p[t] += p[t] < 99; }
__global__ void collide(int *p) { p[0] = threadIdx.x; }
"""
ENTRIES = tuple(
    (name, (Formal("p", "int32", True),)) for name in ("keep", "count", "rotate", "collide")
)


@pytest.fixture
def context():
    return new_context()


@pytest.fixture
def launch(context):
    build = build_cuda(context, Program("cuda", SOURCE, ENTRIES))

    def faults_of(entry, address):
        report = Report()
        context.launch(build.order_for(Launch(entry, ("p",), (64,)), [address]), report)
        return [finding for finding in report.findings if finding.is_fault]

    return faults_of


def test_a_pointer_outlives_its_launch_but_not_its_allocation(context, launch):
    address = context.allocate(256, "p")
    assert not launch("keep", address)
    others = [context.allocate(4) for _ in range(200)]
    assert not launch("count", 0)
    assert context.copy_to_host(address, 256).view("i").tolist() == list(range(64))
    context.free(address)
    assert context.allocate(256) not in (address, *others)
    (fault,) = launch("count", 0)
    assert "writes byte 0 of p, which was freed" in fault.message


def test_one_launch_is_ordered_before_the_next(context, launch):
    launch("keep", address := context.allocate(256))
    for entry in ("count", "rotate", "count", "rotate"):
        assert not launch(entry, address)
    assert [fault.kind for fault in launch("collide", address)] == [Kind.RACE]


def test_stamps_start_again_when_they_run_out(context, launch):
    launch("keep", address := context.allocate(256))
    context.stamps.next_page = stamps.MAX_PAGES - launching.SPARE_PAGES - 1
    assert not launch("count", address) and not launch("rotate", address)
    assert context.stamps.next_page < 9
    assert [fault.kind for fault in launch("collide", address)] == [Kind.RACE]


@pytest.mark.parametrize("itemsize", [1, 4])
def test_what_was_never_written_stays_so_through_a_copy(context, launch, itemsize):
    source = context.allocate(256)
    target = context.adopt(Allocation("target", np.zeros(256, np.uint8), itemsize))
    context.fill(source, 0, 128)
    context.copy(target, source, 256)
    holder = context.memory.holder_of(target)
    assert holder.origins_of(0, 256).tolist() == [0] * 128 + [1] * 128
    context.copy_to_device(target + 128, np.ones(128, np.uint8))
    assert not holder.origins_of(0, 256).any() and not launch("rotate", target)


def test_the_host_may_only_use_memory_that_it_has(context):
    address, data = context.allocate(8, "p"), np.arange(4, dtype=np.uint8)
    context.copy_to_device(address + 4, data)
    assert context.copy_to_host(address + 5, 3).tolist() == [1, 2, 3]
    for offset in (5, -1):
        with pytest.raises(BadAddress, match="are not all in p, which has 8"):
            context.copy_to_device(address + offset, data)
    with pytest.raises(BadAddress, match="0x0 is in no allocation"):
        context.copy(address, 0, 1)
    with pytest.raises(BadAddress, match="not the start of an allocation"):
        context.free(address + 4)
    context.free(address)
    with pytest.raises(BadAddress, match="p was freed"):
        context.fill(address, 0, 1)


def test_a_modules_variables_go_with_it(context):
    module = context.load(".global .u32 v = 7;")
    address = module.address_of("v")
    assert context.copy_to_host(address, 4).view("I") == 7
    del module
    gc.collect()
    assert context.memory.holder_of(address) is None


@pytest.mark.parametrize(
    ("grid", "block", "shared", "words"),
    [
        ([1], [2048], 0, "block of 2048"),
        ([1, 65536], [1], 0, "grid"),
        ([0], [1], 0, "empty"),
        ([1], [1], 164 * 1024, "shared memory"),
    ],
)
def test_a_launch_that_no_card_would_take_is_refused(context, grid, block, shared, words):
    kernel = context.load(".entry k() { ret; }").kernel("k")
    with pytest.raises(BadLaunch, match=words):
        context.launch(launching.LaunchOrder(kernel, grid, block, [], shared), Report())


def test_a_module_that_no_card_would_load_is_refused(context):
    with pytest.raises(BadSource, match="sm_90"):
        context.load(".target sm_90\n.entry k() { ret; }")
    with pytest.raises(BadSource, match="32,765 bytes"):
        context.load(".entry k(.param .b8 a[32765]) { ret; }").kernel("k")


def test_an_array_of_any_type_is_copied_as_its_bytes(context):
    context.copy_to_device(address := context.allocate(8), np.array([1.5, 300], np.float32))
    assert context.copy_to_host(address, 8).view(np.float32).tolist() == [1.5, 300]


def test_the_example_in_the_docs_runs():
    page = (ROOT / "docs/architecture.md").read_text()
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names := {})
    assert names["report"].steps > 0


def test_a_block_takes_a_page_of_stamps_for_many_barriers(context):
    kernel = context.load(f".entry k() {{ {'bar.sync 0; ' * 100} }}").kernel("k")
    context.launch(launching.LaunchOrder(kernel, [1], [32], []), Report())
    # Each barrier takes two stamps, and a page has 64.
    assert context.stamps.next_page == 1 + 4
