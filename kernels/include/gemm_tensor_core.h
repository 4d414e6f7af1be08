// The GEMM core for NVIDIA's tensor cores. A block computes BLOCK_M x BLOCK_N of C, and each of its
// warps WARP_M x WARP_N of that, with sums in float32. float32 inputs are rounded to TF32.
//
// DEPTH_BYTES   of each row of A, how much one slab holds
// STAGES        slabs in shared memory. While one is multiplied, the others are on their way.
#pragma once
#define BLOCK_K (DEPTH_BYTES / REAL_BYTES)
#include "gemm_gpu.h"
#include "tensor_instructions.h"

#define WARPS_ACROSS (BLOCK_N / WARP_N)
#define GEMM_THREADS (32 * (BLOCK_M / WARP_M) * WARPS_ACROSS)
// Everything moves in chunks of 16 bytes.
#define CHUNK (16 / REAL_BYTES)
#define A_CHUNKS (BLOCK_K / CHUNK)
#define B_CHUNKS (BLOCK_N / CHUNK)
#define STAGE_CHUNKS ((BLOCK_M + BLOCK_N) * A_CHUNKS)
// The spare floats keep the rows that one instruction writes in different banks.
#define TURN_PITCH (WARP_N + 8)

struct alignas(16) Chunk { storage lane[CHUNK]; };
// The stages may pass 48 KiB, which only dynamic shared memory can.
extern __shared__ Chunk stages[];
struct Workspace {};
struct Sums { float at[WARP_M / 16][WARP_N / 8][4]; };

// Chunks change places within their row, so that those which are read together cover every bank.
FUNCTION unsigned place_in_a(unsigned row, unsigned chunk)
{
    return row * A_CHUNKS + (chunk ^ (A_CHUNKS == 4 ? row / 2 % 4 : row % 8));
}

FUNCTION unsigned place_in_b(unsigned row, unsigned chunk)
{
    return BLOCK_M * A_CHUNKS + row * B_CHUNKS + (chunk ^ (REAL_BYTES == 4 ? row % 4 * 2 : row % 8));
}

FUNCTION unsigned address_of(unsigned place)
{
    return (unsigned)__cvta_generic_to_shared(stages) + 16 * place;
}

// Of a matrix of `rows` x `cols`, at any alignment, with zeros outside it.
FUNCTION void fetch_edge_chunk(unsigned place, const storage *matrix, int64 stride, int64 row,
                               int64 rows, int64 col, int64 cols)
{
    const storage *from = matrix + row * stride + col;
    int64 count = row < rows ? cols - col : 0;
    if (count >= CHUNK && rows_aligned(from, 0, CHUNK)) return copy_async(address_of(place), from);
    Chunk chunk;
    UNROLLED for (int i = 0; i < CHUNK; ++i) chunk.lane[i] = i < count ? from[i] : 0;
    stages[place] = chunk;
}

FUNCTION void fetch_edge_slab(Product product, Corner corner, int64 front, unsigned stage)
{
    if (front < product.k) {
        ROLLED for (unsigned i = THREAD; i < BLOCK_M * A_CHUNKS; i += GEMM_THREADS)
            fetch_edge_chunk(stage + place_in_a(i / A_CHUNKS, i % A_CHUNKS), product.a,
                             product.a_stride, corner.top + i / A_CHUNKS, product.m,
                             front + i % A_CHUNKS * CHUNK, product.k);
        ROLLED for (unsigned i = THREAD; i < BLOCK_K * B_CHUNKS; i += GEMM_THREADS)
            fetch_edge_chunk(stage + place_in_b(i / B_CHUNKS, i % B_CHUNKS), product.b,
                             product.b_stride, front + i / B_CHUNKS, product.k,
                             corner.left + i % B_CHUNKS * CHUNK, product.n);
    }
    // An empty group too, so that waiting counts the same at the end.
    commit_copies();
}

// `a` and `b` point at this thread's first chunk of each.
FUNCTION void fetch_whole_slab(Product product, const storage *a, const storage *b, unsigned stage)
{
    UNROLLED for (int row = 0; row < BLOCK_M; row += GEMM_THREADS / A_CHUNKS)
        copy_async(address_of(stage + place_in_a(threadIdx.x / A_CHUNKS + row, threadIdx.x % A_CHUNKS)),
                   a + row * product.a_stride);
    UNROLLED for (int row = 0; row < BLOCK_K; row += GEMM_THREADS / B_CHUNKS)
        copy_async(address_of(stage + place_in_b(threadIdx.x / B_CHUNKS + row, threadIdx.x % B_CHUNKS)),
                   b + row * product.b_stride);
    commit_copies();
}

// `top` and `left` are the warp's, within the block.
FUNCTION void multiply_slab(Sums &sums, unsigned stage, unsigned top, unsigned left)
{
    unsigned lane = threadIdx.x % 32;
    UNROLLED for (int step = 0; step < A_CHUNKS / 2; ++step) {
        unsigned a[WARP_M / 16][4], b[WARP_N / 4];
        UNROLLED for (int i = 0; i < WARP_M / 16; ++i) {
            unsigned place = place_in_a(top + lane % 16, 2 * step + lane / 16) + 16 * i * A_CHUNKS;
            LOAD_MATRICES("", a[i], address_of(stage + place));
        }
#if REAL_BYTES == 4
        UNROLLED for (int i = 0; i < WARP_M / 4; ++i)
            a[i / 4][i % 4] = rounded_to_tf32(__uint_as_float(a[i / 4][i % 4]));
        // ldmatrix can only transpose 16-bit elements.
        UNROLLED for (int j = 0; j < WARP_N / 4; ++j) {
            unsigned col = left + j / 2 * 8 + lane / 4;
            unsigned place = place_in_b(lane % 4, col / CHUNK) + (8 * step + j % 2 * 4) * B_CHUNKS;
            b[j] = rounded_to_tf32(stages[stage + place].lane[col % CHUNK]);
        }
#else
        UNROLLED for (int j = 0; j < WARP_N / 16; ++j) {
            unsigned place = place_in_b(lane % 16, left / CHUNK + 2 * j + lane / 16);
            LOAD_MATRICES(".trans", b + 4 * j, address_of(stage + place + 16 * step * B_CHUNKS));
        }
#endif
        UNROLLED for (int i = 0; i < WARP_M / 16; ++i)
            UNROLLED for (int j = 0; j < WARP_N / 8; ++j) multiply_add(sums.at[i][j], a[i], b + 2 * j);
    }
}

// A lane holds pairs from many rows. They go through shared memory, to be stored along rows.
FUNCTION void store_sums(Product product, Sums &sums, int64 top, int64 left)
{
    unsigned lane = threadIdx.x % 32;
    float *turned = (float *)stages + threadIdx.x / 32 * 16 * TURN_PITCH;
    UNROLLED for (int i = 0; i < WARP_M / 16; ++i) {
        UNROLLED for (int j = 0; j < WARP_N / 4; ++j) {
            float *pair = sums.at[i][j / 2] + j % 2 * 2;
            *(float2 *)(turned + (lane / 4 + j % 2 * 8) * TURN_PITCH + j / 2 * 8 + lane % 4 * 2) =
                make_float2(pair[0], pair[1]);
        }
        __syncwarp();
        ROLLED for (unsigned at = lane * QUAD; at < 16 * WARP_N; at += 32 * QUAD)
            store_results(product, top + 16 * i + at / WARP_N, left + at % WARP_N,
                          *(Quad *)(turned + at / WARP_N * TURN_PITCH + at % WARP_N));
        __syncwarp();
    }
}

FUNCTION unsigned stage_after(unsigned stage)
{
    return stage == (STAGES - 1) * STAGE_CHUNKS ? 0 : stage + STAGE_CHUNKS;
}

FUNCTION void multiply_block(Product product, Workspace *, int64 block)
{
    Corner corner = corner_of(product, block);
    unsigned warp = threadIdx.x / 32;
    unsigned top = warp / WARPS_ACROSS * WARP_M, left = warp % WARPS_ACROSS * WARP_N;
    Sums sums = {};
    ROLLED for (int slab = 0; slab < STAGES - 1; ++slab)
        fetch_edge_slab(product, corner, slab * BLOCK_K, slab * STAGE_CHUNKS);

    // The slab to fetch, the stage that it goes into, and the stage to multiply.
    int64 next = STAGES - 1;
    unsigned spare = (STAGES - 1) * STAGE_CHUNKS, ready = 0;
    const storage *a = product.a + (corner.top + THREAD / A_CHUNKS) * product.a_stride +
                       next * BLOCK_K + THREAD % A_CHUNKS * CHUNK;
    const storage *b = product.b + (next * BLOCK_K + THREAD / B_CHUNKS) * product.b_stride +
                       corner.left + THREAD % B_CHUNKS * CHUNK;
    // The main loop, with no test of an edge.
    int64 whole = is_inside(product, corner, CHUNK) ? product.k / BLOCK_K : 0;
    ROLLED for (; next < whole; ++next) {
        await_copies<STAGES - 2>();
        __syncthreads();
        fetch_whole_slab(product, a, b, spare);
        a += BLOCK_K;
        b += BLOCK_K * product.b_stride;
        multiply_slab(sums, ready, top, left);
        ready = stage_after(spare = ready);
    }
    ROLLED for (; (next - (STAGES - 1)) * BLOCK_K < product.k; ++next) {
        await_copies<STAGES - 2>();
        __syncthreads();
        fetch_edge_slab(product, corner, next * BLOCK_K, spare);
        multiply_slab(sums, ready, top, left);
        ready = stage_after(spare = ready);
    }
    __syncthreads();
    store_sums(product, sums, corner.top + top, corner.left + left);
}
