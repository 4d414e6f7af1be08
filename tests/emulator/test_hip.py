"""HIP source on the emulator."""

import numpy as np
import pytest
from conftest import run
from emulating import run_cuda

from gputool.devices.status import KernelFault, Status
from gputool.diagnostics import gpu_rules
from gputool.fleet.selection import Selector
from gputool.messages.errors import DeviceError

RUNTIME = "#include <hip/hip_runtime.h>"
SOURCE = f"""{RUNTIME}
__global__ void twice(int n, const float *x, float *y)
{{
    int i = hipBlockIdx_x * BLOCK + hipThreadIdx_x;
    BODY
}}
void launch(hipStream_t stream) {{ hipLaunchKernelGGL(twice, 1, 64, 0, stream, 0, 0, 0); }}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "status"), [(2, 0), (3, 1)])
def test_it_runs_by_default_and_says_how_wide_a_warp_was(kernel, factor, status):
    folder = kernel(f"if (i < n) y[i] = {factor} * x[i];", source=SOURCE, language="hip")
    said = run("verify", folder, "--size", "n=100", "--case", "normal", expect=status).stdout
    assert "emu:0" in said and "warps 32 lanes wide" in said


@pytest.mark.slow
def test_only_an_amd_card_keeps_it_from_the_emulator(monkeypatch):
    monkeypatch.setattr(Selector, "_suspects_gpu", lambda _: True)
    monkeypatch.setattr(gpu_rules, "has_nvidia_card", lambda _: True)
    assert Selector(None).choose(["hip"])[0].id == "emu:0"
    monkeypatch.setattr(gpu_rules, "has_amd_card", lambda _: True)
    with pytest.raises(DeviceError, match="has a GPU, but it is not usable"):
        Selector(None).choose(["hip"])


@pytest.mark.parametrize("is_optimised", [False, True])
def test_what_hip_has_beyond_cuda(is_optimised):
    body = """__shared__ float extremes[3]; __shared__ unsigned long total;
    if (!t) extremes[0] = -99, extremes[1] = extremes[2] = total = 0;
    __syncthreads();
    atomicMax(extremes, -1.0f - t); atomicMin(extremes + 1, 9.0f - t);
    atomicSub(extremes + 2, 1.0f); atomicAdd(&total, (unsigned long)t);
    float sum = 0; sum += __float2half(t);
    for (int step = warpSize / 2; step; step /= 2) sum += __shfl_xor(sum, step);
    float4 v = 2 * make_float4(t, 1, 2, 3) - make_float4(1, 1, 1, 1); v /= 2;
    double *row = y + 8 * t;
    row[0] = sum, row[1] = __shfl_up(t, 1) + __shfl(t, 3, 8), row[2] = v.x + v.w;
    row[3] = t % 2 ? __ballot(t % 4 == 1) : __all(t % 2 == 0) + 2 * __any(t % 2);
    __syncthreads();
    row[4] = extremes[0], row[5] = extremes[1], row[6] = extremes[2];
    row[7] = total + (float)__hip_bfloat16(1.0f);"""
    before = f"{RUNTIME}\n#include <hip/hip_fp16.h>"
    y, _ = run_cuda(body, before, y=np.zeros((64, 8)), language="hip", is_optimised=is_optimised)
    t = np.arange(64)
    assert np.array_equal(y[:, 0], t.reshape(2, 32).sum(1).repeat(32))
    assert np.array_equal(y[:, 1], t - (t % 32 > 0) + t // 8 * 8 + 3)
    assert np.array_equal(y[:, 2], t + 2)
    assert np.array_equal(y[:, 3], np.where(t % 2, 0x22222222, 1))
    assert (y[:, 4:] == [-1, -54, -64, 2017]).all()


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("y[t] = __builtin_amdgcn_readfirstlane(t);", "AMD's `__builtin_amdgcn_readfirstlane`"),
        ('asm("v_mov_b32 %0, 1" : "=v"(y[t]));', "AMD's assembly"),
        ('asm volatile("s_waitcnt lgkmcnt(0)");', "`s_waitcnt`"),
        ("y[t] = __shfl_down(t, 1, 64);", "warps of 64 lanes"),
        ("#ifndef __gfx90a__\n#error no\n#endif", "AMD's __gfx90a__"),
        ("#include <ck/ck.hpp>\ny[t] = ck::one();", "AMD's <ck/ck.hpp>"),
    ],
)
def test_what_is_amds_own_is_refused_by_name(body, name):
    with pytest.raises(KernelFault, match=f"the emulator does not have {name}") as caught:
        run_cuda(body, RUNTIME, language="hip")
    assert caught.value.status is Status.NOT_EMULATED


def test_a_typo_is_the_users_mistake():
    with pytest.raises(KernelFault, match="__shfl_dwon") as caught:
        run_cuda("y[t] = __shfl_dwon(t, 1);", RUNTIME, language="hip")
    assert caught.value.status is Status.BUILD_FAILED
