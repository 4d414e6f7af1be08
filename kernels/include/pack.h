// A pack is the VECTOR_WIDTH neighbouring elements that a work-item moves at once: one vector on
// a CPU, and a few reals on a GPU.
//
// THREADS       work-items in a work-group; 1 on a CPU
// STREAM        on a CPU, whether results are stored past the cache
// AHEAD_BYTES   on a CPU, how far ahead inputs are prefetched; 0 leaves that to the hardware
#pragma once
#include "number.h"

#define LANES (VECTOR_WIDTH / NUMBER_WIDTH)
#define EACH_LANE UNROLLED for (int lane = 0; lane < LANES; ++lane)
// The elements that a work-group covers in one step.
#define STRIDE (THREADS * VECTOR_WIDTH)
// Steps taken in one stretch of memory before another has its turn: two cache lines on a CPU.
#define RUN (THREADS > 1 ? 1 : 128 / (VECTOR_WIDTH * REAL_BYTES))

typedef struct { number lane[LANES]; } Pack;

FUNCTION Pack pack_of(real value)
{
    Pack pack;
    EACH_LANE pack.lane[lane] = NUMBER(value);
    return pack;
}

#if SIMD
// A CPU moves a vector at any alignment.
#define is_aligned(address) false
#define load_aligned(from) pack_of(0)
#define store_aligned(to, pack) (void)0
#else
typedef struct __attribute__((aligned(VECTOR_WIDTH * REAL_BYTES))) { storage lane[LANES]; } StoredPack;

FUNCTION bool is_aligned(const GLOBAL storage *address)
{
    return (uint64)address % sizeof(StoredPack) == 0;
}

FUNCTION Pack load_aligned(const GLOBAL storage *from)
{
    StoredPack stored = *(const GLOBAL StoredPack *)from;
    Pack pack;
    EACH_LANE pack.lane[lane] = widened(stored.lane[lane]);
    return pack;
}

FUNCTION void store_aligned(GLOBAL storage *to, Pack pack)
{
    StoredPack stored;
    EACH_LANE stored.lane[lane] = narrowed(pack.lane[lane]);
    *(GLOBAL StoredPack *)to = stored;
}
#endif

// The first `count` elements, then `rest`.
FUNCTION Pack load_lanes(const GLOBAL storage *from, int64 count, real rest)
{
    Pack pack;
    EACH_LANE pack.lane[lane] = load_number(from + lane, count - lane, rest);
    return pack;
}

FUNCTION Pack load_pack(const GLOBAL storage *from, int64 count, real rest)
{
    if (count >= VECTOR_WIDTH && is_aligned(from)) return load_aligned(from);
    return load_lanes(from, count, rest);
}

// For an input that is read once, in order.
FUNCTION Pack load_next(const GLOBAL storage *from, int64 count, real rest)
{
#if AHEAD_BYTES
    PREFETCH(from + AHEAD_BYTES / REAL_BYTES);
#endif
    return load_pack(from, count, rest);
}

FUNCTION void store_pack(GLOBAL storage *to, Pack pack, int64 count)
{
    if (count >= VECTOR_WIDTH && is_aligned(to)) store_aligned(to, pack);
    else EACH_LANE store_number(to + lane, pack.lane[lane], count - lane);
}

// For results that this kernel will not read again.
FUNCTION void store_final(GLOBAL storage *to, Pack pack, int64 count)
{
#if STREAM
    stream_vector(to, pack.lane[0], count);
#else
    store_pack(to, pack, count);
#endif
}

// Runs `body` for this work-item's packs from `start` to `end`. In it, `at` is where the pack
// starts and `count` how many elements remain. Whole packs get a loop of their own, with no checks.
// OpenCL C 1.2 has no variadic macros, so any comma in `body` must be within parentheses.
#define FOR_PACKS(start, end, body)                               \
    {                                                             \
        int64 at = (start) + THREAD * VECTOR_WIDTH, stop = (end); \
        for (; at + VECTOR_WIDTH <= stop; at += STRIDE) {         \
            const int64 count = VECTOR_WIDTH;                     \
            body                                                  \
        }                                                         \
        if (at < stop) {                                          \
            const int64 count = stop - at;                        \
            body                                                  \
        }                                                         \
    }
