"""sm_89 to sm_100. Each kernel is right as written, and wrong without any line that is marked."""

import re

import numpy as np
import pytest
from emulating import X, run_cuda, verdict_on

HELPERS = r"""
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define AT(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define FENCE() PTX("fence.proxy.async;")
typedef unsigned long long u64;
__device__ void init(u64 *bar, int count) { PTX("mbarrier.init.shared.b64 [%0], %1;", AT(bar), "r"(count)); }
__device__ void expect(u64 *bar, int bytes)
{ PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", AT(bar), "r"(bytes)); }
__device__ void wait(u64 *bar, int parity)
{ PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }",
      AT(bar), "r"(parity)); }
#define LOAD "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
// Rows of 128 bytes, swizzled.
__device__ int place(int row, int k) { return row * 64 + (k / 8 ^ row % 8) * 8 + k % 8; }
__device__ u64 describe(half *tile) { return __cvta_generic_to_shared(tile) % (1 << 18) >> 4 | 64ull << 32 | 1ull << 62; }
"""  # noqa: E501
IN_PAIRS = HELPERS + "__cluster_dims__(2, 1, 1)"

PIPELINE = """
__shared__ alignas(16) float tile[64]; __shared__ u64 full;
if (!t) init(&full, 1); // init
__syncthreads(); // barrier after init
for (int step = 0; step < 3; ++step) {
    if (!t) expect(&full, 256); // expect
    if (!t) PTX(LOAD " [%0], [%1], 256, [%2];", AT(tile), "l"(x + 64 * step), AT(&full));
    wait(&full, step % 2); // wait
    tile[t] = 2 * tile[t] + 1;
    FENCE(); // fence
    __syncthreads(); // barrier
    if (!t) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;", "l"(y + 64 * step), AT(tile));
    if (!t) PTX("cp.async.bulk.commit_group;"); // commit
    if (!t) PTX("cp.async.bulk.wait_group.read 0;"); // wait for reads
}"""  # noqa: E501

FACTORS = """
__shared__ alignas(1024) half a[128 * 64], b[8 * 64];
for (int k = 0; k < 16; ++k) a[place(t, k)] = x[(t + k) % 7];
b[place(t / 16, t % 16)] = x[t % 5];
FENCE(); // fence
__syncthreads(); // barrier
"""
A, B = np.add.outer(range(128), range(16)) % 7, np.arange(128).reshape(8, 16) % 5

WGMMA = (
    FACTORS
    + """
float d[4] = {};
PTX("wgmma.fence.sync.aligned;"); // wgmma fence
asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
             : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(describe(a)), "l"(describe(b)));
PTX("wgmma.commit_group.sync.aligned;"); // commit
PTX("wgmma.wait_group.sync.aligned 0;"); // wait
for (int j = 0; j < 4; ++j) y[(t / 32 * 16 + t % 32 / 4 + j / 2 * 8) * 8 + t % 4 * 2 + j % 2] = d[j];
"""  # noqa: E501
)

TCGEN05 = (
    """
__shared__ unsigned sums; __shared__ u64 done;
if (t < 32) PTX("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;", AT(&sums));
if (!t) init(&done, 1);"""
    + FACTORS
    + """
if (!t) PTX("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, 0;",
            "r"(sums), "l"(describe(a)), "l"(describe(b)), "r"(1 << 4 | 1 << 17 | 8 << 24));
if (!t) PTX("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];", AT(&done)); // commit
wait(&done, 0); // wait
for (int j = 0; j < 8; ++j)
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
                 : "=f"(y[8 * t + j]) : "r"(sums + (t / 32 * 32 << 16) + j));
__syncthreads(); // last barrier
if (t < 32) PTX("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;", "r"(sums)); // free
"""  # noqa: E501
)

NEIGHBOURS = """
__shared__ float tile[64];
auto cluster = cooperative_groups::this_cluster();
float *other = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1);
cluster.sync(); // first sync
other[t] = x[i];
cluster.sync(); // second sync
y[i] = tile[t] + other[63 - t];
cluster.sync(); // last sync
"""
_BLOCKS = X[:256].reshape(2, 2, 64)

MULTICAST = """
__shared__ alignas(16) float tile[64]; __shared__ u64 full;
unsigned rank = __clusterRelativeBlockRank();
if (!t) init(&full, 1), expect(&full, 256);
cooperative_groups::this_cluster().sync(); // sync
if (!t) PTX(LOAD ".multicast::cluster [%0], [%1], 128, [%2], 3;", AT(tile + 32 * rank), "l"(x + 32 * rank), AT(&full));
wait(&full, 0); // wait
y[i] = tile[t];
"""  # noqa: E501

# Each with how it is run, its result, and what is said without each marked line.
KERNELS = {
    "pipeline": (
        (PIPELINE, HELPERS, {"sm": 90}),
        2 * X[:192] + 1,
        {
            "init": "no mbarrier.init",
            "barrier after init": "thread 0 wrote it",
            "expect": "lacks 1 of its 1 arrivals",
            "wait": "First wait for the phase",
            "fence": "fence.proxy.async",
            "barrier": "nothing orders the two|may still be reading",
            "commit": "cp.async.bulk.commit_group",
            "wait for reads": "cp.async.bulk.wait_group.read",
        },
    ),
    "wgmma": (
        (WGMMA, HELPERS, {"sm": 90, "block": 128}),
        (A[:64] @ B.T).ravel(),
        {
            "fence": "fence.proxy.async",
            "barrier": "nothing orders the two",
            "wgmma fence": "has no wgmma.fence",
            "commit": "before they are ready",
            "wait": "before they are ready",
        },
    ),
    "tcgen05": (
        (TCGEN05, HELPERS, {"sm": 100, "block": 128}),
        (A @ B.T).ravel(),
        {
            "fence": "fence.proxy.async",
            "commit": "lacks 1 of its 1 arrivals",
            "wait": "tcgen05.commit",
            "last barrier": "tensor memory",
            "free": "tcgen05.dealloc",
        },
    ),
    "neighbours": (
        (NEIGHBOURS, IN_PAIRS, {"sm": 90, "grid": 4}),
        (_BLOCKS[:, ::-1] + _BLOCKS[..., ::-1]).ravel(),
        {
            "first sync": "may not have started",
            "second sync": "before it has a value",
            "last sync": "may exit while|has exited",
        },
    ),
    "multicast": (
        (MULTICAST, IN_PAIRS, {"sm": 90, "grid": 2}),
        np.tile(X[:64], 2),
        {"sync": "may not have started|no mbarrier.init", "wait": "has exited"},
    ),
}


def seen_of(name, edit=lambda body: body, **more):
    (body, before, how), expected, _ = KERNELS[name]
    return verdict_on(edit(body), before, y=np.zeros(expected.size, np.float32), **how, **more)


@pytest.mark.parametrize("is_optimised", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", KERNELS)
def test_a_right_kernel_gives_its_result_with_no_finding(name, is_optimised):
    seen = seen_of(name, is_optimised=is_optimised)
    assert seen.verdict == "clean", seen.message
    np.testing.assert_array_equal(seen.y, KERNELS[name][1])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mark"), [(n, m) for n in KERNELS for m in KERNELS[n][2]])
def test_each_wait_and_fence_is_needed(name, mark):
    seen = seen_of(name, lambda body: re.sub(rf"(?m).*// {mark}$", "", body))
    assert seen.verdict == "fault" and re.search(KERNELS[name][2][mark], seen.message), seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("pipeline", "step % 2", "0", "parity"),
        ("pipeline", "FENCE()", 'PTX("fence.proxy.async.global;")', "no proxy fence"),
        ("pipeline", "&full, 256", "&full, 272", "expects 16 more bytes"),
        ("pipeline", "&full, 256", "&full, 240", "16 more bytes than expect_tx"),
        ("pipeline", "[%1], 256, [%2]", "[%1], 250, [%2]", "multiple of 16"),
        ("pipeline", '"l"(x + 64', '"l"(x + 1 + 64', "misaligned"),
        ("pipeline", '"l"(x + 64', '"l"(x + 900 + 64', "out of bounds"),
        ("wgmma", "float d[4] = {};", "float d[4];", "uninitialised"),
        ("wgmma", 'PTX("wgmma.commit', 'a[t] = -1; PTX("wgmma.commit', "may still be reading"),
        ("tcgen05", "(t / 32 * 32 << 16)", "0", "only the 32 lanes"),
        ("tcgen05", "[%0], 32;", "[%0], 48;", "power of two"),
        ("neighbours", "^ 1", "+ 1", "no such block"),
    ],
)
def test_a_wrong_operand_is_named(name, old, new, words):
    seen = seen_of(name, lambda body: body.replace(old, new))
    assert seen.verdict == "fault" and words in seen.message, seen


@pytest.mark.parametrize(
    ("name", "sm", "needed"),
    [("pipeline", 89, "sm_90"), ("wgmma", 100, "sm_90a"), ("tcgen05", 90, "sm_100a")],
)
def test_an_instruction_of_another_architecture_names_that(name, sm, needed):
    (body, before, how), *_ = KERNELS[name]
    seen = verdict_on(body, before, **how | {"sm": sm})
    assert seen.verdict == "refused"
    assert re.search(
        rf"\.cuh?:\d+.*is not supported on sm_{sm}\. It needs {needed}\b", seen.message
    )


@pytest.mark.slow
@pytest.mark.parametrize(("space", "verdict"), [("global", "clean"), ("shared::cta", "fault")])
def test_stores_to_global_memory_need_a_proxy_fence_for_it(space, verdict):
    body = f"""
    __shared__ alignas(16) float tile[64]; __shared__ u64 full;
    if (!t) init(&full, 1), expect(&full, 256);
    y[t] = x[t]; PTX("fence.proxy.async.{space};"); __syncthreads();
    if (!t) PTX(LOAD " [%0], [%1], 256, [%2];", AT(tile), "l"(y), AT(&full));
    wait(&full, 0);
    """
    assert verdict_on(body, HELPERS, sm=90).verdict == verdict


@pytest.mark.slow
def test_every_warp_sees_each_phase_of_a_loop_of_commits():
    def in_a_loop(body):
        product = 'if (!t) PTX("tcgen05.mma'
        body = body.replace(product, "for (int s = 0; s < 4; ++s) {" + product)
        return body.replace("wait(&done, 0);", "wait(&done, s % 2); }")

    assert (seen := seen_of("tcgen05", in_a_loop)).verdict == "clean", seen


@pytest.mark.slow
def test_a_lane_of_tensor_memory_past_127_wraps_with_a_warning():
    seen = seen_of("tcgen05", lambda body: body.replace("(t / 32 * 32 <<", "(128 + t / 32 * 32 <<"))
    assert seen.verdict == "fragile" and "from lane 128" in seen.message, seen


@pytest.mark.slow
def test_bulk_reductions_of_several_blocks_add_up():
    body = """
    __shared__ alignas(16) float tile[64];
    tile[t] = x[i]; FENCE(); __syncthreads();
    if (!t) PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 256;"
                "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;", "l"(total), AT(tile));
    __threadfence(); __syncthreads();
    __shared__ bool is_last;
    if (!t) is_last = atomicAdd(&arrivals, 1) == 3, __threadfence();
    __syncthreads();
    if (is_last) y[t] = total[t];
    """
    before = HELPERS + "alignas(16) __device__ float total[64]; __device__ int arrivals;"
    y, _ = run_cuda(body, before, grid=4, y=np.zeros(64, np.float32), sm=90)
    np.testing.assert_array_equal(y, X[:256].reshape(4, 64).sum(0))


@pytest.mark.slow
def test_stmatrix_undoes_ldmatrix_and_can_transpose():
    body = """
    __shared__ alignas(16) half tile[64], turned[64];
    tile[t] = x[t], tile[t + 32] = x[t + 32]; __syncwarp();
    unsigned pair;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(pair) : AT(tile + t % 8 * 8));
    PTX("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1};", AT(turned + t % 8 * 8), "r"(pair));
    __syncwarp(); y[t] = turned[t], y[t + 32] = turned[t + 32];
    """  # noqa: E501
    y, _ = run_cuda(body, HELPERS, block=32, y=np.zeros(64, np.float32), sm=90)
    np.testing.assert_array_equal(y, X[:64].reshape(8, 8).T.ravel())


@pytest.mark.slow
@pytest.mark.parametrize(("how", "expected"), [("max", -1), ("min", -31), ("max.NaN", np.nan)])
def test_sm_100_reduces_floats_across_a_warp(how, expected):
    body = f"""
    float mine = t ? -x[t] : nanf("");
    asm volatile("redux.sync.{how}.f32 %0, %1, 0xffffffff;" : "=f"(y[t]) : "f"(mine));
    """
    y, _ = run_cuda(body, block=32, y=np.zeros(32, np.float32), sm=100)
    np.testing.assert_array_equal(y, np.full(32, expected))


FP8_PRODUCT = """
auto four = [&](int row, int k, int modulus) {
    auto at = [&](int j) { return x[(row + k + j) % modulus]; };
    return __nv_fp8x4_e4m3(float4{at(0), at(1), at(2), at(3)}).__x;
};
int row = t / 4, k = t % 4 * 4;
float d[4] = {};
asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
    : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
    : "r"(four(row, k, 7)), "r"(four(row + 8, k, 7)), "r"(four(row, k + 16, 7)), "r"(four(row + 8, k + 16, 7)),
      "r"(four(row, k, 5)), "r"(four(row, k + 16, 5)));
for (int j = 0; j < 4; ++j) y[(row + j / 2 * 8) * 8 + t % 4 * 2 + j % 2] = d[j];
"""  # noqa: E501


@pytest.mark.slow
def test_fp8_products_need_sm_89():
    how = {"block": 32, "y": np.zeros(128, np.float32)}
    y, _ = run_cuda(FP8_PRODUCT, HELPERS, sm=89, **how)
    sums = np.add.outer(range(16), range(32))
    np.testing.assert_array_equal(y.reshape(16, 8), (sums % 7) @ (sums[:8] % 5).T)
    assert "It needs sm_89" in verdict_on(FP8_PRODUCT, HELPERS, sm=86, **how).message


@pytest.mark.slow
def test_a_barrier_of_the_devices_scope_orders_blocks():
    before = HELPERS + "__device__ cuda::barrier<cuda::thread_scope_device> all = {4ull << 32 | 4};"
    body = "__shared__ float none; passed[i] = x[i]; all.arrive_and_wait(); y[i] = passed[3 - i];"
    seen = verdict_on(body, before + "__device__ float passed[4];", block=1, grid=4)
    assert seen.verdict == "clean" and seen.y.tolist() == [3, 2, 1, 0], seen
