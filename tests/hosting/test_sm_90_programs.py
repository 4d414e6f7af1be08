"""Tensor maps, clusters and dependent launches, as a program asks for them."""

from pathlib import Path

import pytest
import yaml
from running import built, gputool_run

import gputool

pytestmark = pytest.mark.slow


def run(scenario, expect):
    return gputool_run(built("sm_90", "-arch=sm_90"), scenario, expect=expect)


@pytest.mark.parametrize(
    ("scenario", "printed"),
    [
        ("dependent", "0 1 2 3 4 5 6 7 "),
        ("dependent chain", "0 1 2 3 4 5 6 7 "),
        ("cluster", "0 1 0 1 2 3 2 3 "),
        ("map", "16 17 18 19 20 21 22 23 "),
    ],
)
def test_a_right_program_runs_as_the_architecture_that_its_flags_name(scenario, printed):
    result = run(scenario, expect=0)
    assert (result["stdout"], result["findings"]) == (printed, [])
    assert result["programs"][0]["architecture"] == "sm_90"


@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("dependent with no wait", "missing_wait", "cudaGridDependencySynchronize"),
        ("cluster that does not divide", "failed_call", "not a whole number of clusters"),
        ("dependent chain with an early trigger", "missing_wait", "cudaGridDependencySynchronize"),
        ("negative store", "bad_bulk_copy", "negative coordinate on axis 1"),
        ("odd stride", "failed_call", "strides that are multiples of 16 bytes"),
    ],
)
def test_a_mistake_of_the_hosts_is_named(scenario, kind, words):
    findings = run(scenario, expect=1)["findings"]
    assert any(each["kind"] == kind and words in each["message"] for each in findings), findings


IN_PAIRS = """
#include <cooperative_groups.h>
__global__ void __cluster_dims__(2, 1, 1) swap(const float *x, float *y, int n)
{
    __shared__ float tile[32];
    auto cluster = cooperative_groups::this_cluster();
    int i = blockIdx.x * 32 + threadIdx.x;
    tile[threadIdx.x] = i < n ? x[i] : 0;
    cluster.sync();
    if (i < n) y[i] = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x];
    cluster.sync();
}
int main()
{
    float *x, *y;
    cudaMalloc(&x, 250 * 4), cudaMalloc(&y, 250 * 4), cudaMemset(x, 0, 250 * 4);
    swap<<<8, 32>>>(x, y, 250);
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, swap);
    return attributes.requiredClusterWidth != 2;
}
"""


def test_a_captured_kernel_keeps_its_card_and_its_clusters():
    Path("swap.cu").write_text(IN_PAIRS)
    gputool_run("--arch", "sm_90", "--capture", "kernels", "swap.cu", expect=0)
    assert gputool.verify("kernels/swap", case="normal")
    keys = yaml.safe_load((file := Path("kernels/swap/kernel.yaml")).read_text())
    del keys["constraints"]
    file.write_text(yaml.safe_dump(keys))
    (failure,) = gputool.verify("kernels/swap", case="normal").failures
    assert "not a whole number of clusters" in failure.message


FP8_ON_BOTH_SIDES = """
#include <cuda_fp8.h>
__host__ __device__ unsigned converted(int i)
{
    float value = __half2float(__ushort_as_half(i));
    auto kind = __nv_fp8_interpretation_t(i >> 16 & 1);
    unsigned code = __nv_cvt_float_to_fp8(value, __nv_saturation_t(i >> 17), kind);
    float back = __half2float(__nv_cvt_fp8_to_halfraw(code, kind));
    return back != back ? 0 : code << 16 | __half_as_ushort(__float2half(back));
}
__global__ void convert(unsigned *y)
{
    int i = blockIdx.x * 256 + threadIdx.x;
    y[i] = converted(i);
}
int main()
{
    unsigned *y;
    cudaMallocManaged(&y, 4 << 18);
    convert<<<1024, 256>>>(y);
    cudaDeviceSynchronize();
    for (int i = 0; i < 1 << 18; ++i)
        if (y[i] != converted(i)) return printf("%x: %x, %x\\n", i, y[i], converted(i));
    return int(__nv_fp8_e4m3(3.1f)) != 3;
}
"""


def test_the_host_converts_to_fp8_as_a_kernel_does():
    Path("fp8.cu").write_text(FP8_ON_BOTH_SIDES)
    gputool_run("fp8.cu", expect=0)


def test_wgmma_needs_the_specific_target():
    kernel = '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'
    Path("k.cu").write_text(kernel + "int main() { k<<<1, 128>>>(); }")
    refused = gputool_run("nvcc", "-arch=sm_90", "k.cu", expect=1)
    assert "`wgmma.fence` is not supported on sm_90. It needs sm_90a" in refused["stderr"]
    assert "It needs sm_90a" in gputool_run("k.cu", expect=1)["findings"][0]["message"]
    gputool_run("--arch", "sm_90", "k.cu", expect=0)
