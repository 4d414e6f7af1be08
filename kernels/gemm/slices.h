// For the variants that cut the depth into slices, each with products of its own.
#pragma once
#include "helpers.h"
#include "product.h"

// One sum of one slice. `at` is its place in C, of `total` elements. A lone slice needs no adding.
FUNCTION void deliver(real sum, int64 at, int64 total, int64 which, bool is_alone, real alpha,
                      real beta, GLOBAL real *products, GLOBAL storage *c)
{
    if (is_alone) store_result(c + at, sum, alpha, beta);
    else products[which * total + at] = sum;
}

// Always in the same order.
KERNEL(HELPER_THREADS) add_slices(int64 batch, int64 m, int64 n, int64 k, int64 slice, real alpha,
                                  real beta, const GLOBAL real *products, GLOBAL storage *c)
{
    int64 total = batch * m * n, slices = ceil_div(k, slice);
    FOR_MY_ITEMS(at, total) {
        real sum = 0;
        for (int64 i = 0; i < slices; ++i) sum += products[i * total + at];
        store_result(c + at, sum, alpha, beta);
    }
}
