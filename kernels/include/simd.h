// Vectors of VECTOR_WIDTH reals, for OpenCL kernels that run on a CPU.
#pragma once
#include "real.h"

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define LINE (64 / (int)sizeof(real))

#if REAL_BYTES == 8
typedef JOIN(double, VECTOR_WIDTH) vector;
#else
typedef JOIN(float, VECTOR_WIDTH) vector;
#endif
typedef vector unaligned_vector __attribute__((aligned(sizeof(real))));
typedef union { vector whole; real lane[VECTOR_WIDTH]; } Lanes;

// The builtin, because OpenCL's own prefetch() need not do anything.
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#else
#define PREFETCH(address)
#endif

// The first `count` elements at any alignment, then `rest`.
FUNCTION vector load_reals(const GLOBAL real *from, int64 count, real rest)
{
    if (count >= VECTOR_WIDTH) return *(const GLOBAL unaligned_vector *)from;
    Lanes lanes = {(vector)rest};
    ROLLED for (int i = 0; i < count; ++i) lanes.lane[i] = from[i];
    return lanes.whole;
}

FUNCTION void store_reals(GLOBAL real *to, vector value, int64 count)
{
    if (count >= VECTOR_WIDTH) {
        *(GLOBAL unaligned_vector *)to = value;
        return;
    }
    Lanes lanes = {value};
    ROLLED for (int i = 0; i < count; ++i) to[i] = lanes.lane[i];
}

#if REAL_BYTES > 2
#define load_vector load_reals
#define store_vector store_reals
#else
#if REAL_IS_BFLOAT16
typedef JOIN(uint, VECTOR_WIDTH) words;
typedef JOIN(ushort, VECTOR_WIDTH) halves __attribute__((aligned(2)));
FUNCTION vector load_narrow(const GLOBAL storage *from)
{
    words bits = __builtin_convertvector(*(const GLOBAL halves *)from, words);
    return __builtin_astype(bits << 16, vector);
}
FUNCTION void store_narrow(GLOBAL storage *to, vector value)
{
    words bits = __builtin_astype(value, words);
    *(GLOBAL halves *)to = __builtin_convertvector(BFLOAT16_BITS(value, bits), halves);
}
#else
#define load_narrow(from) JOIN(vload_half, VECTOR_WIDTH)(0, (const GLOBAL half *)(from))
#define store_narrow(to, value) JOIN(vstore_half, VECTOR_WIDTH)(value, 0, (GLOBAL half *)(to))
#endif

FUNCTION vector load_vector(const GLOBAL storage *from, int64 count, real rest)
{
    if (count >= VECTOR_WIDTH) return load_narrow(from);
    Lanes lanes = {(vector)rest};
    ROLLED for (int i = 0; i < count; ++i) lanes.lane[i] = load(from + i);
    return lanes.whole;
}

FUNCTION void store_vector(GLOBAL storage *to, vector value, int64 count)
{
    if (count >= VECTOR_WIDTH) {
        store_narrow(to, value);
        return;
    }
    Lanes lanes = {value};
    ROLLED for (int i = 0; i < count; ++i) store(to + i, lanes.lane[i]);
}
#endif

// Past the cache where it can, which saves reading the old content first.
FUNCTION void stream_vector(GLOBAL storage *to, vector value, int64 count)
{
#if REAL_BYTES > 2 && (defined(__x86_64__) || defined(__aarch64__))
    if (count >= VECTOR_WIDTH && (size_t)to % sizeof(vector) == 0) {
        __builtin_nontemporal_store(value, (GLOBAL vector *)to);
        return;
    }
#endif
    store_vector(to, value, count);
}

// Splits `extent` into `parts` of nearly equal numbers of tiles, and gives the start of one.
FUNCTION int64 share_start(int64 extent, int64 tile, int64 part, int64 parts)
{
    return smaller(ceil_div(extent, tile) * part / parts * tile, extent);
}
