// The GEMM core for GPUs. A work-group computes BLOCK_M x BLOCK_N of C, BLOCK_K of depth at a
// time. While it multiplies one slab from shared memory it fetches the next into registers, so
// each slab needs one barrier.
//
// THREAD_M, THREAD_N   results that one work-item holds, as squares of 4 x 4
// WARP_ROWS            a warp of 32 is WARP_ROWS x WARP_COLS work-items. Their squares interleave,
//                      so that the warp reads shared memory without bank conflicts.
#pragma once
#include "product.h"
#include "number.h"
#include "quad.h"

#define GEMM_THREADS ((BLOCK_M / THREAD_M) * (BLOCK_N / THREAD_N))
#define WARP_COLS (32 / WARP_ROWS)
#define WARPS_ACROSS (BLOCK_N / (WARP_COLS * THREAD_N))
#define A_QUADS (BLOCK_M * BLOCK_K / 4 / GEMM_THREADS)
#define B_QUADS (BLOCK_N * BLOCK_K / 4 / GEMM_THREADS)
// Groups that run together cover this many rows of blocks, and so share A and B in the L2 cache.
#define BAND 8

typedef struct {
    // Transposed. The spare quad spreads the transposing writes over the banks.
    Quad a[2][BLOCK_K][BLOCK_M / 4 + 1];
    Quad b[2][BLOCK_K][BLOCK_N / 4];
} Workspace;

// A quad of a matrix of `rows` x `cols`, with zeros outside it.
FUNCTION Quad fetch(const GLOBAL storage *matrix, int64 stride, int64 row, int64 rows, int64 col,
                    int64 cols)
{
    return load_part(matrix + row * stride + col, row < rows ? cols - col : 0);
}

#ifdef A_TRANSPOSED
#define A_QUADS_ACROSS (BLOCK_M / 4)
#else
#define A_QUADS_ACROSS (BLOCK_K / 4)
#endif
#define A_ROW(i) (THREAD / A_QUADS_ACROSS + (i) * (GEMM_THREADS / A_QUADS_ACROSS))
#define A_COL (THREAD % A_QUADS_ACROSS * 4)
#define B_ROW(i) (THREAD / (BLOCK_N / 4) + (i) * (GEMM_THREADS / (BLOCK_N / 4)))
#define B_COL (THREAD % (BLOCK_N / 4) * 4)

typedef struct { Quad a[A_QUADS], b[B_QUADS]; } Slab;

FUNCTION Slab fetch_edge_slab(Product product, int64 top, int64 left, int64 front)
{
    Slab slab;
    UNROLLED for (int i = 0; i < A_QUADS; ++i)
#ifdef A_TRANSPOSED
        slab.a[i] = fetch(product.a, product.a_stride, front + A_ROW(i), product.k, top + A_COL,
                          product.m);
#else
        slab.a[i] = fetch(product.a, product.a_stride, top + A_ROW(i), product.m, front + A_COL,
                          product.k);
#endif
    UNROLLED for (int i = 0; i < B_QUADS; ++i)
        slab.b[i] = fetch(product.b, product.b_stride, front + B_ROW(i), product.k, left + B_COL,
                          product.n);
    return slab;
}

FUNCTION void share_slab(LOCAL Workspace *space, int side, Slab slab)
{
    UNROLLED for (int i = 0; i < A_QUADS; ++i)
#ifdef A_TRANSPOSED
        space->a[side][A_ROW(i)][A_COL / 4] = slab.a[i];
#else
        UNROLLED for (int p = 0; p < 4; ++p)
            space->a[side][A_COL + p][A_ROW(i) / 4].lane[A_ROW(i) % 4] = slab.a[i].lane[p];
#endif
    UNROLLED for (int i = 0; i < B_QUADS; ++i) space->b[side][B_ROW(i)][B_COL / 4] = slab.b[i];
}

FUNCTION void store_results(Product product, int64 row, int64 col, Quad sum)
{
    GLOBAL storage *to = product.c + row * product.c_stride + col;
    int64 count = row < product.m ? product.n - col : 0;
    bool whole = count >= 4 && quad_aligned(product.c, product.c_stride);
    UNROLLED for (int j = 0; j < 4; ++j) sum.lane[j] *= product.alpha;
    if (product.beta != 0) {
        Quad old = whole ? load_quad(to) : load_part(to, count);
        UNROLLED for (int j = 0; j < 4; ++j) sum.lane[j] += product.beta * old.lane[j];
    }
#ifdef EPILOGUE
    Quad bias = load_part(product.bias + col, count);
    UNROLLED for (int j = 0; j < 4; ++j) sum.lane[j] = EPILOGUE(sum.lane[j] + bias.lane[j]);
#endif
    if (whole) store_quad(to, sum);
    else store_part(to, sum, count);
}

// The block whose first element is at `top`, `left`.
FUNCTION void multiply_region(Product product, LOCAL Workspace *space, int64 top, int64 left)
{
    int warp = THREAD / 32, lane = THREAD % 32;
    int quad_row = warp / WARPS_ACROSS * (WARP_ROWS * THREAD_M / 4) + lane / WARP_COLS;
    int quad_col = warp % WARPS_ACROSS * (WARP_COLS * THREAD_N / 4) + lane % WARP_COLS;

    Quad sum[THREAD_M][THREAD_N / 4];
    UNROLLED for (int i = 0; i < THREAD_M; ++i)
        UNROLLED for (int j = 0; j < THREAD_N; ++j) sum[i][j / 4].lane[j % 4] = 0;

    // Slabs that end by this depth lie wholly inside A and B, and are fetched without a check.
    bool inside = top + BLOCK_M <= product.m && left + BLOCK_N <= product.n &&
                  quad_aligned(product.a, product.a_stride) &&
                  quad_aligned(product.b, product.b_stride);
    int64 unchecked = inside ? product.k : 0;
#ifdef A_TRANSPOSED
    const GLOBAL storage *a = product.a + A_ROW(0) * product.a_stride + top + A_COL;
    int64 a_step = BLOCK_K * product.a_stride;
#else
    const GLOBAL storage *a = product.a + (top + A_ROW(0)) * product.a_stride + A_COL;
    int64 a_step = BLOCK_K;
#endif
    const GLOBAL storage *b = product.b + B_ROW(0) * product.b_stride + left + B_COL;

    Slab slab = fetch_edge_slab(product, top, left, 0);
    int side = 0;
    for (int64 next = BLOCK_K; next - BLOCK_K < product.k; next += BLOCK_K, side ^= 1) {
        share_slab(space, side, slab);
        BARRIER();

        a += a_step;
        b += BLOCK_K * product.b_stride;
        if (next + BLOCK_K <= unchecked) {
            UNROLLED for (int i = 0; i < A_QUADS; ++i)
                slab.a[i] = load_quad(a + i * (GEMM_THREADS / A_QUADS_ACROSS) * product.a_stride);
            UNROLLED for (int i = 0; i < B_QUADS; ++i)
                slab.b[i] = load_quad(b + i * (GEMM_THREADS / (BLOCK_N / 4)) * product.b_stride);
        } else {
            slab = fetch_edge_slab(product, top, left, next);
        }

        UNROLLED_ON_GPU for (int p = 0; p < BLOCK_K; ++p) {
            Quad from_a[THREAD_M / 4], from_b[THREAD_N / 4];
            UNROLLED for (int i = 0; i < THREAD_M / 4; ++i)
                from_a[i] = space->a[side][p][quad_row + i * WARP_ROWS];
            UNROLLED for (int j = 0; j < THREAD_N / 4; ++j)
                from_b[j] = space->b[side][p][quad_col + j * WARP_COLS];
            UNROLLED for (int i = 0; i < THREAD_M; ++i)
                UNROLLED for (int j = 0; j < THREAD_N; ++j)
                    sum[i][j / 4].lane[j % 4] += from_a[i / 4].lane[i % 4] * from_b[j / 4].lane[j % 4];
        }
    }

    UNROLLED_ON_GPU for (int i = 0; i < THREAD_M; ++i)
        UNROLLED_ON_GPU for (int j = 0; j < THREAD_N / 4; ++j)
            store_results(product, top + (quad_row + i / 4 * WARP_ROWS) * 4 + i % 4,
                          left + (quad_col + j * WARP_COLS) * 4, sum[i][j]);
}

FUNCTION int64 blocks_of(int64 m, int64 n) { return ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N); }

// One of the `blocks_of(m, n)` blocks.
FUNCTION void multiply_block(Product product, LOCAL Workspace *space, int64 block)
{
    int64 in_band = BAND * ceil_div(product.n, BLOCK_N), first = block / in_band * BAND;
    int64 height = smaller(ceil_div(product.m, BLOCK_M) - first, BAND);
    block %= in_band;
    int64 top = (first + block % height) * BLOCK_M, left = block / height * BLOCK_N;
#if UPPER_ONLY
    if (top >= left + BLOCK_N) return;
#endif
    multiply_region(product, space, top, left);
}
