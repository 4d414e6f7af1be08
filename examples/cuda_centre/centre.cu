// Subtracts the largest element from every element, in one launch that syncs its whole grid.
// The file is also a program, and gputool leaves its host code alone.
#include <cooperative_groups.h>
#include <cstdio>
#include <vector>

constexpr int BLOCKS = 8, THREADS = 64;

__global__ void centre(long long n, const float *x, float *y, float *largest_of_block)
{
    __shared__ float largest_of_thread[THREADS];
    const auto grid = cooperative_groups::this_grid();
    float largest = -INFINITY;
    for (long long i = grid.thread_rank(); i < n; i += grid.size()) largest = fmaxf(largest, x[i]);
    largest_of_thread[threadIdx.x] = largest;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (float other : largest_of_thread) largest = fmaxf(largest, other);
        largest_of_block[blockIdx.x] = largest;
    }
    grid.sync();

    for (int block = 0; block < BLOCKS; ++block) largest = fmaxf(largest, largest_of_block[block]);
    for (long long i = grid.thread_rank(); i < n; i += grid.size()) y[i] = x[i] - largest;
}

int main()
{
    std::vector<float> host = {1, 5, 3};
    long long n = host.size();
    float *x, *y, *largest_of_block;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    cudaMalloc(&largest_of_block, BLOCKS * sizeof(float));
    cudaMemcpy(x, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    void *arguments[] = {&n, &x, &y, &largest_of_block};
    cudaLaunchCooperativeKernel((void *)centre, BLOCKS, THREADS, arguments);
    if (cudaMemcpy(host.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
    for (float value : host) std::printf("%g\n", value);
}
