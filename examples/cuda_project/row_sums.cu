// One warp adds up each row. The two halves of the matrix go through two streams.
__device__ float warp_sum(float value);

__global__ void sum_rows(int columns, const float *matrix, float *sums)
{
    float sum = 0;
    for (int i = threadIdx.x; i < columns; i += 32) sum += matrix[blockIdx.x * columns + i];
    sum = warp_sum(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// `matrix` and `sums` are in pinned memory.
cudaError_t row_sums(int rows, int columns, const float *matrix, float *sums)
{
    cudaStream_t streams[2];
    for (int half = 0; half < 2; ++half) {
        const int first = half * (rows / 2), count = half ? rows - first : rows / 2;
        cudaStreamCreate(&streams[half]);
        if (count == 0) continue;
        float *part, *part_sums;
        const size_t bytes = sizeof(float) * count * columns;
        cudaMallocAsync(&part, bytes, streams[half]);
        cudaMallocAsync(&part_sums, sizeof(float) * count, streams[half]);
        cudaMemcpyAsync(part, matrix + first * columns, bytes, cudaMemcpyHostToDevice, streams[half]);
        sum_rows<<<count, 32, 0, streams[half]>>>(columns, part, part_sums);
        cudaMemcpyAsync(sums + first, part_sums, sizeof(float) * count, cudaMemcpyDeviceToHost, streams[half]);
        cudaFreeAsync(part, streams[half]);
        cudaFreeAsync(part_sums, streams[half]);
    }
    for (cudaStream_t stream : streams) {
        cudaStreamSynchronize(stream);
        cudaStreamDestroy(stream);
    }
    return cudaGetLastError();
}
