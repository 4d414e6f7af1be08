#include "scenarios.h"

__constant__ float weights[2];
struct Shift { const float *from; float *to; float amount; int count; };

__global__ void axpy(int n, float a, const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i] * weights[i % 2];
}
template <class T, int TILE> __global__ void transpose(const T *in, T *out, int rows, int cols)
{
    int column = blockIdx.x * TILE + threadIdx.x, row = blockIdx.y * TILE + threadIdx.y;
    out[column * rows + row] = in[row * cols + column];
}
extern "C" __global__ void gather(const int *indices, const double *table, double *out, const int *mask, int n)
{
    if (threadIdx.x < n && !mask) out[threadIdx.x] = table[indices[threadIdx.x]];
}
__global__ void shift(Shift how) { if (threadIdx.x < how.count) how.to[threadIdx.x] = how.from[threadIdx.x] + how.amount; }
__global__ void negate(const int *x, int *y, int n) { if (threadIdx.x < n) y[threadIdx.x] = -x[threadIdx.x]; }
__global__ void follow(float **table) { *table[0] = 1; }

SCENARIO(all)
{
    std::vector<float> values(384);
    for (size_t i = 0; i < values.size(); ++i) values[i] = i % 17 - 3.5f;
    float *x = on_device(values), *out;
    cudaMalloc(&out, 384 * 4);
    cudaMemcpyToSymbol(weights, values.data(), 8);
    transpose<float, 8><<<dim3(3, 2), dim3(8, 8)>>>(x, out, 16, 24);
    shift<<<1, 32>>>({x, out, 0.1f, 20});
    values.resize(300);
    axpy<<<3, 128>>>(300, 2, on_device(values), on_device(values));
    gather<<<1, 32>>>(on_device(std::vector<int>{2, 0, 1}), on_device(std::vector<double>{4, 5, 6}), (double *)out, nullptr, 3);
    negate<<<1, 32>>>(on_device(std::vector<int>(100, 3)), (int *)out, 30);
    follow<<<1, 1>>>(on_device(std::vector<float *>{x}));
}
