// Combines the packs of a whole work-group into one real, which every work-item receives.
#pragma once
#include "pack.h"

// `shared` has room for THREADS reals, and THREADS is a power of two.
FUNCTION real combine_group(Pack pack, bool maximum, LOCAL real *shared)
{
    real own = maximum ? -INFINITY : 0;
    EACH_LANE {
        Lanes lanes = {pack.lane[lane]};
        UNROLLED for (int i = 0; i < NUMBER_WIDTH; ++i)
            own = maximum ? LARGER(own, lanes.lane[i]) : own + lanes.lane[i];
    }
#if THREADS > 1
    shared[THREAD] = own;
    BARRIER();
    for (int live = THREADS / 2; live > 0; live /= 2) {
        if (THREAD < live) {
            real mine = shared[THREAD], other = shared[THREAD + live];
            shared[THREAD] = maximum ? LARGER(mine, other) : mine + other;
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
