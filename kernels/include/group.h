// Combines the packs of a whole work-group into one real, which every work-item receives.
#pragma once
#include "pack.h"

#define COMBINED(a, b) (maximum ? LARGER(a, b) : (a) + (b))

#if THREADS > 1 && !defined(__OPENCL_VERSION__)
// Of 32 neighbouring threads, also where a wavefront has 64.
FUNCTION real combine_warp(real own, bool maximum)
{
    UNROLLED for (int apart = 16; apart > 0; apart /= 2) {
#ifdef __HIP__
        real other = __shfl_xor(own, apart, 32);
#else
        real other = __shfl_xor_sync(0xFFFFFFFF, own, apart);
#endif
        own = COMBINED(own, other);
    }
    return own;
}
#endif

// `shared` has room for THREADS reals, and THREADS is a power of two.
FUNCTION real combine_group(Pack pack, bool maximum, LOCAL real *shared)
{
    real neutral = maximum ? -INFINITY : 0, own = neutral;
    EACH_LANE {
        Lanes lanes = {pack.lane[lane]};
        UNROLLED for (int i = 0; i < NUMBER_WIDTH; ++i) own = COMBINED(own, lanes.lane[i]);
    }
#if THREADS > 1 && !defined(__OPENCL_VERSION__)
    own = combine_warp(own, maximum);
    if (THREAD % 32 == 0) shared[THREAD / 32] = own;
    BARRIER();
    own = combine_warp(THREAD % 32 < THREADS / 32 ? shared[THREAD % 32] : neutral, maximum);
    BARRIER();
#elif THREADS > 1
    shared[THREAD] = own;
    BARRIER();
    for (int live = THREADS / 2; live > 0; live /= 2) {
        if (THREAD < live) {
            real mine = shared[THREAD], other = shared[THREAD + live];
            shared[THREAD] = COMBINED(mine, other);
        }
        BARRIER();
    }
    own = shared[0];
    BARRIER();
#endif
    return own;
}

#define GROUP_SUM(pack) combine_group(pack, false, shared)
#define GROUP_MAX(pack) combine_group(pack, true, shared)

// Rows are dealt to work-groups ROWS at a time.
#if ROWS == 1
#define FOR_MY_ROWS(rows) const int64 row = GROUP;
#else
#define FOR_MY_ROWS(rows) \
    for (int64 row = GROUP * ROWS; row < smaller((GROUP + 1) * ROWS, rows); ++row)
#endif
