// What the GEMM cores for GPUs share: where a block lies, and how results go out.
#pragma once
#include "number.h"
#include "product.h"
#include "quad.h"

// Groups that run together cover this many rows of blocks, and so share A and B in the L2 cache.
#define BAND 8

typedef struct { int64 top, left; } Corner;

FUNCTION int64 blocks_of(int64 m, int64 n) { return ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N); }

// Of one of the `blocks_of(m, n)` blocks.
FUNCTION Corner corner_of(Product product, int64 block)
{
    int64 in_band = BAND * ceil_div(product.n, BLOCK_N), first = block / in_band * BAND;
    int64 height = smaller(ceil_div(product.m, BLOCK_M) - first, BAND);
    block %= in_band;
    Corner corner = {(first + block % height) * BLOCK_M, block / height * BLOCK_N};
    return corner;
}

// Whether the block lies wholly inside C, and A and B can be read `width` elements at a time.
FUNCTION bool is_inside(Product product, Corner corner, int width)
{
    return corner.top + BLOCK_M <= product.m && corner.left + BLOCK_N <= product.n &&
           rows_aligned(product.a, product.a_stride, width) &&
           rows_aligned(product.b, product.b_stride, width);
}

FUNCTION void store_results(Product product, int64 row, int64 col, Quad sum)
{
    GLOBAL storage *to = product.c + row * product.c_stride + col;
    int64 count = row < product.m ? product.n - col : 0;
    EACH_OF_QUAD(j) sum.lane[j] *= product.alpha;
    if (product.beta != 0) {
        Quad old = load_part(to, count);
        EACH_OF_QUAD(j) sum.lane[j] += product.beta * old.lane[j];
    }
#ifdef EPILOGUE
    Quad bias = load_part(product.bias + col, count);
    EACH_OF_QUAD(j) sum.lane[j] = EPILOGUE(sum.lane[j] + bias.lane[j]);
#endif
    store_part(to, sum, count);
}
