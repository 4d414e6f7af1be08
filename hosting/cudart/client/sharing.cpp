// Pinned, registered and managed memory, which the program and the server both map.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <map>

#include "client.h"

namespace {

constexpr uint64_t ADDRESS_SPACE = 1ull << 47;
constexpr int READ_WRITE = PROT_READ | PROT_WRITE;

int file = -1;
// The end of each run of the program's own pages that is shared, by its start.
auto &borrowed = *new std::map<uint64_t, uint64_t>;
// All that is shared lies between these.
std::atomic<uint64_t> lowest{ADDRESS_SPACE}, highest;

bool map_file(uint64_t start, uint64_t size)
{
    lowest = std::min<uint64_t>(lowest, start);
    highest = std::max<uint64_t>(highest, start + size);
    int flags = MAP_SHARED | MAP_FIXED | MAP_NORESERVE;
    return mmap((void *)start, size, READ_WRITE, flags, file, start) != MAP_FAILED;
}

// The pages may be the stack's, and what is written there between the copy and the mapping is lost.
// So the work is done well below the caller's frame.
template <class Work> __attribute__((noinline)) auto far_down_the_stack(Work work)
{
    asm volatile("" : : "r"(__builtin_alloca(2 * getpagesize())) : "memory");
    auto result = work();
    asm volatile("" : : : "memory");
    return result;
}

__attribute__((noinline)) bool copy_to_file(uint64_t start, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        long count = syscall(SYS_pwrite64, file, start + done, size - done, start + done);
        if (count <= 0) return false;
        done += count;
    }
    return map_file(start, size);
}

__attribute__((noinline)) bool make_private(uint64_t start, uint64_t size)
{
    void *copy = mmap(nullptr, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED || mprotect((void *)start, size, READ_WRITE)) return false;
    memcpy(copy, (void *)start, size);
    return mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED;
}

// The system would fail on a protected page, and not fault.
void announce(const void *start, size_t size, bool writes)
{
    if (size && uint64_t(start) >= lowest && uint64_t(start) < highest)
        forward(SYSTEM_ACCESS, start, size, uint64_t(writes));
}

} // namespace

int memory_file()
{
    if (file < 0 && (file = memfd_create("gputool", MFD_CLOEXEC)) >= 0 && ftruncate(file, ADDRESS_SPACE))
        perror("gputool: ftruncate");
    return file;
}

uint64_t map_new(uint64_t size)
{
    void *start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start != MAP_FAILED && map_file(uint64_t(start), size) ? uint64_t(start) : 0;
}

uint64_t share(uint64_t start, uint64_t size)
{
    if (!far_down_the_stack([=] { return copy_to_file(start, size); })) return 0;
    borrowed[start] = start + size;
    return 1;
}

void unshare(uint64_t start, uint64_t size)
{
    far_down_the_stack([=] { return make_private(start, size); });
    borrowed.erase(start);
}

// Otherwise the child's heap would be its parent's.
void unshare_after_fork()
{
    for (auto pages : borrowed)
        far_down_the_stack([=] { return make_private(pages.first, pages.second - pages.first); });
    borrowed.clear();
    lowest = ADDRESS_SPACE, highest = 0;
    close(file);
    file = -1;
}

#define ANNOUNCED(Result, name, parameters, arguments, size, writes)            \
    EXPORT Result name parameters                                               \
    {                                                                           \
        static auto original = (Result(*) parameters)dlsym(RTLD_NEXT, #name);   \
        announce(buffer, size, writes);                                         \
        return original arguments;                                              \
    }
ANNOUNCED(ssize_t, read, (int from, void *buffer, size_t size), (from, buffer, size), size, true)
ANNOUNCED(ssize_t, write, (int to, const void *buffer, size_t size), (to, buffer, size), size, false)
ANNOUNCED(ssize_t, pread, (int from, void *buffer, size_t size, off_t at), (from, buffer, size, at), size, true)
ANNOUNCED(ssize_t, pwrite, (int to, const void *buffer, size_t size, off_t at), (to, buffer, size, at), size, false)
ANNOUNCED(size_t, fread, (void *buffer, size_t size, size_t count, FILE *from), (buffer, size, count, from), size * count, true)
ANNOUNCED(size_t, fwrite, (const void *buffer, size_t size, size_t count, FILE *to), (buffer, size, count, to), size * count, false)
