// PyTorch's allocator for the CPU, replaced so that each storage starts unwritten, and so that any
// pointer can be traced to its storage. allocator.py builds and loads this.
#include <c10/core/CPUAllocator.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

// As a card's allocator aligns. The engine looks at the words on each side of a storage.
constexpr size_t MARGIN = 512;

struct Block {
    size_t size;
    // Whether the emulator has it, and so must hear when it is freed.
    bool is_adopted;
};

std::mutex lock;
// Never destroyed, as tensors are freed until the very end.
auto &blocks = *new std::map<uintptr_t, Block>;
auto &freed = *new std::vector<uintptr_t>;

void release(void *data)
{
    if (!data) return;
    {
        std::lock_guard held(lock);
        if (blocks.extract(uintptr_t(data)).mapped().is_adopted) freed.push_back(uintptr_t(data));
    }
    free((char *)data - MARGIN);
}

struct Allocator final : c10::Allocator {
    c10::DataPtr allocate(size_t size) override
    {
        void *start = nullptr, *data = nullptr;
        if (size) {
            const size_t words = (size + 2 * MARGIN) / 4;
            const bool is_refused = size >> 62 || posix_memalign(&start, MARGIN, 4 * words);
            TORCH_CHECK_WITH(OutOfMemoryError, !is_refused, "out of memory for ", size, " bytes");
            std::fill_n((uint32_t *)start, words, UNWRITTEN_WORD);
            data = (char *)start + MARGIN;
            std::lock_guard held(lock);
            blocks[uintptr_t(data)] = {size, false};
        }
        return {data, data, release, c10::Device(c10::DeviceType::CPU)};
    }
    c10::DeleterFnPtr raw_deleter() const override { return release; }
    void copy_data(void *target, const void *source, size_t size) const override
    {
        default_copy_data(target, source, size);
    }
};

} // namespace

EXPORT void install()
{
    pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, [] { lock.unlock(); });
    c10::SetCPUAllocator(new Allocator, 255);
}

// The start of the storage that an address is in, or lies just beside. 0 if there is none.
EXPORT uintptr_t start_of(uintptr_t address)
{
    std::lock_guard held(lock);
    auto next = blocks.upper_bound(address + MARGIN / 2);
    if (next == blocks.begin()) return 0;
    const auto &[start, block] = *std::prev(next);
    return address < start + block.size + MARGIN / 2 ? start : 0;
}

// Returns its size.
EXPORT size_t adopt(uintptr_t start)
{
    std::lock_guard held(lock);
    blocks[start].is_adopted = true;
    return blocks[start].size;
}

// The start of an adopted storage that has been freed. 0 if there is no other.
EXPORT uintptr_t take_freed()
{
    std::lock_guard held(lock);
    if (freed.empty()) return 0;
    const uintptr_t start = freed.back();
    freed.pop_back();
    return start;
}
