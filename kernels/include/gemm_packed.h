// The GEMM core for CPU devices. A work-group is one work-item, so one thread, and computes a
// block of C of at most BLOCK_M x BLOCK_N. For each BLOCK_K of depth it packs its part of B into
// panels that stay in the L2 cache, then passes slivers of A, which stay in L1, over them.
//
// VECTOR_WIDTH   elements in one SIMD register
// TILE_M         rows of C held in registers
// TILE_VECTORS   registers across one of those rows
#pragma once
#include "number.h"
#include "product.h"

#define GEMM_THREADS 1
#define TILE_N (TILE_VECTORS * VECTOR_WIDTH)
#define UNROLL 8
// One more cache line keeps the rows of a sliver out of each other's cache sets.
#define SLIVER_STRIDE (BLOCK_K + LINE)
// Rows of B to fetch ahead of the one being packed.
#define PACK_AHEAD 6

typedef struct {
    vector panels[BLOCK_N / TILE_N][BLOCK_K][TILE_VECTORS];
    vector sliver[TILE_M * SLIVER_STRIDE / VECTOR_WIDTH];
} Workspace;

FUNCTION void pack_b(LOCAL Workspace *space, const GLOBAL storage *b, int64 stride, int depth,
                     int cols)
{
    int whole = cols / TILE_N;
    for (int p = 0; p < depth; ++p, b += stride) {
        for (int panel = 0; panel < whole; ++panel)
            UNROLLED for (int v = 0; v < TILE_VECTORS; ++v) {
                const GLOBAL storage *from = b + panel * TILE_N + v * VECTOR_WIDTH;
                if (v * VECTOR_WIDTH % LINE == 0) PREFETCH(from + PACK_AHEAD * stride);
                space->panels[panel][p][v] = load_vector(from, VECTOR_WIDTH, 0);
            }
        if (whole * TILE_N < cols)
            ROLLED for (int v = 0, col = whole * TILE_N; v < TILE_VECTORS; ++v, col += VECTOR_WIDTH)
                space->panels[whole][p][v] = load_vector(b + col, cols - col, 0);
    }
}

#ifdef A_TRANSPOSED
#define SLIVER_AT(i, p) ((p) * TILE_M + (i))
#else
#define SLIVER_AT(i, p) ((i) * SLIVER_STRIDE + (p))
#endif

// Copies TILE_M rows of A. Past the last row it repeats that row, whose results are dropped.
FUNCTION void pack_a(LOCAL real *sliver, Product product, int64 row, int rows, int64 front,
                     int depth)
{
#ifdef A_TRANSPOSED
    const GLOBAL storage *from = product.a + front * product.a_stride + row;
    for (int p = 0; p < depth; ++p, from += product.a_stride) {
        PREFETCH(from + 2 * TILE_M);
        if (rows == TILE_M)
            UNROLLED for (int i = 0; i < TILE_M; ++i) sliver[SLIVER_AT(i, p)] = load(from + i);
        else
            for (int i = 0; i < TILE_M; ++i) sliver[SLIVER_AT(i, p)] = load(from + min(i, rows - 1));
    }
#else
    ROLLED for (int i = 0; i < TILE_M; ++i) {
        const GLOBAL storage *from = product.a + (row + min(i, rows - 1)) * product.a_stride + front;
        LOCAL vector *to = (LOCAL vector *)(sliver + SLIVER_AT(i, 0));
        int p = 0;
        for (; p + VECTOR_WIDTH <= depth; p += VECTOR_WIDTH)
            *to++ = load_vector(from + p, VECTOR_WIDTH, 0);
        if (p < depth) *to = load_vector(from + p, depth - p, 0);
    }
#endif
}

// Adds one slab of depth to up to a vector of C. Until the last slab, sums are kept unrounded.
FUNCTION void accumulate(Product product, int64 row, int64 col, int count,
                         vector sum, bool first, bool last)
{
    int64 at = row * product.c_stride + col;
    sum *= product.alpha;
    if (!first) sum += load_reals(product.partial + at, count, 0);
    else if (product.beta != 0) sum += product.beta * load_vector(product.c + at, count, 0);
    if (!last) {
        store_reals(product.partial + at, sum, count);
        return;
    }
#ifdef EPILOGUE
    sum = EPILOGUE(sum + load_vector(product.bias + col, count, 0));
#endif
    store_vector(product.c + at, sum, count);
}

#define STEP(p)                                                                    \
    UNROLLED for (int i = 0; i < TILE_M; ++i)                                      \
        UNROLLED for (int v = 0; v < TILE_VECTORS; ++v)                            \
            sum[i][v] += sliver[SLIVER_AT(i, p)] * panel[p][v];

FUNCTION void multiply_tile(Product product, const LOCAL real *sliver,
                            LOCAL vector (*panel)[TILE_VECTORS], const GLOBAL storage *ahead,
                            int64 front, int depth, int64 row, int rows,
                            int64 col, int cols)
{
    vector sum[TILE_M][TILE_VECTORS];
    UNROLLED for (int i = 0; i < TILE_M; ++i) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; ++v) sum[i][v] = 0;
        PREFETCH(product.partial + (row + i) * product.c_stride + col);
        PREFETCH(product.partial + (row + i) * product.c_stride + col + TILE_N - 1);
    }

    int64 p = 0;
    ROLLED for (; p + UNROLL <= depth; p += UNROLL) {
        PREFETCH(ahead + p);
        UNROLLED for (int u = 0; u < UNROLL; ++u) STEP(p + u)
    }
    ROLLED for (; p < depth; ++p) STEP(p)

    bool first = front == 0, last = front + depth == product.k;
    if (rows == TILE_M && cols >= TILE_N) {
        UNROLLED for (int i = 0; i < TILE_M; ++i)
            UNROLLED for (int v = 0; v < TILE_VECTORS; ++v)
                accumulate(product, row + i, col + v * VECTOR_WIDTH, VECTOR_WIDTH,
                           sum[i][v], first, last);
        return;
    }
    // A copy, because indexing `sum` with a variable would move it out of the registers.
    vector edge[TILE_M][TILE_VECTORS];
    UNROLLED for (int i = 0; i < TILE_M; ++i)
        UNROLLED for (int v = 0; v < TILE_VECTORS; ++v) edge[i][v] = sum[i][v];
    ROLLED for (int i = 0; i < rows; ++i)
        ROLLED for (int j = 0; j < cols && j < TILE_N; j += VECTOR_WIDTH)
            accumulate(product, row + i, col + j, cols - j, edge[i][j / VECTOR_WIDTH],
                       first, last);
}

// Rows `top` to `bottom` of `cols` columns from `left`.
FUNCTION void multiply_region(Product product, LOCAL Workspace *space,
                              int64 top, int64 bottom, int64 left, int cols)
{
    LOCAL real *sliver = (LOCAL real *)space->sliver;
    for (int64 front = 0; front < product.k; front += BLOCK_K) {
        int depth = smaller(product.k - front, BLOCK_K);
        pack_b(space, product.b + front * product.b_stride + left, product.b_stride, depth, cols);
        for (int64 row = top; row < bottom; row += TILE_M) {
            int rows = smaller(bottom - row, TILE_M);
            pack_a(sliver, product, row, rows, front, depth);
            for (int panel = 0; panel * TILE_N < cols; ++panel) {
                const GLOBAL storage *ahead = product.a;
#ifndef A_TRANSPOSED
                ahead += (row + TILE_M) * product.a_stride + front;
                // Each of the first tiles fetches one row of the next sliver, a little at a time.
                ahead += min(panel, TILE_M - 1) * product.a_stride;
#endif
#if UPPER_ONLY
                if (left + (panel + 1) * TILE_N <= row) continue;
#endif
                multiply_tile(product, sliver, space->panels[panel], ahead, front, depth, row,
                              rows, left + panel * TILE_N, cols - panel * TILE_N);
            }
        }
    }
}

FUNCTION int64 blocks_of(int64 m, int64 n) { return ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N); }

// One of the `blocks_of(m, n)` blocks. They are evened out, so that no thread is left waiting.
FUNCTION void multiply_block(Product product, LOCAL Workspace *space,
                             int64 block)
{
    int64 down = ceil_div(product.m, BLOCK_M), across = ceil_div(product.n, BLOCK_N);
    int64 row = block / across, col = block % across;
#if UPPER_ONLY
    // Tall and short columns alternate, because threads are dealt runs of neighbouring blocks.
    col = col % 2 ? col / 2 : across - 1 - col / 2;
#endif
    int64 left = share_start(product.n, TILE_N, col, across);
    int64 right = share_start(product.n, TILE_N, col + 1, across);
    int64 top = share_start(product.m, TILE_M, row, down);
    int64 bottom = share_start(product.m, TILE_M, row + 1, down);
#if UPPER_ONLY
    bottom = smaller(bottom, right);
#endif
    if (top < bottom) multiply_region(product, space, top, bottom, left, right - left);
}
