// Adds to `counts` how often each byte occurs. A block counts its share in shared memory first.
// BLOCK   threads in a block
// ITEMS   bytes that one thread counts
__global__ void histogram(long long n, const unsigned char *bytes, int *counts)
{
    __shared__ int own[256];
    for (int bin = threadIdx.x; bin < 256; bin += BLOCK) own[bin] = 0;
    __syncthreads();

    long long at = (long long)blockIdx.x * BLOCK * ITEMS + threadIdx.x;
    for (int item = 0; item < ITEMS && at < n; ++item, at += BLOCK) atomicAdd(&own[bytes[at]], 1);
    __syncthreads();

    for (int bin = threadIdx.x; bin < 256; bin += BLOCK) atomicAdd(&counts[bin], own[bin]);
}
