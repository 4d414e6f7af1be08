// A batch is the packs that a work-item holds at once, a STRIDE apart. On a GPU it has ITEMS, which
// are all asked for before any is used, so that their loads are in flight together. On a CPU it
// has one.
// STREAMS   on a CPU, how many stretches of its chunk an elementwise kernel takes in turn
#pragma once
#include "pack.h"

#if SIMD
#define BATCH 1
#else
#define BATCH ITEMS
#endif
#define EACH_PACK UNROLLED for (int pack = 0; pack < BATCH; ++pack)
#define EACH_NUMBER EACH_PACK EACH_LANE
// Under EACH_NUMBER, a batch's number.
#define OF(batch) (batch).packs[pack].lane[lane]
// From a batch's first element to its last.
#define SPAN ((BATCH - 1) * STRIDE + VECTOR_WIDTH)

typedef struct { Pack packs[BATCH]; } Batch;

// `count` elements remain from `from`, and `rest` stands for those beyond.
FUNCTION Batch load_batch(const GLOBAL storage *from, int64 count, real rest)
{
    Batch batch;
    if (count >= SPAN && is_aligned(from))
        EACH_PACK batch.packs[pack] = load_aligned(from + pack * STRIDE);
    else
        EACH_PACK batch.packs[pack] = load_next(from + pack * STRIDE, count - pack * STRIDE, rest);
    return batch;
}

FUNCTION void store_batch(GLOBAL storage *to, Batch batch, int64 count)
{
    if (count >= SPAN && is_aligned(to))
        EACH_PACK store_aligned(to + pack * STRIDE, batch.packs[pack]);
    else
        EACH_PACK store_final(to + pack * STRIDE, batch.packs[pack], count - pack * STRIDE);
}

// As FOR_PACKS.
#if SIMD
#define FOR_BATCHES FOR_PACKS
#else
#define FOR_BATCHES(start, end, body)                                                           \
    ROLLED for (int64 at = (start) + THREAD * VECTOR_WIDTH; at < (end); at += BATCH * STRIDE) { \
        const int64 count = (end) - at;                                                         \
        body                                                                                    \
    }
#endif

// For elementwise kernels: a work-group takes ITEMS packs for each work-item, of `n` elements.
#if !SIMD
#define FOR_MY_BATCHES(n, body)                                                             \
    {                                                                                       \
        const int64 at = GROUP * ITEMS * STRIDE + THREAD * VECTOR_WIDTH, count = (n) - at;  \
        body                                                                                \
    }
#elif STREAMS > 1
// A CPU core keeps more cache lines on their way from several stretches than from one.
#define FOR_MY_BATCHES(n, body)                                                          \
    {                                                                                    \
        int64 first = GROUP * ITEMS * STRIDE, last = smaller(first + ITEMS * STRIDE, n); \
        int64 stretch = (last - first) / (STREAMS * RUN * STRIDE) * RUN * STRIDE;        \
        for (int64 front = first; front < first + stretch; front += RUN * STRIDE)        \
            UNROLLED for (int visit = 0; visit < STREAMS * RUN; ++visit) {               \
                const int64 at = front + visit / RUN * stretch + visit % RUN * STRIDE;   \
                const int64 count = VECTOR_WIDTH;                                        \
                body                                                                     \
            }                                                                            \
        FOR_PACKS(first + STREAMS * stretch, last, body)                                 \
    }
#else
#define FOR_MY_BATCHES(n, body) \
    FOR_PACKS(GROUP * ITEMS * STRIDE, smaller((GROUP + 1) * ITEMS * STRIDE, n), body)
#endif

// For row kernels. A GPU keeps the first HELD elements of a row in registers between its passes.
#if SIMD
#define HELD 0
#else
#define HELD (BATCH * STRIDE)
#define HOLD(row, cols, rest) load_batch(row + THREAD * VECTOR_WIDTH, cols - THREAD * VECTOR_WIDTH, rest)
#define RELEASE(row, held, cols) store_batch(row + THREAD * VECTOR_WIDTH, held, cols - THREAD * VECTOR_WIDTH)
#endif
