// GEMM for CPU devices: one work-item computes a block of C with the packed SIMD core.
#include "gemm_packed.h"

KERNEL(1) gemm_packed(int64 batch, int64 m, int64 n, int64 k, real alpha, real beta,
                      const GLOBAL storage *a, const GLOBAL storage *b,
                      GLOBAL storage *c, GLOBAL float *wide_c)
{
    LOCAL Workspace space;
    int64 blocks = blocks_of(m, n), matrix = GROUP / blocks;
    Product product = contiguous_product(m, n, k, alpha, beta, a + matrix * m * k,
                                         b + matrix * k * n, c + matrix * m * n);
#if REAL_BYTES == 2
    multiply_block(product, wide_c + matrix * m * n, &space, GROUP % blocks);
#else
    multiply_block(product, product.c, &space, GROUP % blocks);
#endif
}
