// A pack is the VECTOR_WIDTH neighbouring elements that a work-item moves at once: one vector on
// a CPU, and a few reals on a GPU.
//
// THREADS       work-items in a work-group; 1 on a CPU
// STREAM        on a CPU, whether results are stored past the cache
// STREAMS       on a CPU, how many stretches of its chunk an elementwise kernel takes in turn
// AHEAD_BYTES   on a CPU, how far ahead inputs are prefetched; 0 leaves that to the hardware
#pragma once
#include "number.h"

#define LANES (VECTOR_WIDTH / NUMBER_WIDTH)
#define EACH_LANE UNROLLED for (int lane = 0; lane < LANES; ++lane)
// The elements that a work-group covers in one step.
#define STRIDE (THREADS * VECTOR_WIDTH)
// Steps taken in one stretch of memory before another has its turn: two cache lines on a CPU.
#define RUN (THREADS > 1 ? 1 : 128 / (VECTOR_WIDTH * REAL_BYTES))

typedef struct __attribute__((aligned(VECTOR_WIDTH * REAL_BYTES))) { number lane[LANES]; } Pack;

FUNCTION Pack pack_of(real value)
{
    Pack pack;
    EACH_LANE pack.lane[lane] = NUMBER(value);
    return pack;
}

// The first `count` elements, then `rest`.
FUNCTION Pack load_pack(const GLOBAL real *from, int64 count, real rest)
{
#if !SIMD
    if (count >= VECTOR_WIDTH && (uint64)from % sizeof(Pack) == 0) return *(const GLOBAL Pack *)from;
#endif
    Pack pack;
    EACH_LANE pack.lane[lane] = load_number(from + lane, count - lane, rest);
    return pack;
}

// For an input that is read once, in order.
FUNCTION Pack load_next(const GLOBAL real *from, int64 count, real rest)
{
#if AHEAD_BYTES
    PREFETCH(from + AHEAD_BYTES / REAL_BYTES);
#endif
    return load_pack(from, count, rest);
}

FUNCTION void store_pack(GLOBAL real *to, Pack pack, int64 count)
{
#if !SIMD
    if (count >= VECTOR_WIDTH && (uint64)to % sizeof(Pack) == 0) {
        *(GLOBAL Pack *)to = pack;
        return;
    }
#endif
    EACH_LANE store_number(to + lane, pack.lane[lane], count - lane);
}

// For results that this kernel will not read again.
FUNCTION void store_final(GLOBAL real *to, Pack pack, int64 count)
{
#if STREAM
    stream_vector(to, pack.lane[0], count);
#else
    store_pack(to, pack, count);
#endif
}

// Runs `body` for this work-item's packs from `start` to `end`. In it, `at` is where the pack
// starts and `count` how many elements remain. Whole packs get a loop of their own, with no checks.
#define FOR_PACKS(start, end, ...)                                \
    {                                                             \
        int64 at = (start) + THREAD * VECTOR_WIDTH, stop = (end); \
        for (; at + VECTOR_WIDTH <= stop; at += STRIDE) {         \
            const int64 count = VECTOR_WIDTH;                     \
            __VA_ARGS__                                           \
        }                                                         \
        if (at < stop) {                                          \
            const int64 count = stop - at;                        \
            __VA_ARGS__                                           \
        }                                                         \
    }

// For elementwise kernels: a work-group takes ITEMS steps through `n` elements.
#if STREAMS > 1
// A CPU core keeps more cache lines on their way from several stretches than from one.
#define FOR_MY_PACKS(n, ...)                                                             \
    {                                                                                    \
        int64 first = GROUP * ITEMS * STRIDE, last = smaller(first + ITEMS * STRIDE, n); \
        int64 stretch = (last - first) / (STREAMS * RUN * STRIDE) * RUN * STRIDE;        \
        for (int64 front = first; front < first + stretch; front += RUN * STRIDE)        \
            UNROLLED for (int visit = 0; visit < STREAMS * RUN; ++visit) {               \
                const int64 at = front + visit / RUN * stretch + visit % RUN * STRIDE;   \
                const int64 count = VECTOR_WIDTH;                                        \
                __VA_ARGS__                                                              \
            }                                                                            \
        FOR_PACKS(first + STREAMS * stretch, last, __VA_ARGS__)                          \
    }
#else
#define FOR_MY_PACKS(n, ...) \
    FOR_PACKS(GROUP * ITEMS * STRIDE, smaller((GROUP + 1) * ITEMS * STRIDE, n), __VA_ARGS__)
#endif
