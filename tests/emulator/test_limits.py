"""What a card refuses, and what only a declaration promises."""

import pytest
from emulating import run_cuda, verdict_on

from gputool.devices.status import KernelFault, Status

GROUPS = "#include <cooperative_groups.h>\n#include <cuda/barrier>\n"
GROUPS += "namespace cg = cooperative_groups;"
BARRIER = """__shared__ __align__(16) float s[64];
__shared__ cuda::barrier<cuda::thread_scope_block> b;
if (!t) init(&b, 64);
__syncthreads();"""
COPY = """__shared__ __align__(16) float s[256]; unsigned to = __cvta_generic_to_shared(s + 4 * t);
asm volatile("cp.async.{};" :: "r"(to), "l"(x + 4 * t), "r"(17 + t) : "memory");"""
PIPELINE = "#include <cuda_pipeline.h>"
COPY_OF_Y = "__shared__ float s[64]; y[t] = t; __pipeline_memcpy_async(s + t, y + t, 4);"
FILL = "__device__ void fill(float *p, int count) { for (int k = 0; k < count; ++k) p[k] = k; }"
CHAIN = """template <int I> __device__ __forceinline__ float pass(float v) {
    float a[1024]; a[I] = v; return a[I];
}
template <int I> __device__ __forceinline__ float chain(float v) {
    if constexpr (I == 0) return v; else return chain<I - 1>(pass<I>(v));
}"""
# The body, what stands before it, its verdict, and words of its message.
CASES = {
    "barrier 16": ('asm volatile("bar.sync 16;");', "", "refused", "barriers 0 to 15"),
    "barrier in a register": ("__barrier_sync(16 + x[0]);", "", "fault", "barrier 16"),
    "barrier of part of a warp": ('asm("bar.sync 1, 48;");', "", "refused", "multiple of 32"),
    "shuffle with no mask": (
        'asm("shfl.down.b32 %0, %0, 1, 31;" : "+r"(t)); y[i] = t;',
        "",
        "refused",
        "needs .sync",
    ),
    "constant memory": (
        "y[t] = a[t] + b[t];",
        "__constant__ char a[65536], b[4];",
        "refused",
        "64",
    ),
    "all constant memory": ("y[t] = a[t];", "__constant__ char a[65536];", "clean", ""),
    "large table": ("y[t] = a[t];", "const __device__ char a[70000] = {1};", "clean", ""),
    "small copy past L1": (
        COPY.format("cg.shared.global [%0], [%1], 8"),
        "",
        "refused",
        "16 bytes",
    ),
    "long source": (COPY.format("cg.shared.global [%0], [%1], 16, %2"), "", "fault", "size of 17"),
    "store under a copy": (
        COPY.format("cg.shared.global [%0], [%1], 16") + "s[4 * t] = -1;",
        "",
        "fault",
        "while a cp.async",
    ),
    "two copies to one place": (
        f"{COPY_OF_Y} __pipeline_memcpy_async(s + t, x + 64, 4);",
        PIPELINE,
        "fault",
        "while a cp.async",
    ),
    "source changed under a copy": (
        f"{COPY_OF_Y} y[t] = -1; __pipeline_commit(); __pipeline_wait_prior(0);",
        PIPELINE,
        "fault",
        "may still be reading it",
    ),
    "source changed after its wait": (
        f"{COPY_OF_Y} __pipeline_commit(); __pipeline_wait_prior(0); y[t] = -1;",
        PIPELINE,
        "clean",
        "",
    ),
    "word in an array of bytes": (
        "__shared__ char c[512]; *(int *)(c + 5 * t) = 1;",
        "",
        "fault",
        "misaligned",
    ),
    "packed struct": (
        "__shared__ P p[64]; p[t].n = p[t].more[t % 2] = t;",
        "struct __attribute__((packed)) P { char c; int n, more[2]; };",
        "clean",
        "",
    ),
    "variable with no name": (
        "y[t] = f(Pair{1, 2});",
        "struct Pair { int a, b; };"
        "__device__ int f(Pair, int = 0) { auto [a, b] = Pair{}; return a; }",
        "clean",
        "",
    ),
    "arrival with no wait": (
        f"{BARRIER} cuda::memcpy_async(s + t, x + t, 4, b);"
        "b.arrive(); __syncthreads(); y[t] = s[t];",
        GROUPS,
        "fault",
        "before its cp.async",
    ),
    "broken promise": (
        f"{BARRIER} if (!t) cuda::memcpy_async(s, x + 1, cuda::aligned_size_t<16>(32), b);",
        GROUPS,
        "fault",
        "misaligned",
    ),
    "tiles of two sizes": (
        "auto block = cg::this_thread_block(); __shared__ int s[1024]; s[t] = t;"
        "cg::tiled_partition<64>(block).sync(); y[t] = s[t ^ 32];"
        "cg::tiled_partition<128>(block).sync(); y[t] = s[t ^ 64];"
        "block.sync(); y[t] = s[t ^ 512];",
        GROUPS,
        "clean",
        "",
    ),
    "shared vector": (
        "__shared__ float a, s[4]; a = s[t % 4] = 1; __syncthreads(); float4 v = *(float4 *)s;",
        "",
        "fragile",
        "__align__(16)",
    ),
    "shared vector with no odd neighbour": (
        "__shared__ float s[4]; s[t % 4] = 1; __syncthreads(); float4 v = *(float4 *)s;",
        "",
        "clean",
        "",
    ),
    "unused read past all shared memory": (
        "__shared__ float s[64]; float v = (&s[0])[t + 64];",
        "",
        "fragile",
        "past all of the block's shared memory",
    ),
    "local vector": ("float a[8] = {}; float4 v = *(float4 *)(a + t % 2);", "", "fault", "misalig"),
    "local vector at one offset": (
        "float a[8] = {}; float4 v = *(float4 *)(a + 2);",
        "",
        "fragile",
        "kept in registers",
    ),
    "local array through a pointer": (
        "float a[4], b[4];\nfill(a, 5);",
        FILL,
        "fault",
        "before.cuh:1 (called from k.cu:2): thread 0 of block 0 writes byte 16 "
        "of the local variable a",
    ),
    "inner index of a local array": ("float a[2][2]; a[0][t % 3] = 1;", "", "fault", "index 2"),
    "pointer that is not used": ("__shared__ int s[4]; int *p = s + t;", "", "clean", ""),
    "unwritten bool": ("bool a = true, b; if (b) y[t] = a;", "", "fault", "local variable b"),
    "unwritten member": (
        "struct { int n; char a, b; } p; p.a = 1; y[t] = p.b;",
        "",
        "fault",
        "local variable p",
    ),
    "unwritten element": ("char c[4]; c[0] = 1; y[t] = c[t % 2];", "", "fault", "byte 1 of the"),
    "unwritten half of a vector": (
        "float a[4]; a[0] = a[1] = 1; float4 v = ((float4 *)a)[t / 64]; y[t] = v.z;",
        "",
        "fault",
        "byte 8 of the local variable a",
    ),
    "bytes read as a word": (
        "signed char c[4] = {-1, 2, 3, 4}; assert(*(int *)c == 0x040302ff && c[0] == -1);"
        "*(int *)c = -2; assert(c[t % 4] == (t % 4 ? -1 : -2) && *(short *)c == -2);",
        "",
        "clean",
        "",
    ),
    "unwritten vote": ("int v; y[t] = __ballot_sync(~0u, v);", "", "fault", "local variable v"),
    "unwritten match": (
        "int v; if (t != 5) v = 1; int same = __match_any_sync(~0u, v); if (!t) y[t] = same;",
        "",
        "fault",
        "local variable v",
    ),
    "unwritten lane": ("int v; y[t] = __shfl_sync(~0u, 1, v);", "", "fault", "local variable v"),
    "many temporaries": ("assert(chain<140>(t) == t);", CHAIN, "clean", ""),
    "recursion that branches": (
        "assert(f(6) == 8);",
        "__device__ int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }",
        "clean",
        "",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    body, before, verdict, words = CASES[name]
    seen = verdict_on(body, before, block=1024 if name == "tiles of two sizes" else 64)
    assert seen.verdict == verdict and words in seen.message, seen.message


def test_a_deadlock_says_which_blocks_cannot_start():
    body = "atomicAdd(&count, 1); while (atomicAdd(&count, 0) < gridDim.x) {}"
    how = {"before": "__device__ int count;", "block": 1, "shared": 100 * 1024}
    assert "A card holds 108 of these 109 at once" in verdict_on(body, grid=109, **how).message
    fitting = verdict_on(body, grid=108, **how)
    assert fitting.verdict == "clean" and "cudaFuncSetAttribute" in fitting.notes


def test_a_fault_is_not_lost_behind_many_notes():
    unused = "".join(f"v = s[{i % 64}];\n" for i in range(300))
    body = f"__shared__ float s[64]; float v;\n{unused}"
    assert "more notes than the emulator keeps" in verdict_on(body).notes
    assert "y[-1]" in verdict_on(f"{body}y[t - 1] = 0;").message


def test_a_kernel_that_is_too_large_unoptimised_runs_optimised(monkeypatch):
    monkeypatch.setattr("gputool.emulator.ptx.code.MAX_INSTRUCTIONS", 300)
    before = """
    template <int N> __device__ int leaves() { return leaves<N - 1>() + leaves<N - 1>(); }
    template <> __device__ int leaves<0>() { return 1; }"""
    seen = verdict_on("y[t] = leaves<8>();", before)
    assert (seen.y == 256).all() and "too large to run unoptimised" in seen.notes
    assert "y[-1]" in verdict_on("y[t - 1] = leaves<8>();", before).message
    monkeypatch.setattr("gputool.emulator.ptx.code.MAX_INSTRUCTIONS", 3)
    with pytest.raises(KernelFault, match="over 3 instructions") as refusal:
        run_cuda("y[t] = leaves<8>();", before)
    assert refusal.value.status is Status.NOT_EMULATED
