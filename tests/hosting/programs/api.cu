// Each scenario checks its own results.
#include <cublasLt.h>
#include <curand_kernel.h>

#include <numeric>
#include <thread>

#include "scenarios.h"

using Floats = std::vector<float>;
using Ints = std::vector<int>;

__global__ void add(int *x, int amount) { x[threadIdx.x] += amount; }
void launch_something() { add<<<1, 1>>>(on_device(Ints{0}), 1); }
Ints counting(int count)
{
    Ints values(count);
    std::iota(values.begin(), values.end(), 0);
    return values;
}

__global__ __launch_bounds__(128) void with_a_tile(int *x)
{
    __shared__ int tile[8192];
    *x = tile[threadIdx.x] = 1;
}
SCENARIO(properties)
{
    cudaDeviceProp device;
    cudaFuncAttributes kernel;
    int value, grid, block;
    OK(cudaGetDeviceProperties(&device, 0));
    EXPECT(device.major == 8 && device.sharedMemPerBlock == 49152 && device.maxGridSize[1] == 65535);
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    EXPECT(value == 166912);
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMaxBlockDimZ, 0));
    EXPECT(value == 64);
    OK(cudaFuncGetAttributes(&kernel, with_a_tile));
    EXPECT(kernel.sharedSizeBytes == 32768 && kernel.maxThreadsPerBlock == 128);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, with_a_tile, 128, 0));
    EXPECT(value == 164 / 33);
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, add));
    EXPECT(block == 1024 && grid == 2 * device.multiProcessorCount);
    void *huge;
    EXPECT(cudaMalloc(&huge, size_t(1) << 50) == cudaErrorMemoryAllocation);
    EXPECT(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
    EXPECT(!strcmp(cudaGetErrorString(cudaGetLastError()), "out of memory") && !cudaGetLastError());
    launch_something();
}

SCENARIO(boxes)
{
    Ints host = counting(5 * 4 * 3), part(2 * 2 * 2);
    cudaPitchedPtr box;
    OK(cudaMalloc3D(&box, make_cudaExtent(20, 4, 3)));
    cudaMemcpy3DParms in = {}, out = {};
    in.srcPtr = make_cudaPitchedPtr(host.data(), 20, 20, 4), in.dstPtr = box;
    in.extent = make_cudaExtent(20, 4, 3), in.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&in));
    add<<<1, 5>>>((int *)((char *)box.ptr + 6 * box.pitch), 100);
    OK(cudaMemset2D((char *)box.ptr + 9 * box.pitch + 8, box.pitch, 0, 4, 2));
    out.srcPtr = box, out.srcPos = make_cudaPos(4, 1, 1), out.dstPtr = make_cudaPitchedPtr(part.data(), 8, 8, 2);
    out.extent = make_cudaExtent(8, 2, 2), out.kind = cudaMemcpyDefault;
    OK(cudaMemcpy3D(&out));
    EXPECT(part == (Ints{26, 27, 131, 132, 46, 0, 51, 0}));
}

__constant__ int factors[2] = {2, 3};
static __device__ int total = 1;
__device__ int negated(int x) { return -x; }
__device__ int (*chosen)(int) = negated;
__global__ void accumulate(int (*function)(int)) { total += function(factors[0] * factors[1]); }
SCENARIO(symbols)
{
    int five = 5, result, (*function)(int);
    OK(cudaMemcpyToSymbol(factors, &five, 4, 4));
    OK(cudaMemcpyFromSymbol(&function, chosen, sizeof function));
    for (int i = 0; i < 3; ++i) accumulate<<<1, 1>>>(function);
    OK(cudaMemcpyFromSymbol(&result, total, 4));
    EXPECT(result == -29);
    EXPECT(cudaMemcpyToSymbol(five, &five, 4) == cudaErrorInvalidSymbol && cudaGetLastError());
}

SCENARIO(registered_memory)
{
    int on_stack[8] = {1}, *mapped;
    Ints on_heap = counting(5000);
    OK(cudaHostRegister(on_stack, sizeof on_stack, cudaHostRegisterMapped));
    OK(cudaHostRegister(on_heap.data(), 4 * on_heap.size(), cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&mapped, on_stack, 0));
    add<<<1, 8>>>(mapped, 2);
    add<<<1, 8>>>(on_heap.data() + 2500, 2);
    OK(cudaHostUnregister(on_stack));
    OK(cudaHostUnregister(on_heap.data()));
    EXPECT(on_stack[0] == 3 && on_stack[7] == 2 && on_heap[2507] == 2509 && on_heap[4999] == 4999);
}

SCENARIO(threads_and_callbacks)
{
    std::vector<std::thread> threads;
    for (int t = 1; t <= 4; ++t) {
        threads.emplace_back([t] {
            int *x;
            OK(cudaMallocManaged(&x, 8));
            x[0] = 0;
            for (int i = 0; i < 20; ++i) add<<<1, 1, 0, cudaStreamPerThread>>>(x, t);
            OK(cudaLaunchHostFunc(cudaStreamPerThread, [](void *x) { ((int *)x)[1] = 2 * *(int *)x; }, x));
            OK(cudaStreamSynchronize(cudaStreamPerThread));
            EXPECT(x[1] == 40 * t);
        });
    }
    for (std::thread &thread : threads) thread.join();
}

SCENARIO(graph_of_nodes)
{
    int *x = on_device(Ints(4)), amount = 1, result[4];
    void *arguments[] = {&x, &amount};
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t clear, launch, copy;
    cudaMemsetParams sevens = {x, 0, 7, 4, 4, 1};
    cudaKernelNodeParams adding = {(void *)add, 1, 4, 0, arguments};
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphAddKernelNode(&launch, graph, nullptr, 0, &adding));
    OK(cudaGraphAddMemsetNode(&clear, graph, nullptr, 0, &sevens));
    OK(cudaGraphAddDependencies(graph, &clear, &launch, 1));
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, &launch, 1, result, x, 16, cudaMemcpyDeviceToHost));
    OK(cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (; amount < 3; ++amount) {
        OK(cudaGraphExecKernelNodeSetParams(executable, launch, &adding));
        OK(cudaGraphLaunch(executable, 0));
        OK(cudaStreamSynchronize(0));
        EXPECT(result[3] == 7 + amount);
    }
}

SCENARIO(broken_capture)
{
    cudaStream_t stream;
    cudaGraph_t graph;
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported && cudaGetLastError());
    EXPECT(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated && cudaGetLastError());
    launch_something();
}

__global__ void sample(cudaTextureObject_t texture, const float2 *places, float *values)
{
    values[threadIdx.x] = tex2D<float>(texture, places[threadIdx.x].x, places[threadIdx.x].y);
}
__global__ void paint(cudaSurfaceObject_t surface) { surf2Dwrite<unsigned char>(51, surface, 0, 0); }
SCENARIO(textures)
{
    const unsigned char texels[] = {0, 102, 204, 255};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned char>();
    cudaResourceDesc resource = {};
    cudaSurfaceObject_t surface;
    OK(cudaMallocArray(&resource.res.array.array, &format, 2, 2, cudaArraySurfaceLoadStore));
    OK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels, 2, 2, 2, cudaMemcpyHostToDevice));
    OK(cudaCreateSurfaceObject(&surface, &resource));
    paint<<<1, 1>>>(surface);
    // The texels are now 0.2 and 0.4, above 0.8 and 1.
    auto gives = [&](cudaTextureAddressMode mode, cudaTextureFilterMode filter, float x, float y, float wanted) {
        cudaTextureDesc how = {{mode, mode}, filter, cudaReadModeNormalizedFloat};
        cudaTextureObject_t texture;
        how.normalizedCoords = 1;
        OK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
        float *value = on_device(Floats(1));
        sample<<<1, 1>>>(texture, on_device(std::vector<float2>{{x, y}}), value);
        return fabs(on_host(value, 1)[0] - wanted) < 1e-6;
    };
    EXPECT(gives(cudaAddressModeClamp, cudaFilterModePoint, 1.7, 0.1, 0.4));
    EXPECT(gives(cudaAddressModeWrap, cudaFilterModePoint, 1.1, -0.1, 0.8));
    EXPECT(gives(cudaAddressModeMirror, cudaFilterModePoint, 1.1, -0.1, 0.4));
    EXPECT(gives(cudaAddressModeBorder, cudaFilterModePoint, 1.1, 0.1, 0));
    EXPECT(gives(cudaAddressModeClamp, cudaFilterModeLinear, 0.5, 0.5, 0.6));
    EXPECT(gives(cudaAddressModeWrap, cudaFilterModeLinear, 0.125, 0.25, 0.25));
}

SCENARIO(blas)
{
    cublasHandle_t handle;
    OK(cublasCreate(&handle));
    // In columns of 3, A is [1 3 5; 2 4 6].
    float *a = on_device(Floats{1, 2, -1, 3, 4, -1, 5, 6}), *x = on_device(Floats{1, 0, -7}), *c;
    const float one = 1, two = 2, zero = 0;
    OK(cudaMalloc(&c, 16));
    OK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 2, 3, &two, a, 3, a, 3, &zero, c, 2));
    EXPECT(on_host(c, 4) == (Floats{70, 88, 88, 112}));
    OK(cublasSgemv(handle, CUBLAS_OP_N, 2, 3, &one, a, 3, x, 1, &one, c, 2));
    EXPECT(on_host(c, 4) == (Floats{36, 88, 48, 112}));
    OK(cublasSaxpy(handle, 2, &two, x, -2, c, 1));
    EXPECT(on_host(c, 2) == (Floats{22, 90}));
    float dot;
    int place;
    OK(cublasSdot(handle, 3, x, 1, a, 3, &dot));
    OK(cublasIsamax(handle, 3, x, 1, &place));
    EXPECT(dot == -34 && place == 3);
    auto *small = on_device(std::vector<nv_bfloat16>{1.5f, 2.0f, 3.0f, 257.0f});
    OK(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 2, &one, small, CUDA_R_16BF, 2, 2, small, CUDA_R_16BF,
                                  2, 0, &zero, c, CUDA_R_32F, 1, 1, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    EXPECT(on_host(c, 2) == (Floats{6.25, 516.5}));
    EXPECT(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 1, 1, &one, a, 3, a, 3, &zero, c, 4) == CUBLAS_STATUS_INVALID_VALUE);
    cublasGetStatusName(CUBLAS_STATUS_INVALID_VALUE);
    launch_something();
}

__global__ void draw(float *numbers)
{
    curandState state;
    curand_init(1, threadIdx.x, 0, &state);
    for (int i = 0; i < 16; ++i) numbers[16 * threadIdx.x + i] = curand_normal(&state);
}
SCENARIO(random_numbers)
{
    const int count = 4096;
    float *numbers = on_device(Floats(count));
    auto has_moments = [&](double mean, double variance) {
        Floats x = on_host(numbers, count);
        double first = std::accumulate(x.begin(), x.end(), 0.0) / count;
        double second = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / count - first * first;
        return fabs(first - mean) < 4 * sqrt(variance / count) && fabs(second / variance - 1) < 0.1;
    };
    draw<<<1, count / 16>>>(numbers);
    EXPECT(has_moments(0, 1));
    curandGenerator_t generator;
    OK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    OK(curandGenerateUniform(generator, numbers, count));
    EXPECT(has_moments(0.5, 1.0 / 12));
    OK(curandGenerateNormal(generator, numbers, count, 3, 2));
    EXPECT(has_moments(3, 4));
}

struct Conversions {
    long long results[12];
    bool operator==(const Conversions &other) const { return !memcmp(this, &other, sizeof other); }
};
__host__ __device__ Conversions conversions_of(float x)
{
    const half h = x;
    const nv_bfloat16 b = x;
    const auto bits = [](half a) { return __hisnan(a) ? 0 : __half_as_short(a); };
    return {bits(__float2half_rz(x)), bits(__float2half_ru(x)), bits(__float2half_rd(x)), bits(__hmax(h, half(1))),
            __half2int_rn(h), __half2short_ru(h), __half2uint_rd(h), __half2ll_rz(h), __half2char_rz(h),
            __bfloat162int_rz(b), __bfloat162ull_ru(b), __bfloat16_as_short(__int2bfloat16_rd(-__half2short_rn(h)))};
}
__global__ void convert(float x, Conversions *y) { *y = conversions_of(x); }
SCENARIO(small_floats_on_the_host)
{
    const half a = __float2half_rn(1.5f), b = 2;
    EXPECT(float(a * b + a) == 4.5f && a < b && (int)a == 1 && float(__hadd(a, b)) == 3.5f);
    EXPECT(__bfloat162float(__float2bfloat16(259)) == 260 && float(nv_bfloat16(-1e-40f)) == -0x1p-133f);
    EXPECT(rsqrtf(4) == 0.5f && min(1, 2) == 1);
    for (float x : {0.f, 1e-9f, -1e-9f, 2.5f, -2.5f, 0.1f, -0.1f, 2049.f, 7e4f, -7e4f, 3e9f, INFINITY, NAN}) {
        Conversions *on_the_device = on_device(std::vector<Conversions>(1));
        convert<<<1, 1>>>(x, on_the_device);
        EXPECT(on_host(on_the_device, 1)[0] == conversions_of(x));
    }
}
