// Vector types, with the alignments that a card needs.
#define __GT_VECTORS(name, T)                                                           \
    struct name##1 { T x; };                                                            \
    struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                \
    struct name##3 { T x, y, z; };                                                      \
    struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };     \
    __GT_BOTH name##1 make_##name##1(T x) { return {x}; }                               \
    __GT_BOTH name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
    __GT_BOTH name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }               \
    __GT_BOTH name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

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

#define __GT_ALIGNED(name, T, bytes)                                 \
    struct __align__(bytes) name##4_##bytes##a { T x, y, z, w; };    \
    __GT_BOTH name##4_##bytes##a make_##name##4_##bytes##a(T x, T y, T z, T w) { return {x, y, z, w}; }
#define __GT_WIDE(name, T) __GT_ALIGNED(name, T, 16) __GT_ALIGNED(name, T, 32)
__GT_WIDE(long, long) __GT_WIDE(ulong, unsigned long) __GT_WIDE(double, double)
__GT_WIDE(longlong, long long) __GT_WIDE(ulonglong, unsigned long long)

struct dim3 {
    unsigned x, y, z;
    __GT_BOTH constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    __GT_BOTH constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    __GT_BOTH constexpr operator uint3() const { return {x, y, z}; }
};
