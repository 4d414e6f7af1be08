// `storage` is what arrays hold and `real` is what arithmetic uses. They differ for float16.
#pragma once

#define ROLLED _Pragma("unroll 1")

#if REAL_BYTES == 8
typedef double real;
#else
typedef float real;
#endif

#if REAL_BYTES > 2
typedef real storage;
FUNCTION real load(const GLOBAL storage *from) { return *from; }
FUNCTION void store(GLOBAL storage *to, real value) { *to = value; }
#elif defined(__OPENCL_VERSION__)
typedef ushort storage;
FUNCTION real load(const GLOBAL storage *from) { return vload_half(0, (const GLOBAL half *)from); }
FUNCTION void store(GLOBAL storage *to, real value) { vstore_half(value, 0, (GLOBAL half *)to); }
#elif defined(__HIP__)
typedef _Float16 storage;
FUNCTION real load(const storage *from) { return *from; }
FUNCTION void store(storage *to, real value) { *to = (storage)value; }
#else
// PTX, because cuda_fp16.h is not part of NVRTC.
typedef unsigned short storage;
FUNCTION real load(const storage *from)
{
    real value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(*from));
    return value;
}
FUNCTION void store(storage *to, real value)
{
    storage bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    *to = bits;
}
#endif

FUNCTION int64 ceil_div(int64 count, int64 size) { return (count + size - 1) / size; }
FUNCTION int64 smaller(int64 a, int64 b) { return a < b ? a : b; }
