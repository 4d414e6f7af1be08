"""All that differs between two emulated cards comes from their entries in the table."""

import pytest
from emulating import run_cuda

from gputool.devices.emulated.builds import new_context
from gputool.devices.status import KernelFault, Status
from gputool.emulator.architectures import ARCHITECTURES
from gputool.emulator.errors import Unsupported

REGISTERS = """unsigned units, warps;
asm("mov.u32 %0, %%nsmid; mov.u32 %1, %%nwarpid;" : "=r"(units), "=r"(warps));
y[t] = t == 0 ? __CUDA_ARCH__ : t == 1 ? units : warps;"""
DYNAMIC = "extern __shared__ float s[]; s[t] = t; y[t] = s[t];"
# Each block waits until all have started.
ALL_RESIDENT = "atomicAdd(&started, 1); while (*(volatile int *)&started < gridDim.x); y[i] = 1;"


@pytest.mark.parametrize(("sm", "warps"), [(80, 64), (86, 48)])
def test_the_code_sees_its_architecture_and_eight_units(sm, warps):
    assert run_cuda(REGISTERS, block=3, sm=sm)[0].tolist() == [10 * sm, 8, warps]


@pytest.mark.parametrize(("sm", "kib"), [(80, 163), (86, 99)])
def test_a_block_has_its_cards_shared_memory(sm, kib):
    assert run_cuda(DYNAMIC, shared=1024 * kib, sm=sm)[0][5] == 5
    with pytest.raises(KernelFault, match=f"past the limit of {kib} KiB"):
        run_cuda(DYNAMIC, shared=1024 * kib + 1, sm=sm)


@pytest.mark.parametrize(("sm", "blocks"), [(80, 2 * 108), (86, 84)])
def test_as_many_blocks_are_resident_as_on_the_real_card(sm, blocks):
    how = {"before": "__device__ int started;", "block": 1, "shared": 60 * 1024, "sm": sm}
    assert run_cuda(ALL_RESIDENT, grid=blocks, **how)[0].all()
    with pytest.raises(KernelFault) as caught:
        run_cuda(ALL_RESIDENT, grid=blocks + 1, **how)
    assert caught.value.status is Status.DEADLOCKED


def test_an_architecture_that_is_only_built_for_is_refused():
    with pytest.raises(Unsupported, match="sm_120"):
        new_context(ARCHITECTURES[120])
