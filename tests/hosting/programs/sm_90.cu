// What the host asks for on sm_90. The argument names a scenario.
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cudaTypedefs.h>

#include <string>

namespace tma = cuda::device::experimental;

__global__ void fill(float *x) { x[threadIdx.x] = threadIdx.x; }

__global__ void follow(const float *x, float *y, bool waits)
{
    if (waits) cudaGridDependencySynchronize();
    y[threadIdx.x] = x[threadIdx.x];
}

__global__ void between(bool waits_first)
{
    if (waits_first) cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
}

__global__ void store_before_the_start(const __grid_constant__ CUtensorMap map)
{
    __shared__ alignas(128) float tile[16];
    for (float &each : tile) each = 1;
    tma::fence_proxy_async_shared_cta();
    tma::cp_async_bulk_tensor_2d_shared_to_global(&map, 0, -1, tile);
    tma::cp_async_bulk_commit_group();
    tma::cp_async_bulk_wait_group_read<0>();
}

__global__ void ranks(float *y)
{
    y[blockIdx.x + gridDim.x * blockIdx.y] = cooperative_groups::this_cluster().block_rank();
}

template <int ROWS> __global__ void second_row(const __grid_constant__ CUtensorMap map, float *y)
{
    struct Tile { float at[ROWS][16]; };
    extern __shared__ Tile tile;
    __shared__ alignas(128) cuda::barrier<cuda::thread_scope_block> full[16];
    if (!threadIdx.x) {
        init(full, 1);
        tma::cp_async_bulk_tensor_2d_global_to_shared(&tile, &map, 0, 1, *full);
        cuda::device::barrier_arrive_tx(*full, 1, sizeof tile);
    }
    __syncthreads();
    full->wait_parity(0);
    y[threadIdx.x] = tile.at[0][threadIdx.x];
}

int main(int, char **words)
{
    std::string scenario = words[1];
    float *x, *y, result[64];
    cudaMalloc(&x, sizeof result);
    cudaMalloc(&y, sizeof result);
    cudaMemset(y, 0, sizeof result);
    fill<<<1, 64>>>(x);
    cudaLaunchAttribute attribute = {};
    cudaLaunchConfig_t how = {1, 64, 0, 0, &attribute, 1};
    if (scenario.find("dependent") == 0) {
        attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attribute.val.programmaticStreamSerializationAllowed = 1;
        if (scenario.find("dependent chain") == 0)
            cudaLaunchKernelEx(&how, between, scenario == "dependent chain");
        cudaLaunchKernelEx(&how, follow, x, y, scenario == "dependent");
    } else if (scenario.find("cluster") == 0) {
        attribute.id = cudaLaunchAttributeClusterDimension;
        attribute.val.clusterDim = {2, scenario == "cluster" ? 2u : 3u, 1};
        how.gridDim = {4, 2}, how.blockDim = 1;
        cudaLaunchKernelEx(&how, ranks, y);
    } else {
        void *function;
        cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
        auto encode = scenario == "map" ? (PFN_cuTensorMapEncodeTiled)function : cuTensorMapEncodeTiled;
        cuuint64_t extents[] = {16, 4}, strides[] = {scenario == "odd stride" ? 68u : 64u};
        cuuint32_t box[] = {16, 1}, steps[] = {1, 1};
        CUtensorMap map;
        if (encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, x, extents, strides, box, steps,
                   CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                   CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
            return 2;
        if (scenario == "negative store") store_before_the_start<<<1, 1>>>(map);
        else second_row<1><<<1, 16, 64>>>(map, y);
    }
    cudaMemcpy(result, y, sizeof result, cudaMemcpyDeviceToHost);
    for (int i = 0; i < 8; ++i) printf("%g ", result[i]);
    cudaFree(x);
    cudaFree(y);
}
