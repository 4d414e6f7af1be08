"""The engine checks a warp's request at once where it can. The verdict is that of lane by lane."""

import itertools

import numpy as np
import pytest
from emulating import verdict_on
from hypothesis import given
from hypothesis import strategies as st

THREADS, WORDS = 64, 1024
READ, WRITE, BARRIER, WARP_SYNC = range(4)
# It follows the script in x: a count, and for each step its kind and each thread's index.
FOLLOWER = """
for (int word = t; word < 1024; word += 64) ((int *)MEMORY)[word] = -1;
__syncthreads();
int sum = 0;
for (int step = 0; step < x[0]; ++step) {
    int kind = x[1 + 65 * step], at = x[2 + 65 * step + t], mark = 64 * step + t;
    if (kind == 0 && at >= 0) { TYPE v = ((TYPE *)MEMORY)[at]; sum += *(int *)&v; }
    if (kind == 1 && at >= 0) ((TYPE *)MEMORY)[at] = VALUE;
    if (kind == 2) __syncthreads();
    if (kind == 3) WARP_SYNC;
}
y[t] = sum;"""
T = np.arange(THREADS)
PLACES = st.sampled_from([T, T, T, T + 64, T + 1, T ^ 1, T ^ 32, 63 - T, 2 * T, 3 * T, 0 * T + 5])
LANES = st.sampled_from([T >= 0, T >= 0, T < 32, T >= 32, T < 7, T == 5, T % 2 == 0, T > 40])
KINDS = st.sampled_from([READ, READ, READ, WRITE, WRITE, BARRIER, BARRIER, WARP_SYNC])
SCRIPTS = st.lists(st.tuples(KINDS, PLACES, LANES), min_size=2, max_size=6)


def has_race(steps):
    accesses, barriers, syncs = {}, 0, 0
    for kind, places in steps:
        barriers, syncs = barriers + (kind == BARRIER), syncs + (kind == WARP_SYNC)
        for thread in T[places >= 0] if kind in (READ, WRITE) else ():
            accesses.setdefault((barriers, places[thread]), []).append((thread, kind, syncs))
    return any(
        one != other
        and WRITE in (its_kind, others_kind)
        and (one // 32 != other // 32 or its_syncs == others_syncs)
        for same in accesses.values()
        for (one, its_kind, its_syncs), (other, others_kind, others_syncs) in (
            itertools.combinations(same, 2)
        )
    )


def sums_read(steps):
    memory, sums = np.full(WORDS, -1), np.zeros(THREADS, int)
    for step, (kind, places) in enumerate(steps):
        active = places >= 0
        if kind == READ:
            sums[active] += memory[places[active]]
        elif kind == WRITE:
            memory[places[active]] = 64 * step + T[active]
    return sums


@pytest.mark.parametrize(
    ("space", "element", "syncs_warps"),
    [
        ("__shared__", "int", False),
        ("__shared__", "int", True),
        ("__shared__", "int4", False),
        ("__device__", "int", True),
    ],
)
@given(script=SCRIPTS)
def test_a_race_is_found_just_where_two_threads_conflict(space, element, syncs_warps, script):
    steps = [
        (kind, np.where(lanes, places, -1))
        for kind, places, lanes in script
        if syncs_warps or kind != WARP_SYNC
    ]
    x = np.array([len(steps), *(word for kind, places in steps for word in (kind, *places))], "i4")
    value = "mark" if element == "int" else "make_int4(mark, mark, mark, mark)"
    before = f"""#define TYPE {element}
        #define VALUE {value}
        #define WARP_SYNC {"__syncwarp()" if syncs_warps else ""}
        {space} __align__(16) int MEMORY[{WORDS}];"""
    seen = verdict_on(FOLLOWER, before, x=x, y=np.zeros(THREADS, "i4"), is_optimised=True)
    if has_race(steps):
        assert seen.verdict == "fault" and "between them" in seen.message
    else:
        assert seen.verdict == "clean" and np.array_equal(seen.y, sums_read(steps))


@pytest.mark.parametrize("lane", [0, 13, 31])
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[t] = x[t + (t == LANE) * 1024];", "and x has 1,024"),
        ("y[t - (t == LANE) * 64] = 1;", "writes y[-"),
        ("y[t] = x[t + (t == LANE) * (1LL << 30)];", "and x has 1,024"),
        ("y[t] = *(float *)((char *)(x + t) + 2 * (t == LANE));", "past a multiple of 4"),
        (
            "__shared__ float s[64]; if (t != LANE) s[t] = x[t]; __syncthreads(); y[t] = s[t^32];",
            "uninitialised",
        ),
    ],
)
def test_one_lane_of_an_otherwise_plain_request_is_at_fault(body, words, lane):
    seen = verdict_on(body.replace("LANE", f"(int)x[{lane}]"), is_optimised=True)
    assert seen.verdict == "fault" and words in seen.message


def test_a_read_still_races_after_more_reads_than_are_put_off():
    body = """__shared__ float s[128]; s[t] = s[t + 64] = t; __syncthreads();
        float sum = s[t];
        for (int j = 0; j < 20000; ++j) sum += s[64 + (t + j) % 64];
        if (t >= 32) s[t - 32] = sum;
        y[t] = sum;"""
    seen = verdict_on(body, is_optimised=True)
    assert seen.verdict == "fault" and "thread 0 read it at k.cu:2" in seen.message
