// `storage` is what arrays hold and `real` is what arithmetic uses. They differ for 16-bit floats.
#pragma once

#define ROLLED _Pragma("unroll 1")

#if REAL_BYTES == 8
typedef double real;
#else
typedef float real;
#endif

#if REAL_BYTES > 2
typedef real storage;
FUNCTION real widened(storage value) { return value; }
FUNCTION storage narrowed(real value) { return value; }
#elif REAL_IS_BFLOAT16
typedef unsigned short storage;
typedef union { real value; unsigned bits; } RealBits;
// To the nearest, with ties to even. Rounding could carry a NaN over into an infinity.
#define BFLOAT16_BITS(value, bits) \
    (((value) == (value) ? (bits) + 0x7FFF + ((bits) >> 16 & 1) : (bits) | 0x400000) >> 16)
FUNCTION real widened(storage bits)
{
    RealBits wide;
    wide.bits = (unsigned)bits << 16;
    return wide.value;
}
FUNCTION storage narrowed(real value)
{
#if __CUDA_ARCH__ >= 800
    storage bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    RealBits wide = {value};
    return BFLOAT16_BITS(value, wide.bits);
#endif
}
#elif defined(__OPENCL_VERSION__)
typedef ushort storage;
FUNCTION real widened(storage bits) { return vload_half(0, (const half *)&bits); }
FUNCTION storage narrowed(real value)
{
    storage bits = 0; // Left unset, PoCL 3.0 can lose the store into it.
    vstore_half(value, 0, (half *)&bits);
    return bits;
}
#elif defined(__HIP__)
typedef _Float16 storage;
FUNCTION real widened(storage value) { return value; }
FUNCTION storage narrowed(real value) { return (storage)value; }
#else
// PTX, because cuda_fp16.h is not part of NVRTC.
typedef unsigned short storage;
FUNCTION real widened(storage bits)
{
    real value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
FUNCTION storage narrowed(real value)
{
    storage bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

FUNCTION real load(const GLOBAL storage *from) { return widened(*from); }
FUNCTION void store(GLOBAL storage *to, real value) { *to = narrowed(value); }

FUNCTION int64 ceil_div(int64 count, int64 size) { return (count + size - 1) / size; }
FUNCTION int64 smaller(int64 a, int64 b) { return a < b ? a : b; }
