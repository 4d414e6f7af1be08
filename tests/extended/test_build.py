"""`gputool build`, with the real NVRTC."""

import ctypes
import itertools
import re
from pathlib import Path

import pytest
from conftest import ROOT, compiled, run, run_json

import gputool
from gputool.devices.compilers import nvidia, nvidia_headers
from gputool.devices.resources import Resources, launched
from gputool.emulator.architectures import ARCHITECTURES
from gputool.kernels import find_kernel
from gputool.spec.model import Configuration
from gputool.spec.plan import Launch
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

WITH_HOST_CODE = """
#include <stdio.h>
#include <cstdint>
#include <float.h>
#include <assert.h>
#include <vector>
#include <mma.h>
template <int N> __device__ float scaled(float x) { return N * x; }
__global__ void twice(int n, const float *x, float *y)
{
    __shared__ float tile[BLOCK];
    int32_t i = blockIdx.x * BLOCK + threadIdx.x;
    tile[threadIdx.x] = i < n ? x[i] : FLT_MAX;
    __syncthreads();
    BODY
}
int main()
{
    std::vector<float> host(10);
    twice<<<1, BLOCK>>>(10, host.data(), host.data());
    printf("%f", host[0]);
}
"""
BODY = "if (i < n) y[i] = scaled<2>(tile[threadIdx.x ^ 1]);"


@pytest.fixture
def written(kernel):
    return lambda body=BODY, **keys: kernel(body, source=WITH_HOST_CODE, language="cuda", **keys)


@pytest.mark.parametrize("nvcc", ["0", "1"])
def test_a_whole_program_builds_with_or_without_nvcc(written, nvcc, monkeypatch):
    monkeypatch.setenv("GPUTOOL_NVCC", nvcc)
    folder = written(flags=["-O3", "-arch", "sm_70", "--use_fast_math"])
    result = run_json("build", folder, "--arch", "sm_80,9.0", "--set", "BLOCK=128")
    assert result["passed"] and [one["arch"] for one in result["results"]] == ["sm_80", "sm_90"]
    for one in result["results"]:
        assert (one["shared_bytes"], one["spill_bytes"], one["occupancy"]) == (512, 0, 1)
        assert 4 < one["registers"] < 32 and one["parameters"] == {"BLOCK": 128}
        assert nvcc == "1" or one["notes"] == ["its host code was left out"]


def test_a_kernel_that_does_not_build_is_exit_1_with_its_line(written):
    shown = run("build", written("y[i] = misspelt;"), expect=1).stdout
    assert "kernel.cl(16)" in shown and '"misspelt" is undefined' in shown


def test_spills_are_counted(written):
    body = """float v[64];
    _Pragma("unroll") for (int j = 0; j < 64; ++j) v[j] = x[j * n + i];
    __syncthreads();
    _Pragma("unroll") for (int j = 0; j < 64; ++j) y[j * n + i] = v[63 - j] * v[j];"""
    (one,) = gputool.build(written(body, flags=["-maxrregcount=24"])).results
    assert one.registers == 24 and one.spill_bytes > 100


@pytest.mark.parametrize(("flags", "is_flushed"), [([], False), (["-ftz=true"], True)])
def test_only_the_users_flags_flush_subnormal_numbers(written, flags, is_flushed):
    def binary(own):
        problem = Problem.create(find_kernel(written("y[i] = x[i] * x[n];", flags=own)))
        plan = make_plan(problem, Configuration("default", {"BLOCK": 64}), {})
        # For a card that is newer than NVRTC, this is PTX.
        return nvidia.build_cubin(plan.program, "sm_999").code

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nvidia, "find_nvcc", lambda _: None)
        assert (b"mul.ftz.f32" in binary(flags)) == is_flushed


@pytest.mark.parametrize("nvcc", ["0", "1"])
def test_a_grid_sync_is_seen_in_nvidias_code(written, nvcc, monkeypatch):
    monkeypatch.setenv("GPUTOOL_NVCC", nvcc)
    for folder, syncing in ((ROOT / "examples/cuda_centre", 1), (written(), 0)):
        problem = Problem.create(find_kernel(folder))
        configuration = Configuration("default", problem.spec.variants["default"].first_values)
        program = make_plan(problem, configuration, {}).program
        assert len(nvidia.build_cubin(program, "sm_90").syncing) == syncing


def test_a_block_past_the_architectures_limit_is_invalid():
    result = gputool.build("gemm", "sm_75", variant="tiled", parameters={"TILE": 64})
    assert not result and result.results[0].status == "invalid"


def test_triton_builds():
    (one,) = gputool.build(ROOT / "examples/triton_rms_norm", "sm_90").results
    assert one.status == "ok" and one.registers > 8 and one.occupancy


OCCUPANCY = """
#include <cuda_occupancy.h>
int blocks(int capability, int warps, int kib, int reserved, int threads, int registers, int shared)
{
    cudaOccDeviceProp card = {0};
    card.computeMajor = capability / 10, card.computeMinor = capability % 10;
    card.maxThreadsPerBlock = 1024, card.maxThreadsPerMultiprocessor = 32 * warps;
    card.regsPerBlock = card.regsPerMultiprocessor = 65536, card.warpSize = 32, card.numSms = 1;
    card.sharedMemPerBlock = 48 * 1024, card.sharedMemPerMultiprocessor = 1024 * kib;
    card.sharedMemPerBlockOptin = 1024 * kib - reserved, card.reservedSharedMemPerBlock = reserved;
    cudaOccFuncAttributes kernel = {0};
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.numBlockBarriers = 1;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = card.sharedMemPerBlockOptin;
    cudaOccDeviceState state = {CACHE_PREFER_NONE, SHAREDMEM_CARVEOUT_DEFAULT};
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &card, &kernel, &state, threads, shared))
        return -1;
    return result.activeBlocksPerMultiprocessor;
}
"""


@pytest.mark.parametrize("capability", [75, 80, 86, 89, 90, 100, 120])
def test_occupancy_is_that_of_nvidias_calculator(capability):
    folder, sm = nvidia_headers.toolkit_folders()[0], ARCHITECTURES[capability]
    blocks = ctypes.CDLL(compiled("occupancy.so", OCCUPANCY, f"-I{folder}")).blocks
    cases = itertools.product(
        (32, 96, 256, 1024), (16, 33, 64, 128, 137, 255), (0, 5000, 33000, 60000)
    )
    for threads, registers, shared in cases:
        own = launched(
            Resources(registers, 0, 0), Launch("", (), (threads,), (1,), shared), capability
        )
        theirs = blocks(
            capability,
            sm.warps,
            sm.shared_kib,
            sm.reserved_shared_bytes,
            threads,
            registers,
            shared,
        )
        assert own.blocks_per_sm == theirs, (threads, registers, shared)


def test_every_macro_of_the_standard_headers_is_a_constant(kernel):
    header = Path(nvidia_headers.__file__).with_name("standard_headers.h").read_text()
    names = re.findall(r"(?m)^#define (\w+) ", header)
    body = "".join(
        f"{{ constexpr auto value = {name}; y[{i}] = value; }}\n" for i, name in enumerate(names)
    )
    source = "#include <math.h>\n#include <limits>\n"
    source += "__global__ void twice(int n, float *x, float *y) {BODY}"
    assert "INFINITY" in names
    for text in (source, source.replace("#include <limits>\n", "")):
        (one,) = gputool.build(kernel(body, source=text, language="cuda")).results
        assert one.status == "ok", one.reason


def test_a_device_function_that_is_left_out_is_named(written, monkeypatch):
    monkeypatch.setenv("GPUTOOL_NVCC", "0")
    (one,) = gputool.build(written("y[i] = 1; }\n__global__ void other() { broken;")).results
    assert one.status == "ok" and '"broken" is undefined' in one.notes[-1]
