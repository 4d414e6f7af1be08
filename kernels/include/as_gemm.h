// For the variants that turn a convolution into a batch of matrix products.
#pragma once
#include "gemm_core.h"
#include "window.h"

// c[i] = a[i] b[i]. Where `a_step` is 0, all products have the same a.
GEMM_KERNEL multiply(int64 m, int64 n, int64 k, int64 a_step, const GLOBAL real *RESTRICT a,
                     const GLOBAL real *RESTRICT b, GLOBAL real *c)
{
    WORKSPACE space;
    int64 blocks = blocks_of(m, n), i = GROUP / blocks;
    Product product = contiguous_product(m, n, k, 1, 0, a + i * a_step, b + i * k * n, c + i * m * n);
#ifdef A_TRANSPOSED
    product.a_stride = m;
#endif
    multiply_block(product, &space, GROUP % blocks);
}
