// What the composed handlers of arithmetic may call.
#pragma once
#include "engine.h"
#include "special_functions.h"

INLINE u64 high_product(u64 a, u64 b)
{
    u64 middle = (a >> 32) * (u32)b + ((u64)(u32)a * (u32)b >> 32);
    return (a >> 32) * (b >> 32) + (middle >> 32) + (((u64)(u32)a * (b >> 32) + (u32)middle) >> 32);
}
INLINE s64 signed_high_product(s64 a, s64 b)
{
    return high_product(a, b) - (a < 0 ? b : 0) - (b < 0 ? a : 0);
}

// `length` bits from `start`, of a value that has `width`.
INLINE u64 bit_field(u64 value, u32 start, u32 length, u32 width, bool is_signed)
{
    u32 taken = start < width ? MIN(length, width - start) : 0;
    bool fills = is_signed && length && value >> MIN(start + length - 1, width - 1) & 1;
    return (value >> start % 64 & low_bits(taken)) | (fills ? ~low_bits(taken) : 0);
}

// Each nibble of the selector picks a byte, or with its top bit that byte's sign.
INLINE u32 permuted(u32 a, u32 b, u32 selector)
{
    u32 result = 0;
    for (int i = 0; i < 4; ++i) {
        u32 nibble = selector >> 4 * i, byte = (nibble & 4 ? b : a) >> 8 * (nibble & 3) & 255;
        result |= (nibble & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
    }
    return result;
}

// Bit i of the table is the result where the bits of a, b and c spell i.
INLINE u32 looked_up(u32 a, u32 b, u32 c, u32 table)
{
    u32 result = 0;
    for (int i = 0; i < 8; ++i)
        result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
    return result;
}

static inline u32 nth_set_bit(u32 mask, u32 base, s32 offset)
{
    if (!offset) return base < 32 && mask >> base & 1 ? base : -1;
    for (s32 step = offset > 0 ? 1 : -1; base < 32; base += step)
        if (mask >> base & 1 && !(offset -= step)) return base;
    return -1;
}
