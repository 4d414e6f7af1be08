// y = 2 x + 1. Each block has TMA fetch a tile of ROWS x 32, and store it again. TMA fills in what
// lies outside the matrix, and does not store it.
#include <cuda.h>
#include <cuda/barrier>

namespace tma = cuda::device::experimental;

__global__ void affine(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to)
{
    __shared__ alignas(128) float tile[ROWS][32];
    __shared__ cuda::barrier<cuda::thread_scope_block> full;
    const bool is_first = threadIdx.x == 0 && threadIdx.y == 0;
    const int col = blockIdx.x * 32, row = blockIdx.y * ROWS;
    if (is_first) {
        init(&full, 1);
        tma::fence_proxy_async_shared_cta();
        tma::cp_async_bulk_tensor_2d_global_to_shared(tile, &from, col, row, full);
        (void)cuda::device::barrier_arrive_tx(full, 1, sizeof tile);
    }
    __syncthreads();
    full.wait_parity(0);
    tile[threadIdx.y][threadIdx.x] = 2 * tile[threadIdx.y][threadIdx.x] + 1;
    tma::fence_proxy_async_shared_cta();
    __syncthreads();
    if (is_first) {
        tma::cp_async_bulk_tensor_2d_shared_to_global(&to, col, row, tile);
        tma::cp_async_bulk_commit_group();
        tma::cp_async_bulk_wait_group_read<0>();
    }
}
