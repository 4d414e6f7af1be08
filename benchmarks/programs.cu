// The programs that programs.py times. Each prints the seconds that its loop took.
#include <chrono>
#include <string>

__global__ void set(int *y, int value) { y[threadIdx.x] = value; }

template <class T> __global__ void fill(T *x, int n)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = i % 100;
}

// Two threads read each element, which takes the most shadow memory.
template <class T> __global__ void add_mirror(const T *x, T *y, int n)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] + x[n - 1 - i];
}

template <class T> void there_and_back(int bytes)
{
    const int n = bytes / 2 / sizeof(T), blocks = (n + 255) / 256;
    T *x, *y;
    cudaMalloc(&x, bytes / 2);
    cudaMalloc(&y, bytes / 2);
    fill<<<blocks, 256>>>(x, n);
    add_mirror<<<blocks, 256>>>(x, y, n);
    add_mirror<<<blocks, 256>>>(y, x, n);
}

int main(int, char **words)
{
    const std::string what = words[1];
    const int count = atoi(words[2]);
    int *y;
    cudaMalloc(&y, 128);
    set<<<1, 32>>>(y, -1);
    const auto start = std::chrono::steady_clock::now();
    // Each launch changes memory, so none is skipped.
    for (int i = 0; i < count && what == "launches"; ++i) set<<<1, 32>>>(y, i);
    for (int i = 0; i < count && what == "allocations"; ++i) {
        cudaMalloc(&y, 1024);
        if (i % 2) cudaFree(y);
    }
    if (what == "float") there_and_back<float>(count);
    if (what == "short") there_and_back<short>(count);
    if (what == "char") there_and_back<char>(count);
    cudaDeviceSynchronize();
    printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
