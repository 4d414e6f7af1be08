// out = OPERATION(x, y), element by element. `out` may be x itself.
#pragma once
#include "batch.h"

KERNEL(THREADS) binary(int64 n, const GLOBAL storage *x, const GLOBAL storage *y,
                       GLOBAL storage *out)
{
    FOR_MY_BATCHES(n, {
        Batch left = load_batch(x + at, count, 0);
        Batch right = load_batch(y + at, count, 0);
        EACH_NUMBER OF(left) = OPERATION(OF(left), OF(right));
        store_batch(out + at, left, count);
    })
}
