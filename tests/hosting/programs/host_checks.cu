// Each scenario is right, unless it is told to be faulty.
#include <cooperative_groups.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "scenarios.h"

constexpr int N = 256, BYTES = N * sizeof(float);

__global__ void twice(const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 2 * x[i];
}
__global__ void fill(float *y, float value) { y[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void count_up(int *counter) { atomicAdd(counter, 1); }

float *ones() { return on_device(std::vector<float>(N, 1)); }
float *blank()
{
    float *result;
    cudaMalloc(&result, BYTES);
    return result;
}
cudaStream_t new_stream(unsigned flags = 0)
{
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, flags);
    return stream;
}
void follow(cudaStream_t later, cudaStream_t earlier)
{
    cudaEvent_t event;
    cudaEventCreate(&event);
    cudaEventRecord(event, earlier);
    cudaStreamWaitEvent(later, event);
}
float *pinned(size_t bytes = BYTES)
{
    float *host;
    cudaMallocHost(&host, bytes);
    return host;
}
volatile float sink;

// ---- Allocations
SCENARIO(kernel_after_free)
{
    float *x = ones(), *y = blank();
    if (faulty) cudaFree(x);
    twice<<<1, N>>>(x, y);
}
SCENARIO(copy_after_free)
{
    float *x = ones(), host[N];
    fill<<<1, N>>>(x, 2);
    if (faulty) cudaFree(x);
    (void)cudaMemcpy(host, x, BYTES, cudaMemcpyDeviceToHost);
}
SCENARIO(host_after_free)
{
    float *host = pinned();
    fill<<<1, N>>>(host, 2);
    faulty ? cudaFreeHost(host) : cudaDeviceSynchronize();
    sink = host[3];
}
SCENARIO(free_twice)
{
    float *x = blank();
    fill<<<1, N>>>(x, 2);
    for (int i = 0; i <= faulty; ++i) cudaFree(x);
}
SCENARIO(free_by_another_call)
{
    float *host = pinned();
    fill<<<1, N>>>(host, 2);
    faulty ? cudaFree(host) : cudaFreeHost(host);
}
SCENARIO(copy_past_the_end)
{
    float *x = blank(), host[2 * N] = {};
    fill<<<1, N>>>(x, 2);
    cudaMemcpy(x + 1, host, BYTES - 4 + faulty, cudaMemcpyHostToDevice);
}
SCENARIO(kernel_past_managed)
{
    float *x;
    cudaMallocManaged(&x, BYTES - 4 * faulty);
    fill<<<1, N>>>(x, 2);
}
SCENARIO(host_past_pinned)
{
    float *host = pinned();
    host[N - 1 + faulty] = 1;
    fill<<<1, N>>>(host, 2);
    cudaFreeHost(host);
}

// ---- Pointers on the wrong side
SCENARIO(host_pointer_in_a_kernel)
{
    std::vector<float> host(N);
    twice<<<1, N>>>(faulty ? host.data() : ones(), blank());
}
SCENARIO(device_pointer_on_the_host)
{
    float *y = faulty ? blank() : pinned();
    fill<<<1, N>>>(y, 2);
    cudaDeviceSynchronize();
    sink = y[1];
}
SCENARIO(copy_in_the_wrong_direction)
{
    float *y = blank(), host[N];
    fill<<<1, N>>>(y, 2);
    cudaMemcpy(host, y, BYTES, faulty ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost);
}

// ---- Streams
SCENARIO(read_after_another_streams_write)
{
    float *x = ones(), *y = blank();
    cudaStream_t first = new_stream(), second = new_stream();
    fill<<<1, N, 0, first>>>(x, 3);
    if (!faulty) follow(second, first);
    twice<<<1, N, 0, second>>>(x, y);
}
SCENARIO(write_after_two_streams_reads)
{
    float *x = ones(), *y = blank(), *z = blank();
    cudaStream_t first = new_stream(), second = new_stream();
    twice<<<1, N, 0, first>>>(x, y);
    twice<<<1, N, 0, second>>>(x, z);
    if (!faulty) follow(second, first);
    fill<<<1, N, 0, second>>>(x, 3);
}
SCENARIO(copy_beside_a_kernel)
{
    float *y = blank(), *host = pinned();
    cudaStream_t first = new_stream(), second = new_stream();
    fill<<<1, N, 0, first>>>(y, 3);
    cudaMemcpyAsync(host, y, BYTES, cudaMemcpyDeviceToHost, faulty ? second : first);
}
SCENARIO(memset_before_a_stream_that_does_not_block)
{
    float *x = ones(), *y = blank();
    cudaStream_t stream = new_stream(faulty ? cudaStreamNonBlocking : 0);
    cudaMemset(x, 0, BYTES);
    twice<<<1, N, 0, stream>>>(x, y);
}
SCENARIO(streams_on_parts_of_an_array)
{
    float *y = blank();
    int *counter = on_device(std::vector<int>{0});
    for (int part = 0; part < 4; ++part) {
        cudaStream_t stream = new_stream();
        fill<<<1, N / 4, 0, stream>>>(y + part * (N / 4 - faulty), part);
        count_up<<<1, 1, 0, stream>>>(counter);
    }
    EXPECT(on_host(counter, 1)[0] == 4);
}
SCENARIO(free_in_another_stream)
{
    float *y;
    cudaStream_t first = new_stream(), second = new_stream();
    cudaMallocAsync(&y, BYTES, first);
    fill<<<1, N, 0, first>>>(y, 3);
    cudaFreeAsync(y, faulty ? second : first);
}
SCENARIO(graph_without_an_edge)
{
    float *x = ones(), *y = blank();
    cudaStream_t origin = new_stream(), side = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    follow(side, origin);
    fill<<<1, N, 0, origin>>>(x, 3);
    if (!faulty) follow(side, origin);
    twice<<<1, N, 0, side>>>(x, y);
    follow(origin, side);
    OK(cudaStreamEndCapture(origin, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    for (int i = 0; i < 2; ++i) OK(cudaGraphLaunch(executable, origin));
    EXPECT(on_host(y, N)[7] == 6);
}

// ---- The host beside the device
SCENARIO(managed_result)
{
    float *y;
    cudaMallocManaged(&y, BYTES);
    fill<<<1, N>>>(y, 2);
    if (!faulty) cudaDeviceSynchronize();
    sink = y[5];
}
__managed__ int managed_counter = 7;
SCENARIO(managed_variable)
{
    EXPECT(managed_counter == 7);
    count_up<<<1, 3>>>(&managed_counter);
    if (!faulty) cudaDeviceSynchronize();
    EXPECT(managed_counter == 10);
}
SCENARIO(source_changed_during_its_copy)
{
    float *host = (float *)memset(pinned(), 0, BYTES), *x = blank();
    cudaStream_t stream = new_stream();
    cudaMemcpyAsync(x, host, BYTES, cudaMemcpyHostToDevice, stream);
    sink = host[0];
    if (!faulty) cudaStreamSynchronize(stream);
    host[0] = 5;
    twice<<<1, N, 0, stream>>>(x, x);
}
SCENARIO(halves_of_one_page)
{
    float *host = pinned(), *y = blank();
    cudaStream_t streams[] = {new_stream(), new_stream()};
    fill<<<1, N>>>(y, 2);
    for (int i = 0; i < 2; ++i) cudaMemcpyAsync(host + i * N / 2, y, BYTES / 2, cudaMemcpyDeviceToHost, streams[i]);
    cudaStreamSynchronize(streams[0]);
    for (int i = 0; i < N / 2 + faulty; ++i) sink = host[i];
}
SCENARIO(file_into_a_buffer_in_use)
{
    float *host = pinned(), *x = blank();
    FILE *zeros = fopen("/dev/zero", "rb");
    setbuf(zeros, nullptr);
    cudaMemcpyAsync(x, host, BYTES / 2, cudaMemcpyHostToDevice, new_stream());
    EXPECT(fread(host + N / 2 - faulty, 4, N / 2, zeros) == N / 2);
    fill<<<1, N>>>(x, 2);
}
SCENARIO(query_that_is_ignored)
{
    float *host = pinned();
    cudaStream_t stream = new_stream();
    fill<<<1, N, 0, stream>>>(host, 2);
    while (cudaStreamQuery(stream) == cudaErrorNotReady && !faulty) {}
    sink = host[0];
}
SCENARIO(under_the_programs_own_handler)
{
    float *host = pinned();
    signal(SIGSEGV, [](int) { _exit(8); });
    fill<<<1, N / 2>>>(host, 2);
    sink = host[N / 2 - faulty];
}

// ---- Memory that nothing wrote
SCENARIO(short_upload)
{
    std::vector<float> host(N, 1);
    float *x = blank(), *y = blank(), *z = blank();
    cudaMemcpy(x, host.data(), faulty ? N : BYTES, cudaMemcpyHostToDevice);
    twice<<<1, N>>>(x, y);
    cudaMemcpy(z, y, BYTES, cudaMemcpyDeviceToDevice);
    twice<<<1, N>>>(z, y);
    on_host(y, N);
}
SCENARIO(managed_that_the_host_left_out)
{
    float *x;
    cudaMallocManaged(&x, BYTES);
    for (int i = 0; i < N - faulty; ++i) x[i] = 0;
    twice<<<1, N>>>(x, x);
}
SCENARIO(pinned_that_the_host_left_out)
{
    float *host = (float *)memset(pinned(), 0, faulty ? BYTES / 2 : BYTES), *x = blank();
    cudaMemcpy(x, host, BYTES, cudaMemcpyHostToDevice);
    twice<<<1, N>>>(x, x);
    on_host(x, N);
}
struct Padded {
    double value;
    char tag;
    alignas(8) int count;
};
__global__ void make_padded(Padded *all, bool forgets)
{
    Padded one;
    int count;
    if (!forgets) count = 2;
    one.value = one.tag = one.count = 1;
    all[threadIdx.x] = one;
    all[threadIdx.x].count = count;
}
SCENARIO(padding_of_a_struct)
{
    Padded *all;
    cudaMalloc(&all, 4 * sizeof *all);
    make_padded<<<1, 4>>>(all, faulty);
    on_host(all, 4);
}
__global__ void flip(char *flags, int shift) { flags[threadIdx.x] = !flags[(threadIdx.x + shift) % 64]; }
SCENARIO(bytes_of_one_word)
{
    flip<<<1, 64>>>(on_device(std::vector<char>(64)), faulty);
}

// ---- Errors
SCENARIO(block_too_large)
{
    fill<<<1, N>>>(blank(), 1);
    fill<<<1, 2048>>>(blank(), 1);
    if (!faulty) EXPECT(cudaGetLastError() == cudaErrorInvalidConfiguration);
}
__global__ void tiled(float *y)
{
    extern __shared__ float tile[];
    y[0] = tile[16000] = 1;
}
SCENARIO(shared_memory_without_opting_in)
{
    if (!faulty) cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 16);
    tiled<<<1, 1, 1 << 16>>>(blank());
}
SCENARIO(result_that_is_dropped)
{
    fill<<<1, N>>>(blank(), 1);
    if (faulty) cudaSetDevice(3);
    else EXPECT(cudaSetDevice(3) == cudaErrorInvalidDevice);
}
__global__ void mirror(float *x, float *y)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = i;
    cooperative_groups::this_grid().sync();
    y[i] = x[N - 1 - i];
}
SCENARIO(grid_sync)
{
    float *x = blank(), *y = blank();
    void *arguments[] = {&x, &y};
    OK(faulty ? cudaLaunchKernel(mirror, 4, N / 4, arguments) : cudaLaunchCooperativeKernel(mirror, 4, N / 4, arguments));
    EXPECT(on_host(y, N)[0] == N - 1);
}
__global__ void insist(bool holds) { assert(holds); }
SCENARIO(assertion)
{
    insist<<<1, 1>>>(!faulty);
    EXPECT(cudaDeviceSynchronize() == (faulty ? cudaErrorAssert : cudaSuccess));
    OK(cudaDeviceReset());
    OK(cudaDeviceSynchronize());
}

// ---- Large launches, whose later blocks run optimised and on every core
__global__ void smooth(const float *x, float *y, char *signs, int n, int stray)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n + stray) return;
    float sum = 0;
    for (int k = 0; k < 8; ++k) sum += x[(i + k) % n];
    y[i] = sum;
    if (i > n / 2 && i < n) signs[i] = 1;
}
SCENARIO(last_block_of_a_large_launch)
{
    const int n = 500001;
    float *x = on_device(std::vector<float>(n, 1)), *y = on_device(std::vector<float>(n));
    char *signs = on_device(std::vector<char>(n));
    smooth<<<n / 256 + 1, 256>>>(x, y, signs, n, faulty);
    EXPECT(on_host(y, n) == std::vector<float>(n, 8) && on_host(signs, n)[n - 1] == 1);
}

// ---- Not pairs
SCENARIO(timing_loop)
{
    float *x = ones(), *y = blank();
    for (int i = 0; i < 50; ++i) twice<<<1, N>>>(x, y);
    fill<<<1, N>>>(x, 4);
    twice<<<1, N>>>(x, y);
    EXPECT(on_host(y, N)[0] == 8);
    cudaFree(x);
}
__global__ void shift_with_no_barrier(const float *x, float *y, bool is_constant)
{
    __shared__ float tile[N];
    for (int step = 0; step < 2; ++step) {
        if (is_constant) tile[threadIdx.x] = 1;
        else tile[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        y[threadIdx.x] = tile[(threadIdx.x + 32) % N];
    }
}
SCENARIO(race_that_the_input_hides)
{
    // As Visual Studio formats it.
    shift_with_no_barrier << <1, N >> > (ones(), blank(), !faulty);
}
SCENARIO(sum_into_unwritten)
{
    float *y = blank();
    twice<<<1, N>>>(y, y);
}
__global__ void count_for_ever(unsigned long long *y)
{
    for (;;) ++*y;
}
SCENARIO(endless_kernel)
{
    twice<<<1, N + 1>>>(ones(), blank());
    count_for_ever<<<1, 1>>>(on_device(std::vector<unsigned long long>{0}));
    puts("past the end");
}
SCENARIO(hang_with_a_child)
{
    twice<<<1, N + 1>>>(ones(), blank());
    if (fork() == 0) setsid();
    printf("%d\n", getpid());
    fflush(stdout);
    for (;;) pause();
}
SCENARIO(crash)
{
    twice<<<1, N + 1>>>(ones(), blank());
    *(volatile int *)8 = 1;
}
SCENARIO(fork_after_use)
{
    fill<<<1, N>>>(blank(), 1);
    if (fork() == 0) {
        EXPECT(cudaDeviceSynchronize() == cudaErrorInitializationError);
        exit(0);
    }
    int status;
    wait(&status);
    EXPECT(status == 0);
    fill<<<1, N>>>(blank(), 1);
}
__global__ void greet(int number) { printf("kernel %d\n", number); }
SCENARIO(echo)
{
    int number;
    EXPECT(scanf("%d", &number) == 1);
    puts("before");
    greet<<<1, 1>>>(number);
    puts("after");
}
