// out = OPERATION(x, y), element by element. `out` may be x itself.
#pragma once
#include "pack.h"

KERNEL(THREADS) binary(int64 n, const GLOBAL real *x, const GLOBAL real *y, GLOBAL real *out)
{
    FOR_MY_PACKS(n, {
        Pack left = load_next(x + at, count, 0), right = load_next(y + at, count, 0);
        EACH_LANE left.lane[lane] = OPERATION(left.lane[lane], right.lane[lane]);
        store_final(out + at, left, count);
    })
}
