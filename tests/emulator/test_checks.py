"""Each fault is found on its line, and the idioms that look like it are not."""

import re

import numpy as np
import pytest
from emulating import run_cuda

from gputool.devices.status import KernelFault, Status
from gputool.spec.plan import Allowance

TILE = "__shared__ float s[64];"
BAD, RACE, STUCK = Status.BAD_ACCESS, Status.RACE, Status.DEADLOCKED
PIPELINE = "#include <cuda_pipeline.h>"
COPY = "__pipeline_memcpy_async(s + t, x + t, 4); __pipeline_commit();"
TICKETS = "__device__ unsigned tickets; __device__ float parts[4];"
LAST_BLOCK = """if (!t) parts[blockIdx.x] = x[blockIdx.x];
FENCE; __syncthreads();
if (!t && atomicAdd(&tickets, 1) == 3) { y[0] = parts[0] + parts[1] + parts[2]; tickets = 0; }"""

# The body, its status, words of its message, its lines, and how it is run.
FAULTS = {
    "global read": (
        "y[t] = 0;\nfloat unused = x[t + 1000];",
        BAD,
        "x[1024], and x has 1,024",
        [2],
        {},
    ),
    "global write": ("y[t - 1] = 0;", BAD, "writes y[-1]", [1], {}),
    "null": ("*(float *)0 = 1;", BAD, "in no array", [1], {}),
    "shared write": (f"{TILE}\n(&s[0])[t + 1] = 0;", BAD, "byte 256 of shared s", [2], {}),
    "shared read": (
        f"{TILE} s[t] = 0; __syncthreads();\nfloat v = s[t + 1];\ny[t] = v;",
        BAD,
        "shared s",
        [2, 3],
        {},
    ),
    "dynamic": (
        "extern __shared__ float d[];\nd[t] = 0;",
        BAD,
        "128 bytes by `shared_memory`",
        [2],
        {"shared": 128},
    ),
    "local": (
        "float a[4], b[4] = {};\na[t % 5] = 1;\ny[t] = b[0];",
        BAD,
        "byte 16 of the local variable a",
        [2],
        {},
    ),
    "misaligned": (
        "float4 v = *(float4 *)(x + 2);\ny[t] = v.x;",
        BAD,
        "8 past a multiple of 16",
        [1],
        {},
    ),
    "input": ("((float *)x)[t] = -1;", Status.INPUT_CHANGED, "x[0]", [1], {}),
    "unwritten shared": (
        f"{TILE}\nfloat v = s[t];\ny[t] = 0 * v;",
        BAD,
        "uninitialised",
        [2, 3],
        {},
    ),
    "unwritten variable": (
        "float sum;\nsum += x[t];\ny[t] = sum;",
        BAD,
        "the local variable sum",
        [2, 3],
        {},
    ),
    "unwritten output": ("y[t] += 1;", BAD, "reads y[0] before", [1], {}),
    "no return": (
        "y[t] = f(t);",
        BAD,
        "function's result",
        [1],
        {"before": "__device__ int f(int t) { if (t) return 1; }"},
    ),
    "early copy": (f"{TILE} {COPY}\ny[t] = s[t];", BAD, "cp.async", [2], {"before": PIPELINE}),
    "second copy": (
        f"{TILE} {COPY} {COPY} __pipeline_wait_prior(1);\ny[t] = s[t];",
        BAD,
        "cp.async",
        [2],
        {"before": PIPELINE},
    ),
    "copy, no barrier": (
        f"{TILE} {COPY} __pipeline_wait_prior(0);\ny[t] = s[t ^ 1];",
        RACE,
        "__syncwarp",
        [1, 2],
        {"before": PIPELINE},
    ),
    "no barrier": (
        f"{TILE} s[t] = t; __syncthreads();\ny[t] = s[63 - t];\ns[t] = -1;",
        RACE,
        "__syncthreads",
        [2, 3],
        {},
    ),
    "lockstep": (
        f"{TILE} volatile float *v = s;\nv[t] = t;\ny[t] = v[t ^ 1];",
        RACE,
        "__syncwarp",
        [2, 3],
        {},
    ),
    "half a warp": (
        f"{TILE} s[t] = t;\n__syncwarp(t & 16 ? 0xffff0000 : 0xffff);\ny[t] = s[t ^ 16];",
        RACE,
        "with no __syncwarp() between",
        [1, 3],
        {},
    ),
    "plain and atomic": (
        f"{TILE} if (!t) s[0] = 0;\natomicAdd(s, 1);",
        RACE,
        "atomically",
        [1, 2],
        {},
    ),
    "between blocks": ("if (!t) y[0] = i;", RACE, "of block 1", [1], {"grid": 2}),
    "no fence": (
        LAST_BLOCK.replace("FENCE", ""),
        RACE,
        "__threadfence",
        [1, 3],
        {"grid": 4, "before": TICKETS},
    ),
    "fence too narrow": (
        LAST_BLOCK.replace("FENCE", "__threadfence_block()"),
        RACE,
        "with no __threadfence() and atomic between",
        [1, 3],
        {"grid": 4, "before": TICKETS},
    ),
    "divergent": (
        "if (t < 40) __syncthreads();\nelse __syncthreads();",
        RACE,
        "divergent barrier",
        [1, 2],
        {},
    ),
    "own lane": ("y[t] = __shfl_sync(0xffff, 1.f, 0);", BAD, "own mask", [1], {}),
    "other lane": (
        "if (t < 16)\ny[t] = __shfl_down_sync(0xffff, 1.f, 8);",
        BAD,
        "lane 16",
        [2],
        {},
    ),
    "deadlock": ("if (t < 16) __syncwarp();\n__syncthreads();", STUCK, "deadlock", [1, 2], {}),
    "lock": (
        "\nwhile (atomicCAS(&tickets, 0, 1));",
        STUCK,
        "deadlock",
        [2],
        {"grid": 3, "before": TICKETS},
    ),
    "assertion": ("\nassert(t < 63);", Status.LAUNCH_FAILED, "thread 63", [2], {}),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_on_its_line(name):
    body, status, words, lines, how = FAULTS[name]
    with pytest.raises(KernelFault) as caught:
        run_cuda(body, **how)
    message = caught.value.message
    assert caught.value.status is status and words and words in message, message
    assert set(lines) <= set(map(int, re.findall(r"k\.cu:(\d+)", message))), message


GROUPS = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;"
SWAP_LOOP = f"""{TILE} if (!t) s[0] = 0; __syncthreads();
int old = *(int *)s, seen;
do old = atomicCAS((int *)s, seen = old, __float_as_int(__int_as_float(old) + 1));
while (old != seen);
__syncthreads(); y[t] = s[0];"""
LOCKED = """while (atomicCAS(&tickets, 0, 1));
y[0] = parts[0] += 1; __threadfence(); atomicExch(&tickets, 0);"""
HANDED_ON = f"""{TILE}
if (t < 32) {{ s[t] = t + 5; asm volatile("bar.arrive 1, 64;" ::: "memory"); }}
else {{ asm volatile("bar.sync 1, 64;" ::: "memory"); y[t - 32] = s[t - 32]; }}"""
STAGED = f"""{TILE} auto pipe = cuda::make_pipeline();
for (int k = 0; k < 2; ++k) {{
    cuda::memcpy_async(s + t, x + 7 * k, 4, pipe); pipe.producer_commit(); pipe.consumer_wait();
    y[t] = s[t];
}}"""
ARRIVING = f"""{TILE} __shared__ cuda::barrier<cuda::thread_scope_block> b;
if (!t) init(&b, 64);
__syncthreads();
cuda::memcpy_async(cg::this_thread_block(), s, x, 256, b); b.arrive_and_wait(); y[t] = s[63 - t];"""
# The body, what y[0] must be, and how it is run.
IDIOMS = {
    "last block": (
        LAST_BLOCK.replace("FENCE", "__threadfence()"),
        3,
        {"grid": 4, "before": TICKETS},
    ),
    "swap loop": (SWAP_LOOP, 64, {}),
    "lock": (LOCKED, 192, {"grid": 3, "before": TICKETS}),
    "same value": (f"{TILE} s[0] = 7; y[t] = s[0];", 7, {}),
    "neighbouring bytes": ("__shared__ char c[64]; c[t] = t + 2; y[t] = c[t];", 2, {}),
    "early exit": (f"{TILE} s[t] = t; if (t > 9) return; __syncthreads(); y[t] = s[63];", 63, {}),
    "padding": (
        "struct P { double a; char b; } p, q; p.a = 3; p.b = 1; q = p; y[t] = q.a + q.b;",
        4,
        {},
    ),
    "named barrier": (HANDED_ON, 5, {}),
    "partial warp": (
        "float v = 1; for (int d = 4; d; d /= 2) v += __shfl_down_sync(~0u, v, d);"
        "if (!t) y[0] = v;",
        8,
        {"block": 8},
    ),
    "grid sync": (
        "y[i] = i; cg::this_grid().sync(); float v = y[319 - i]; cg::this_grid().sync(); y[i] = v;",
        319,
        {"grid": 5, "before": GROUPS},
    ),
    "tile": (
        "auto tile = cg::tiled_partition<16>(cg::this_thread_block());"
        "y[t] = cg::reduce(tile, x[t], cg::plus<float>());",
        120,
        {"before": GROUPS},
    ),
    "pipeline": (STAGED, 7, {"before": "#include <cuda/pipeline>"}),
    "mbarrier": (ARRIVING, 63, {"before": f"#include <cuda/barrier>\n{GROUPS}"}),
    "recursion": (
        "y[t] = f(5);",
        120,
        {"before": "__device__ int f(int n) { return n ? n * f(n - 1) : 1; }"},
    ),
    "virtual": (
        "B b; A *a = &b; y[t] = a->f();",
        2,
        {
            "before": "struct A { __device__ virtual int f() { return 1; } };"
            "struct B : A { __device__ int f() { return 2; } };"
        },
    ),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_no_fault(name):
    body, first, how = IDIOMS[name]
    for is_optimised in (False, True):
        assert run_cuda(body, **how, is_optimised=is_optimised)[0][0] == first


def test_an_unused_read_is_a_note():
    y, seen = run_cuda(
        f"{TILE} s[t] = 1; __syncthreads();\nfloat v = (&s[0])[t + 1];\ny[t] = t < 63 ? v : 1;"
    )
    (note,) = seen.notes.values()
    assert (y == 1).all() and "k.cu:2" in note and "not used" in note


def test_a_finding_is_allowed_on_its_line_alone():
    body = FAULTS["lockstep"][0]
    _, seen = run_cuda(body, allowed=(Allowance("race", "old cards", "k.cu", 2),))
    assert "allowed (old cards)" in "".join(seen.notes.values())
    for other in (Allowance("race", "no", "k.cu", 1), Allowance("out_of_bounds", "no")):
        with pytest.raises(KernelFault):
            run_cuda(body, allowed=(other,))


@pytest.mark.parametrize(("pitch", "conflicts", "ways"), [(32, 31, 32), (33, 0, 1), (34, 1, 2)])
def test_traffic_is_counted_for_each_line(pitch, conflicts, ways):
    body = f"__shared__ float s[32][{pitch}];\nfloat v = x[8 * t];\n"
    body += "s[t][0] = v; __syncwarp();\ny[t] = s[0][0];"
    lines = {one.line: one for one in run_cuda(body, block=32, is_optimised=True)[1].traffic}
    assert (lines[3].bank_conflicts, lines[3].worst_ways) == (conflicts, ways)
    assert (lines[2].excess_sectors, lines[4].excess_sectors, lines[4].bank_conflicts) == (28, 0, 0)


def test_blocks_on_several_cores_still_race_and_still_add_up():
    x = np.ones(2**17, np.float32)
    how = {"x": x, "block": 256, "grid": 512, "is_optimised": True}
    y, _ = run_cuda("y[i] = atomicAdd(&tickets, x[i]); atomicAdd(&tickets, 0);", TICKETS, **how)
    assert np.array_equal(np.sort(y), np.arange(x.size))
    with pytest.raises(KernelFault, match="y\\[0\\]"):
        run_cuda("y[i == 100000 ? 0 : i] = i;", **how)
