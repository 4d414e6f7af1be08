// The part of the C library that device code has. The host's headers may declare it too.
extern "C" {
__device__ int printf(const char *, ...);
__device__ int vprintf(const char *, const char *);
__device__ __attribute__((noreturn)) void __assertfail(const char *, const char *, unsigned, const char *, size_t);
// The engine refuses these two by name.
__device__ void *malloc(size_t);
__device__ void free(void *);
}
__GT __attribute__((noreturn)) void __assert_fail(const char *claim, const char *file, int line, const char *function)
{
    __assertfail(claim, file, line, function, 1);
}
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, __func__))
#endif

__GT void *memcpy(void *to, const void *from, size_t count) { return __builtin_memcpy(to, from, count); }
__GT void *memset(void *to, int byte, size_t count) { return __builtin_memset(to, byte, count); }
namespace std { using ::memcpy; using ::memset; using ::printf; }

__GT_MEMBER void *operator new(size_t, void *at) noexcept { return at; }
__GT_MEMBER void *operator new[](size_t, void *at) noexcept { return at; }
__GT_MEMBER void *operator new(size_t count) { return malloc(count); }
__GT_MEMBER void *operator new[](size_t count) { return malloc(count); }
__GT_MEMBER void operator delete(void *, void *) noexcept {}
__GT_MEMBER void operator delete(void *at) noexcept { free(at); }
__GT_MEMBER void operator delete[](void *at) noexcept { free(at); }
__GT_MEMBER void operator delete(void *at, size_t) noexcept { free(at); }
__GT_MEMBER void operator delete[](void *at, size_t) noexcept { free(at); }
