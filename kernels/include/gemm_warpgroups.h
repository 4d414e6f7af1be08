// The GEMM core for sm_90, in 16-bit floats with sums in float32. Each block stays on its SM, and
// computes tiles of BLOCK_M x BLOCK_N in turn. One thread of its first warpgroup has the copy engine
// fetch slabs of A and B. Each other warpgroup multiplies 64 rows of the tile.
//
// STAGES    slabs in shared memory. The next tile's are fetched while this one's results go out.
// CLUSTER   blocks whose tiles lie one below the other. Each fetches a part of B for them all.
// BAND      clusters that run together cover this many rows of tiles, and so share the L2 cache
#pragma once
#include "product.h"
#include "warpgroup_instructions.h"

#define MULTIPLYING_WARPS (BLOCK_M / 16)
#define GEMM_THREADS (128 + 32 * MULTIPLYING_WARPS)
#define GEMM_KERNEL extern "C" __global__ void __launch_bounds__(GEMM_THREADS, 1)
// A row of every box is 128 bytes, the width of the swizzle.
#define BOX_COLS 64
#define A_BYTES (BLOCK_M * 128)
#define B_BOX_BYTES (BOX_COLS * 128)
#define B_BOXES (BLOCK_N / BOX_COLS)
#define STAGE_BYTES (A_BYTES + B_BOXES * B_BOX_BYTES)
// A warp stores its 16 rows a box at a time, from two buffers in turn.
#define C_BOX_BYTES (16 * 128)
// Only the largest tile needs more registers than an even share.
#define MOVES_REGISTERS (BLOCK_M * BLOCK_N == 128 * 256)

extern __shared__ unsigned char room[];

struct Maps { const TensorMap &a, &b, &c; };

// The stages are a ring. `parity` says which phase of their barriers this lap is.
struct Ring {
    unsigned start, stage, parity;

    __device__ unsigned slab() const { return start + stage * STAGE_BYTES; }
    __device__ unsigned results() const { return start + STAGES * STAGE_BYTES; }
    __device__ unsigned filled() const
    {
        return results() + MULTIPLYING_WARPS * 2 * C_BOX_BYTES + 16 * stage;
    }
    __device__ unsigned emptied() const { return filled() + 8; }
    __device__ void advance()
    {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

// A cluster's tiles count as one.
struct Tiles {
    unsigned down, across, count, slabs;

    __device__ Tiles(Product product, int64 batch)
        : down(ceil_div(product.m, CLUSTER * BLOCK_M)), across(ceil_div(product.n, BLOCK_N)),
          count(batch * down * across), slabs(ceil_div(product.k, BOX_COLS)) {}

    // Of this block's part. It may lie below the matrix, where loads give zeros and stores nothing.
    __device__ Place corner(unsigned tile) const
    {
        unsigned matrix = tile / (down * across), in_matrix = tile % (down * across);
        unsigned first = in_matrix / (BAND * across) * BAND, in_band = in_matrix % (BAND * across);
        unsigned height = min(down - first, (unsigned)BAND);
        unsigned row = (first + in_band % height) * CLUSTER + blockIdx.x % CLUSTER;
        return {int(in_band / height * BLOCK_N), int(row * BLOCK_M), int(matrix)};
    }
};

#define FOR_MY_TILES(tile, tiles) \
    ROLLED for (unsigned tile = blockIdx.x / CLUSTER; tile < tiles.count; tile += gridDim.x / CLUSTER)

FUNCTION void fetch_slab(Maps maps, Place corner, int front, Ring ring)
{
    arrive_expecting(ring.filled(), STAGE_BYTES);
    load_box(maps.a, {front, corner.row, corner.matrix}, ring.slab(), ring.filled());
    UNROLLED for (int i = 0; i < B_BOXES / CLUSTER; ++i) {
        int box = i * CLUSTER + blockIdx.x % CLUSTER;
        Place at = {corner.col + box * BOX_COLS, front, corner.matrix};
        unsigned to = ring.slab() + A_BYTES + box * B_BOX_BYTES;
        if (CLUSTER == 1) load_box(maps.b, at, to, ring.filled());
        else multicast_box(maps.b, at, to, ring.filled(), (1 << CLUSTER) - 1);
    }
}

FUNCTION void fetch_tiles(Maps maps, Tiles tiles, Ring ring)
{
    FOR_MY_TILES(tile, tiles) {
        Place corner = tiles.corner(tile);
        ROLLED for (unsigned slab = 0; slab < tiles.slabs; ++slab, ring.advance()) {
            // The phase before a barrier's first counts as over, so the first lap does not wait.
            await_phase(ring.emptied(), ring.parity ^ 1);
            fetch_slab(maps, corner, slab * BOX_COLS, ring);
        }
    }
}

// Every block of the cluster writes into this block's stage, so each is told.
FUNCTION void release_stage(unsigned emptied)
{
    if (threadIdx.x % 32 < CLUSTER) arrive_in_block(emptied, threadIdx.x % 32);
}

FUNCTION void multiply_tile(float *sums, unsigned slabs, unsigned warp, Ring &ring)
{
    unsigned emptied = 0;
    ROLLED for (unsigned slab = 0; slab < slabs; ++slab, ring.advance()) {
        uint64 a = descriptor_of(ring.slab() + warp / 4 * 64 * 128, 0);
        uint64 b = descriptor_of(ring.slab() + A_BYTES, B_BOX_BYTES);
        await_phase(ring.filled(), ring.parity);
        fence_for_multiplies();
        // A step is 32 bytes along A's rows and 16 of B's rows. Descriptors count 16 bytes as one.
        UNROLLED for (int step = 0; step < BOX_COLS / 16; ++step)
            start_multiply(sums, a + 2 * step, b + 128 * step, slab || step);
        commit_multiplies();
        // This slab keeps the tensor cores busy while the one before is given back.
        await_multiplies<1>();
        if (slab) release_stage(emptied);
        emptied = ring.emptied();
    }
    await_multiplies<0>();
    release_stage(emptied);
    // The compiler must not read a sum before the wait.
    UNROLLED for (int i = 0; i < BLOCK_N / 2; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// Of each 8 columns, a lane holds a pair in one row, and then the pair 8 rows below.
FUNCTION int row_of_sum(int i) { return threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
FUNCTION int col_of_sum(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

FUNCTION void finish_sums(Product product, Place corner, float *sums)
{
    int rows = product.m - corner.row, cols = product.n - corner.col;
    UNROLLED for (int i = 0; i < BLOCK_N / 2; ++i) sums[i] *= product.alpha;
    if (product.beta != 0) {
        const storage *old =
            product.c + (corner.matrix * product.m + corner.row) * product.c_stride + corner.col;
        UNROLLED for (int i = 0; i < BLOCK_N / 2; ++i)
            if (row_of_sum(i) < rows && col_of_sum(i) < cols)
                sums[i] += product.beta * load(old + row_of_sum(i) * product.c_stride + col_of_sum(i));
    }
#ifdef EPILOGUE
    const storage *bias = product.bias + corner.col;
    UNROLLED for (int i = 0; i < BLOCK_N / 2; ++i)
        sums[i] = EPILOGUE(sums[i] + (col_of_sum(i) < cols ? load(bias + col_of_sum(i)) : 0));
#endif
}

FUNCTION void store_sums(const TensorMap &c, Place corner, const float *sums, unsigned buffers)
{
    unsigned lane = threadIdx.x % 32;
    UNROLLED for (int box = 0; box < B_BOXES; ++box) {
        unsigned buffer = buffers + box % 2 * C_BOX_BYTES;
        if (lane == 0) await_stores<1>();
        __syncwarp();
        UNROLLED for (int part = 0; part < BOX_COLS / 16; ++part) {
            const float *eight = sums + 32 * box + 8 * part;
            unsigned pairs[4], chunk = 2 * part + lane / 16;
            UNROLLED for (int i = 0; i < 4; ++i) pairs[i] = narrowed_pair(eight[2 * i], eight[2 * i + 1]);
            store_matrices(buffer + lane % 16 * 128 + (chunk ^ lane % 8) * 16, pairs);
        }
        fence_for_copies();
        __syncwarp();
        if (lane == 0) store_box(c, {corner.col + box * BOX_COLS, corner.row, corner.matrix}, buffer);
    }
}

// `warp` counts from the first one that multiplies.
FUNCTION void multiply_tiles(Product product, Maps maps, Tiles tiles, unsigned warp, Ring ring)
{
    float sums[BLOCK_N / 2] = {};
    FOR_MY_TILES(tile, tiles) {
        Place corner = tiles.corner(tile);
        corner.row += 16 * warp;
        multiply_tile(sums, tiles.slabs, warp, ring);
        finish_sums(product, corner, sums);
        store_sums(maps.c, corner, sums, ring.results() + warp * 2 * C_BOX_BYTES);
    }
    await_stores<0>();
}

FUNCTION void multiply_matrices(Product product, int64 batch, Maps maps)
{
    // A swizzle repeats every 1,024 bytes of the address.
    Ring ring = {((unsigned)__cvta_generic_to_shared(room) + 1023) & ~1023u, 0, 0};
    if (threadIdx.x == 0) {
        prefetch_map(maps.a), prefetch_map(maps.b), prefetch_map(maps.c);
        for (Ring each = ring; !each.parity; each.advance()) {
            init_barrier(each.filled(), 1);
            init_barrier(each.emptied(), CLUSTER * MULTIPLYING_WARPS);
        }
        fence_for_copies();
    }
    Tiles tiles(product, batch);
    // The shuffle shows the compiler that this is the same for a whole warp.
    unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    sync_cluster();
    if (warp < 4) {
        if (MOVES_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x == 0) fetch_tiles(maps, tiles, ring);
        __syncwarp();
    } else {
        if (MOVES_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        multiply_tiles(product, maps, tiles, warp - 4, ring);
    }
    // No block may leave while another can still arrive at its barriers.
    if (CLUSTER > 1) sync_cluster();
}
