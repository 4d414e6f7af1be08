// The GEMM core for any GPU. A work-group computes BLOCK_M x BLOCK_N of C, BLOCK_K of depth at a
// time. While it multiplies one slab from shared memory it fetches the next into registers, so
// each slab needs one barrier.
//
// THREAD_M, THREAD_N   results that one work-item holds, as squares of QUAD x QUAD
// WARP_ROWS            a warp of 32 is WARP_ROWS x WARP_COLS work-items. Their squares interleave,
//                      so that the warp reads shared memory without bank conflicts.
#pragma once
#include "gemm_gpu.h"

#define GEMM_THREADS ((BLOCK_M / THREAD_M) * (BLOCK_N / THREAD_N))
#define WARP_COLS (32 / WARP_ROWS)
#define WARPS_ACROSS (BLOCK_N / (WARP_COLS * THREAD_N))
#define A_QUADS (BLOCK_M * BLOCK_K / QUAD / GEMM_THREADS)
#define B_QUADS (BLOCK_N * BLOCK_K / QUAD / GEMM_THREADS)

#ifdef A_TRANSPOSED
#define A_QUADS_ACROSS (BLOCK_M / QUAD)
#else
#define A_QUADS_ACROSS (BLOCK_K / QUAD)
#endif
#define B_QUADS_ACROSS (BLOCK_N / QUAD)
// The rows of a slab that a work-item's quads lie apart.
#define A_APART (GEMM_THREADS / A_QUADS_ACROSS)
#define B_APART (GEMM_THREADS / B_QUADS_ACROSS)
#define A_ROW(i) (THREAD / A_QUADS_ACROSS + (i) * A_APART)
#define A_COL (THREAD % A_QUADS_ACROSS * QUAD)
#define B_ROW(i) (THREAD / B_QUADS_ACROSS + (i) * B_APART)
#define B_COL (THREAD % B_QUADS_ACROSS * QUAD)
// Spare quads after each QUAD depths of A, so that one transposing write meets each bank once.
#define SKEW ((8 * QUAD + BLOCK_K - 1) / BLOCK_K)
#define A_AT(side, p, quad) space->a[side][(p) / QUAD][(p) % QUAD * (BLOCK_M / QUAD) + (quad)]

typedef struct {
    // Transposed.
    Quad a[2][BLOCK_K / QUAD][BLOCK_M + SKEW];
    Quad b[2][BLOCK_K][B_QUADS_ACROSS];
} Workspace;

typedef struct { Quad a[A_QUADS], b[B_QUADS]; } Slab;
typedef struct { Quad at[THREAD_M][THREAD_N / QUAD]; } Sums;

// `a` and `b` point at this work-item's first quad of each. Of the block, `rows` x `cols` and
// `depth` lie inside the matrices. The rest is zeros.
FUNCTION Slab fetch_edge_slab(Product product, const GLOBAL storage *a, const GLOBAL storage *b,
                              int rows, int cols, int depth)
{
    Slab slab;
    UNROLLED for (int i = 0; i < A_QUADS; ++i)
#ifdef A_TRANSPOSED
        slab.a[i] = load_part(a + i * A_APART * product.a_stride, A_ROW(i) < depth ? rows - A_COL : 0);
#else
        slab.a[i] = load_part(a + i * A_APART * product.a_stride, A_ROW(i) < rows ? depth - A_COL : 0);
#endif
    UNROLLED for (int i = 0; i < B_QUADS; ++i)
        slab.b[i] = load_part(b + i * B_APART * product.b_stride, B_ROW(i) < depth ? cols - B_COL : 0);
    return slab;
}

FUNCTION void share_slab(LOCAL Workspace *space, int side, Slab slab)
{
    UNROLLED for (int i = 0; i < A_QUADS; ++i)
#ifdef A_TRANSPOSED
        A_AT(side, A_ROW(i), A_COL / QUAD) = slab.a[i];
#else
        EACH_OF_QUAD(p)
            A_AT(side, A_COL + p, A_ROW(i) / QUAD).lane[A_ROW(i) % QUAD] = slab.a[i].lane[p];
#endif
    UNROLLED for (int i = 0; i < B_QUADS; ++i) space->b[side][B_ROW(i)][B_COL / QUAD] = slab.b[i];
    BARRIER();
}

FUNCTION void multiply_slab(Sums *sums, LOCAL Workspace *space, int side, int quad_row, int quad_col)
{
    UNROLLED_ON_GPU for (int p = 0; p < BLOCK_K; ++p) {
        Quad from_a[THREAD_M / QUAD], from_b[THREAD_N / QUAD];
        UNROLLED for (int i = 0; i < THREAD_M / QUAD; ++i)
            from_a[i] = A_AT(side, p, quad_row + i * WARP_ROWS);
        UNROLLED for (int j = 0; j < THREAD_N / QUAD; ++j)
            from_b[j] = space->b[side][p][quad_col + j * WARP_COLS];
        UNROLLED for (int i = 0; i < THREAD_M; ++i)
            UNROLLED for (int j = 0; j < THREAD_N; ++j)
                sums->at[i][j / QUAD].lane[j % QUAD] +=
                    from_a[i / QUAD].lane[i % QUAD] * from_b[j / QUAD].lane[j % QUAD];
    }
}

#ifdef A_TRANSPOSED
#define A_STEP product.a_stride
#else
#define A_STEP 1
#endif

// The first slab is the short one. So a block that is `whole` tests no edge in the loop.
FUNCTION void multiply_slabs(Sums *sums, Product product, LOCAL Workspace *space, Corner corner,
                             int quad_row, int quad_col, bool whole)
{
#ifdef A_TRANSPOSED
    const GLOBAL storage *a = product.a + A_ROW(0) * product.a_stride + corner.top + A_COL;
#else
    const GLOBAL storage *a = product.a + (corner.top + A_ROW(0)) * product.a_stride + A_COL;
#endif
    const GLOBAL storage *b = product.b + B_ROW(0) * product.b_stride + corner.left + B_COL;
    int rows = smaller(product.m - corner.top, BLOCK_M);
    int cols = smaller(product.n - corner.left, BLOCK_N);
    int first = (product.k - 1) % BLOCK_K + 1, side = 0;
    Slab slab = fetch_edge_slab(product, a, b, rows, cols, first);
    a += first * A_STEP;
    b += first * product.b_stride;

    ROLLED for (int64 left = product.k - first; left >= 0; left -= BLOCK_K, side ^= 1) {
        share_slab(space, side, slab);
        if (left && whole) {
            UNROLLED for (int i = 0; i < A_QUADS; ++i)
                slab.a[i] = load_quad(a + i * A_APART * product.a_stride);
            UNROLLED for (int i = 0; i < B_QUADS; ++i)
                slab.b[i] = load_quad(b + i * B_APART * product.b_stride);
        } else if (left) {
            slab = fetch_edge_slab(product, a, b, rows, cols, BLOCK_K);
        }
        a += BLOCK_K * A_STEP;
        b += BLOCK_K * product.b_stride;
        multiply_slab(sums, space, side, quad_row, quad_col);
    }
}

FUNCTION void multiply_region(Product product, LOCAL Workspace *space, Corner corner)
{
    int warp = THREAD / 32, lane = THREAD % 32;
    int quad_row = warp / WARPS_ACROSS * (WARP_ROWS * THREAD_M / QUAD) + lane / WARP_COLS;
    int quad_col = warp % WARPS_ACROSS * (WARP_COLS * THREAD_N / QUAD) + lane % WARP_COLS;
    Sums sums;
    UNROLLED for (int i = 0; i < THREAD_M; ++i)
        UNROLLED for (int j = 0; j < THREAD_N; ++j) sums.at[i][j / QUAD].lane[j % QUAD] = 0;

    if (is_inside(product, corner, QUAD) && product.k * A_STEP % QUAD == 0)
        multiply_slabs(&sums, product, space, corner, quad_row, quad_col, true);
    else
        multiply_slabs(&sums, product, space, corner, quad_row, quad_col, false);

    UNROLLED_ON_GPU for (int i = 0; i < THREAD_M; ++i)
        UNROLLED_ON_GPU for (int j = 0; j < THREAD_N / QUAD; ++j)
            store_results(product, corner.top + (quad_row + i / QUAD * WARP_ROWS) * QUAD + i % QUAD,
                          corner.left + (quad_col + j * WARP_COLS) * QUAD, sums.at[i][j]);
}

FUNCTION void multiply_block(Product product, LOCAL Workspace *space, int64 block)
{
    Corner corner = corner_of(product, block);
#if UPPER_ONLY
    if (corner.top >= corner.left + BLOCK_N) return;
#endif
    multiply_region(product, space, corner);
}
