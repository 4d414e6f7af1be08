// The instructions of sm_90a behind the warpgroup GEMM. Addresses of shared memory are 32-bit.
#pragma once
#include "real.h"

struct alignas(64) TensorMap { unsigned char opaque[128]; };
#define TENSOR_MAP const __grid_constant__ TensorMap

// A place in a tensor, with the innermost axis first. Only a batch has the last one.
struct Place { int col, row, matrix; };
#if BATCHED
#define AXES "3d"
#define PLACE "{%1, %2, %3}"
#else
#define AXES "2d"
#define PLACE "{%1, %2}"
#endif
#define MAP_AND_PLACE(map, at) "l"(&map), "r"(at.col), "r"(at.row), "r"(at.matrix)

FUNCTION void prefetch_map(const TensorMap &map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

FUNCTION void load_box(const TensorMap &map, Place at, unsigned to, unsigned barrier)
{
    asm volatile("cp.async.bulk.tensor." AXES ".shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%4], [%0, " PLACE "], [%5];"
                 ::MAP_AND_PLACE(map, at), "r"(to), "r"(barrier) : "memory");
}

// Each block in `blocks`, a mask, gets the box at the same address, and its own barrier counts it.
FUNCTION void multicast_box(const TensorMap &map, Place at, unsigned to, unsigned barrier,
                            unsigned short blocks)
{
    asm volatile("cp.async.bulk.tensor." AXES ".shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%4], [%0, " PLACE "], [%5], %6;"
                 ::MAP_AND_PLACE(map, at), "r"(to), "r"(barrier), "h"(blocks) : "memory");
}

FUNCTION void store_box(const TensorMap &map, Place at, unsigned from)
{
    asm volatile("cp.async.bulk.tensor." AXES ".global.shared::cta.bulk_group [%0, " PLACE "], [%4];"
                 "cp.async.bulk.commit_group;"
                 ::MAP_AND_PLACE(map, at), "r"(from) : "memory");
}

// Until all but the last PENDING of this thread's stores have read their shared memory.
template <int PENDING> FUNCTION void await_stores()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Lets the copy engine see what this thread has written to shared memory.
FUNCTION void fence_for_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

FUNCTION void init_barrier(unsigned barrier, unsigned arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

FUNCTION void arrive_expecting(unsigned barrier, unsigned bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 ::"r"(barrier), "r"(bytes) : "memory");
}

// At the barrier of the block that has this rank in the cluster.
FUNCTION void arrive_in_block(unsigned barrier, unsigned rank)
{
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
                 ::"r"(barrier), "r"(rank) : "memory");
}

FUNCTION void await_phase(unsigned barrier, unsigned parity)
{
    unsigned is_over;
    do {
        asm volatile("{ .reg .pred over; mbarrier.try_wait.parity.shared::cta.b64 over, [%1], %2;"
                     "selp.u32 %0, 1, 0, over; }"
                     : "=r"(is_over) : "r"(barrier), "r"(parity) : "memory");
    } while (!is_over);
}

FUNCTION void sync_cluster()
{
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Four matrices of 8 rows of 16 bytes. Each lane gives the address of one row.
FUNCTION void store_matrices(unsigned address, const unsigned *pairs)
{
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(address), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                 : "memory");
}

#if REAL_IS_BFLOAT16
#define FACTOR "bf16"
#else
#define FACTOR "f16"
#endif

FUNCTION unsigned narrowed_pair(float first, float second)
{
    unsigned pair;
    asm("cvt.rn." FACTOR "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

// Of a tile in shared memory whose rows of 128 bytes are swizzled, 8 rows to each 1,024 bytes.
// A tile that is wider than such a row goes on `box_bytes` further.
FUNCTION uint64 descriptor_of(unsigned address, unsigned box_bytes)
{
    return (address & 0x3FFFF) >> 4 | (uint64)(box_bytes >> 4) << 16 | 64ull << 32 | 1ull << 62;
}

#define EIGHT_SUMS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
    "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define SIXTY_FOUR_SUMS(i) EIGHT_SUMS(i), EIGHT_SUMS(i + 8), EIGHT_SUMS(i + 16), EIGHT_SUMS(i + 24), \
    EIGHT_SUMS(i + 32), EIGHT_SUMS(i + 40), EIGHT_SUMS(i + 48), EIGHT_SUMS(i + 56)
#define TEN(tens) ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4" \
                  ",%" #tens "5,%" #tens "6,%" #tens "7,%" #tens "8,%" #tens "9"
#define FIRST_SIXTY "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9" TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
#define WGMMA(shape, registers, a, b, adds) \
    "{ .reg .pred adds; setp.ne.u32 adds, " adds ", 0;" \
    "wgmma.mma_async.sync.aligned." shape ".f32." FACTOR "." FACTOR \
    " {" registers "}, " a ", " b ", adds, 1, 1, 0, 1; }"

// A warpgroup starts the product of 64 rows of A and BLOCK_N columns of B, 16 deep. It is added to
// the sums, or replaces them. Both tiles are row-major.
FUNCTION void start_multiply(float *sums, uint64 a, uint64 b, unsigned adds)
{
#if BLOCK_N == 256
    asm volatile(WGMMA("m64n256k16",
                       FIRST_SIXTY TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
                       ",%120,%121,%122,%123,%124,%125,%126,%127", "%128", "%129", "%130")
                 : SIXTY_FOUR_SUMS(0), SIXTY_FOUR_SUMS(64) : "l"(a), "l"(b), "r"(adds));
#else
    asm volatile(WGMMA("m64n128k16", FIRST_SIXTY ",%60,%61,%62,%63", "%64", "%65", "%66")
                 : SIXTY_FOUR_SUMS(0) : "l"(a), "l"(b), "r"(adds));
#endif
}

FUNCTION void fence_for_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

FUNCTION void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> FUNCTION void await_multiplies()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}
