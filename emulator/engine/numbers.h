// Number types, and conversions between floats of every width. No libc header is needed.
#pragma once

typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef __INT8_TYPE__ s8;
typedef __INT16_TYPE__ s16;
typedef __INT32_TYPE__ s32;
typedef __INT64_TYPE__ s64;
typedef float f32;
typedef double f64;
typedef u16 Unaligned16 __attribute__((aligned(1)));
typedef u32 Unaligned32 __attribute__((aligned(1)));
typedef u64 Unaligned64 __attribute__((aligned(1)));

enum { CACHE_LINE = 64 };

// For an array on the stack that is read in vectors.
#define LINED_UP alignas(CACHE_LINE)
#define INLINE static inline __attribute__((always_inline))
// For what seldom runs, so that it stays out of the loops over lanes.
#define RARE static __attribute__((noinline, cold))
// For a loop that is mostly too short for vectors, or whose vectors would need a slow gather.
#define SCALAR _Pragma("clang loop vectorize(disable)")
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)
#define INF __builtin_inf()

INLINE f32 as_f32(u32 bits)
{
    return __builtin_bit_cast(f32, bits);
}
INLINE f64 as_f64(u64 bits)
{
    return __builtin_bit_cast(f64, bits);
}
INLINE u32 bits_f32(f32 x)
{
    return __builtin_bit_cast(u32, x);
}
INLINE u64 bits_f64(f64 x)
{
    return __builtin_bit_cast(u64, x);
}
INLINE u64 low_bits(u32 count)
{
    return count < 64 ? ((u64)1 << count) - 1 : ~(u64)0;
}
INLINE s64 sign_extended(u64 value, u32 bits)
{
    return (s64)(value << (64 - bits)) >> (64 - bits);
}

// Of an array whose elements have 1, 2, 4 or 8 bytes.
INLINE u64 element_at(const u8 *bytes, u32 index, u32 size)
{
    if (size == 4) return ((const Unaligned32 *)bytes)[index];
    if (size == 8) return ((const Unaligned64 *)bytes)[index];
    return size == 2 ? ((const Unaligned16 *)bytes)[index] : bytes[index];
}
INLINE void set_element_at(u8 *bytes, u32 index, u32 size, u64 value)
{
    if (size == 4) ((Unaligned32 *)bytes)[index] = value;
    else if (size == 8) ((Unaligned64 *)bytes)[index] = value;
    else if (size == 2) ((Unaligned16 *)bytes)[index] = value;
    else bytes[index] = value;
}

// As __builtin_set_flt_rounds numbers them.
enum Rounding { TO_ZERO, TO_EVEN, UPWARD, DOWNWARD, TIES_AWAY };

INLINE f32 from_f16(u32 bits)
{
    u32 magnitude = (bits & 0x7fff) << 13;
    u32 finite = bits_f32(as_f32(magnitude) * 0x1p112f);
    return as_f32((bits & 0x8000) << 16 |
                  (magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : finite));
}
INLINE f32 from_bf16(u32 bits)
{
    return as_f32(bits << 16);
}
INLINE f32 from_tf32(u32 bits)
{
    return as_f32(bits & 0xffffe000);
}
INLINE f32 from_e5m2(u32 bits)
{
    return from_f16(bits << 8);
}
INLINE f32 from_e4m3(u32 bits)
{
    f32 value = 256 * from_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7);
    return (bits & 0x7f) == 0x7f ? __builtin_nanf("") : value;
}

// The bits of x in a smaller format, rounded once. `largest` is that format's last finite pattern.
INLINE u32 narrow(f64 x, int exponent_bits, int fraction_bits, u32 largest, int rounding,
                  bool saturates)
{
    bool negative = bits_f64(x) >> 63;
    int highest = 1 << (exponent_bits - 1), lowest = 2 - highest;
    int exponent = CLAMP((int)(bits_f64(x) >> 52 & 0x7ff) - 1023, lowest, highest);
    f64 steps = __builtin_fabs(x) * as_f64((u64)(1023 + fraction_bits - exponent) << 52);
    steps = MIN(steps, (f64)(4 << fraction_bits));
    bool truncates = rounding == TO_ZERO || rounding == (negative ? UPWARD : DOWNWARD);
    steps = rounding == TO_EVEN     ? __builtin_rint(steps)
            : rounding == TIES_AWAY ? __builtin_floor(steps + 0.5)
            : truncates             ? __builtin_floor(steps)
                                    : __builtin_ceil(steps);
    u32 bits = ((u32)(exponent - lowest) << fraction_bits) + (u32)(s32)steps;
    if (bits > largest) bits = largest + !(saturates || (truncates && __builtin_fabs(x) < INF));
    u32 sign = 1u << (exponent_bits + fraction_bits);
    return x != x ? sign - 1 : bits | (negative ? sign : 0);
}
INLINE u32 to_f16(f64 x, int rounding, bool saturates)
{
    return narrow(x, 5, 10, 0x7bff, rounding, saturates);
}
INLINE u32 to_bf16(f64 x, int rounding, bool saturates)
{
    return narrow(x, 8, 7, 0x7f7f, rounding, saturates);
}
INLINE u32 to_tf32(f64 x, int rounding, bool saturates)
{
    return narrow(x, 8, 10, 0x3fbff, rounding, saturates) << 13;
}
INLINE u32 to_e5m2(f64 x, int rounding, bool saturates)
{
    return narrow(x, 5, 2, 0x7b, rounding, saturates);
}
INLINE u32 to_e4m3(f64 x, int rounding, bool saturates)
{
    return narrow(x, 4, 3, 0x7e, rounding, saturates);
}

// An inexact sum gets an odd last bit, so that rounding it again to a small format is still right.
INLINE f64 sum_to_odd(f64 a, f64 b)
{
    f64 sum = a + b, part = sum - a, lost = (a - (sum - part)) + (b - part);
    bool moves = __builtin_fabs(lost) > 0 && !(bits_f64(sum) & 1);
    return as_f64(bits_f64(sum) + (moves ? ((lost > 0) == (sum > 0) ? 1 : -1) : 0));
}

// The same for an integer that has more than 53 bits.
#define WHOLE_TO_ODD(x) sum_to_odd((f64)((x) >> 32) * 0x1p32, (f64)(u32)(x))

#define FLUSHED(x, smallest) (__builtin_fabs(x) < (smallest) ? (x) * 0 : (x))
#define SATURATED(x) ((x) > 0 ? MIN(x, 1) : 0)
// These two pass over a NaN, and put -0 below 0.
#define LESSER(a, b) ((b) != (b) || (a) < (b) || ((a) == (b) && __builtin_signbit(a)) ? (a) : (b))
#define GREATER(a, b) ((b) != (b) || (a) > (b) || ((a) == (b) && __builtin_signbit(b)) ? (a) : (b))
