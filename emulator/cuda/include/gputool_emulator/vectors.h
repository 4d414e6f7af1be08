// Vector types, with the alignments that a card needs. A program's C files include this too.
#define __GT_STRUCT(name, alignment, ...) typedef struct __align__(alignment) name { __VA_ARGS__; } name;
#define __GT_MAKER(name, parameters, ...) __GT_MAKES name make_##name parameters { name _v = {__VA_ARGS__}; return _v; }
#ifdef __cplusplus
#define __GT_MAKES __GT_BOTH
#else
#define __GT_MAKES static inline
#endif

#define __GT_FOUR_OF(name, T, alignment) __GT_STRUCT(name, alignment, T x, y, z, w) __GT_MAKER(name, (T x, T y, T z, T w), x, y, z, w)
#define __GT_VECTORS(name, T)                                                                 \
    __GT_STRUCT(name##1, sizeof(T), T x) __GT_MAKER(name##1, (T x), x)                        \
    __GT_STRUCT(name##2, 2 * sizeof(T), T x, y) __GT_MAKER(name##2, (T x, T y), x, y)         \
    __GT_STRUCT(name##3, sizeof(T), T x, y, z) __GT_MAKER(name##3, (T x, T y, T z), x, y, z)  \
    __GT_FOUR_OF(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

__GT_VECTORS(char, signed char)
__GT_VECTORS(uchar, unsigned char)
__GT_VECTORS(short, short)
__GT_VECTORS(ushort, unsigned short)
__GT_VECTORS(int, int)
__GT_VECTORS(uint, unsigned)
__GT_VECTORS(long, long)
__GT_VECTORS(ulong, unsigned long)
__GT_VECTORS(longlong, long long)
__GT_VECTORS(ulonglong, unsigned long long)
__GT_VECTORS(float, float)
__GT_VECTORS(double, double)

#define __GT_WIDE(name, T) __GT_FOUR_OF(name##4_16a, T, 16) __GT_FOUR_OF(name##4_32a, T, 32)
__GT_WIDE(long, long) __GT_WIDE(ulong, unsigned long) __GT_WIDE(double, double)
__GT_WIDE(longlong, long long) __GT_WIDE(ulonglong, unsigned long long)

typedef struct dim3 {
    unsigned x, y, z;
#ifdef __cplusplus
    __GT_BOTH constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    __GT_BOTH constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    __GT_BOTH constexpr operator uint3() const { return {x, y, z}; }
#endif
} dim3;
