// What clang's host code calls: to register a file's kernels and variables, and for <<<...>>>.
#include <cuda_runtime_api.h>

#include <mutex>
#include <unordered_map>
#include <vector>

#include "client.h"

namespace {

// hosting/nvcc/image.py writes it.
struct Image {
    char magic[8];
    uint32_t size, has_managed_variables;
};

struct Wrapper {
    uint32_t magic, version;
    const Image *image;
};

struct Configuration {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
};

// An argument may launch another kernel before its own launch is made.
constexpr int DEEPEST_LAUNCH = 64;
thread_local Configuration configurations[DEEPEST_LAUNCH];
thread_local unsigned launch_depth;

std::mutex layouts_lock;
auto &layouts = *new std::unordered_map<uint64_t, std::vector<uint32_t>>;

const std::vector<uint32_t> *layout_of(const void *kernel)
{
    std::lock_guard held(layouts_lock);
    auto found = layouts.find(uint64_t(kernel));
    return found == layouts.end() ? nullptr : &found->second;
}

void register_symbol(Message kind, void **image, const void *on_host, const char *name)
{
    const void *addresses[] = {image, on_host};
    tell(kind, {addresses, sizeof addresses}, {name, strlen(name)});
}

} // namespace

void set_layout(uint64_t kernel, const uint32_t *layout, size_t parameters)
{
    std::lock_guard held(layouts_lock);
    layouts.try_emplace(kernel, layout, layout + 2 * parameters);
}

EXPORT void **__cudaRegisterFatBinary(const Wrapper *wrapper)
{
    const Image *image = wrapper->image;
    // An object that NVIDIA's compiler built has another format.
    bool is_ours = !memcmp(image->magic, "gputool", 7);
    tell(IMAGE, {&image, sizeof image}, {image, sizeof *image + (is_ours ? image->size : 0)});
    return (void **)image;
}

// The host may use a managed variable before it makes any call.
EXPORT void __cudaRegisterFatBinaryEnd(void **handle)
{
    const Image *image = (const Image *)handle;
    if (!memcmp(image->magic, "gputool", 7) && image->has_managed_variables) forward(LOAD_IMAGE, image);
}

// For a file with relocatable device code.
EXPORT void __gputoolRegisterLinkedBinary(void (*register_symbols)(void **), const Wrapper *wrapper)
{
    void **handle = __cudaRegisterFatBinary(wrapper);
    register_symbols(handle);
    __cudaRegisterFatBinaryEnd(handle);
}

EXPORT void __cudaUnregisterFatBinary(void **) {}

EXPORT int __cudaRegisterFunction(void **image, const void *stub, char *, const char *name)
{
    register_symbol(FUNCTION, image, stub, name);
    return 0;
}

EXPORT void __cudaRegisterVar(void **image, const void *shadow, char *, const char *name)
{
    register_symbol(VARIABLE, image, shadow, name);
}

EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
    configurations[launch_depth++ % DEEPEST_LAUNCH] = {grid, block, shared, stream};
    return 0;
}

EXPORT int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, cudaStream_t *stream)
{
    const Configuration &last = configurations[--launch_depth % DEEPEST_LAUNCH];
    *grid = last.grid, *block = last.block, *shared = last.shared, *stream = last.stream;
    return 0;
}

// At a kernel's first launch the server reads the arguments itself, and says how to pack them.
cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                             cudaStream_t stream)
{
    const std::vector<uint32_t> *layout = layout_of(kernel);
    struct {
        const void *kernel;
        Configuration configuration;
        void **unpacked;
    } launch = {kernel, {grid, block, shared, stream}, layout ? nullptr : arguments};
    size_t size = layout && layout->size() ? (layout->end()[-2] + layout->end()[-1] + 3) / 4 * 4 : 0;
    char *packed = (char *)memset(__builtin_alloca(size), 0, size);
    for (size_t i = 0; layout && i < layout->size() / 2; ++i)
        memcpy(packed + (*layout)[2 * i], arguments[i], (*layout)[2 * i + 1]);
    return cudaError_t(call(LAUNCH, {&launch, sizeof launch}, {packed, size}));
}
