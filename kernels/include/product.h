// One matrix product, C = alpha A B + beta C, as the shared GEMM cores take it.
//
// A kernel may define these before it includes a core:
// A_TRANSPOSED   A is stored k x m
// UPPER_ONLY     if 1, results below the diagonal may be left out
// EPILOGUE(x)    applied to each result after the bias, a value for each column, is added
#pragma once
#include "real.h"

typedef struct {
    int64 m, n, k;
    real alpha, beta;
    const GLOBAL storage *a, *b;
    GLOBAL storage *c;
    // Elements from one row to the next.
    int64 a_stride, b_stride, c_stride;
    const GLOBAL storage *bias;
    // Laid out like C, for sums that are not finished. It is C itself unless C has 16 bits.
    GLOBAL real *partial;
} Product;

FUNCTION Product contiguous_product(int64 m, int64 n, int64 k, real alpha, real beta,
                                    const GLOBAL storage *a, const GLOBAL storage *b,
                                    GLOBAL storage *c)
{
    Product product = {m, n, k, alpha, beta, a, b, c, k, n, n, 0, (GLOBAL real *)c};
    return product;
}

// As in BLAS, C is not read when beta is 0, so it may hold anything.
FUNCTION void store_result(GLOBAL storage *c, real sum, real alpha, real beta)
{
    store(c, beta == 0 ? alpha * sum : alpha * sum + beta * load(c));
}
