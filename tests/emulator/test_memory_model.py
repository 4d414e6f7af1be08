"""What orders two accesses, and what only seems to."""

import numpy as np
import pytest
from emulating import verdict_on

from gputool.spec.conditions import Twist
from gputool.spec.plan import Allowance

SHARED_DATA = "__device__ float data; __device__ int flag, flags[40];"
HAND_OVER = """if (t) return;
if (blockIdx.x == 0) {{ {write}; {before}; {signal}; }}
else {{ while (!{poll}) {{}} {after}; y[0] = {read}; }}"""
FENCED = {
    "write": "data = 5",
    "before": "__threadfence()",
    "signal": "atomicExch(&flag, 1)",
    "poll": "atomicAdd(&flag, 0)",
    "after": "__threadfence()",
    "read": "data",
}
VOLATILE_FLAG = {"signal": "*(volatile int *)&flag = 1", "poll": "*(volatile int *)&flag"}
VOLATILE_DATA = {"write": "*(volatile float *)&data = 5", "read": "*(volatile float *)&data"}


def store(how):
    return f'asm volatile("st.{how}.b32 [%0], 1;" :: "l"(&flag) : "memory")'


def load(how):
    return f'({{ int v; asm volatile("ld.{how}.b32 %0, [%1];" : "=r"(v) : "l"(&flag)); v; }})'


def by_qualifiers(storing, loading):
    return {"before": "", "after": "", "signal": store(storing), "poll": load(loading)}


@pytest.mark.parametrize(
    ("changes", "verdict", "words"),
    [
        ({}, "clean", ""),
        (VOLATILE_FLAG, "clean", ""),
        (by_qualifiers("release.gpu", "acquire.sys"), "clean", ""),
        ({"after": ""}, "fragile", "no acquire: add a __threadfence()"),
        ({"after": "__threadfence_block()"}, "fragile", "no acquire"),
        (by_qualifiers("release.gpu", "relaxed.gpu"), "fragile", "no acquire"),
        (VOLATILE_DATA | {"after": ""}, "clean", ""),
        ({"write": VOLATILE_DATA["write"], "after": ""}, "fragile", "no acquire"),
        (VOLATILE_DATA | VOLATILE_FLAG | {"before": "\n", "after": ""}, "fragile", "Only volatile"),
        ({"before": "\n"}, "fault", "no __threadfence() between that and the signal"),
        (by_qualifiers("relaxed.gpu", "acquire.gpu"), "fault", "__threadfence()"),
        ({"write": "__threadfence()", "before": "data = 5"}, "fault", "do not cover that"),
        (by_qualifiers("release.cta", "acquire.gpu"), "fault", "the scope of a block"),
        (by_qualifiers("release.gpu", "acquire.cta"), "fault", "the scope of a block"),
    ],
)
def test_a_hand_over_needs_a_release_and_an_acquire(changes, verdict, words):
    seen = verdict_on(HAND_OVER.format(**FENCED | changes), SHARED_DATA, grid=2)
    assert seen.verdict == verdict and words in seen.message, seen.message


def test_a_missing_acquire_can_be_allowed():
    body, allowed = HAND_OVER.format(**FENCED | {"after": ""}), (Allowance("race", "old"),)
    assert verdict_on(body, SHARED_DATA, grid=2, allowed=allowed).verdict == "clean"


LOCKED = """if (t) return;
volatile float *shared = &data;
while (atomicCAS(&flag, 0, 1)) {{}}
if (blockIdx.x == 0) {{ {first_acquire}; }} else __threadfence();
y[blockIdx.x] = *shared;
__threadfence();
atomicExch(&flag, 0);
if (blockIdx.x == 0) {{ {afterwards}; }}"""


@pytest.mark.parametrize(
    ("first_acquire", "afterwards", "verdict", "words"),
    [
        ("__threadfence()", "", "clean", ""),
        ("", "", "fragile", "add a __threadfence() after the lock is taken"),
        ("__threadfence_block()", "", "fragile", "add a __threadfence() after the lock is taken"),
        ("__threadfence()", "*shared = 1", "fragile", "holds a lock, and the writer did not"),
    ],
)
def test_a_lock_is_judged_whoever_takes_it_first(first_acquire, afterwards, verdict, words):
    body = LOCKED.format(first_acquire=first_acquire, afterwards=afterwards)
    seen = verdict_on(body, SHARED_DATA, grid=2)
    assert seen.verdict == verdict and words in seen.message, seen.message


def test_a_loop_of_swaps_is_no_lock():
    body = (
        "for (int k = 0; k < 3 && !i; ++k) { y[k] = 1; __threadfence(); while (atomicCAS(&flag, "
        "k, k + 1) != k) {} }"
    )
    assert verdict_on(body, SHARED_DATA).verdict == "clean"


ALL_FLAGS = """if (t) return;
if (blockIdx.x < 39) {{ {work}; __threadfence(); atomicExch(flags + blockIdx.x, 1); return; }}
for (int b = 0; b < 39; ++b) while (b != {skipped} && !atomicAdd(flags + b, 0)) {{}}
__threadfence(); {last};"""


@pytest.mark.parametrize(
    ("work", "last"),
    [
        ("y[blockIdx.x] = 1", "for (int b = 0; b < 39; ++b) y[b] = 2"),
        ("y[blockIdx.x] = data", "data = 2"),
        ("atomicAdd(&data, 1)", "y[0] = data"),
    ],
)
def test_none_of_many_blocks_is_forgotten(work, last):
    for skipped, verdict in ((-1, "clean"), (7, "fault")):
        body = ALL_FLAGS.format(work=work, last=last, skipped=skipped)
        assert verdict_on(body, SHARED_DATA, grid=40, is_optimised=True).verdict == verdict


RELAY = """if (t) return;
int b = blockIdx.x;
if (b) {{ while (!atomicAdd(flags + b - 1, 0)) {{}} }} else data = 5;
if (b != {unfenced}) __threadfence();
if (b == 2) y[0] = data;
atomicExch(flags + b, 1);"""


def test_order_passes_through_a_block_only_with_its_fence():
    assert verdict_on(RELAY.format(unfenced=-1), SHARED_DATA, grid=3).verdict == "clean"
    assert verdict_on(RELAY.format(unfenced=1), SHARED_DATA, grid=3).verdict == "fault"


TILE = "__shared__ float s[64]; if (!t) s[0] = 1; __syncthreads();\n"
TWO_OF_THREE = 'if (t / 32 != 1) asm volatile("bar.sync 1, 64;" ::: "memory");'
WAIT = """if (t >= 32 || t == 1) return;
if (blockIdx.x == 0) { data = 5; __threadfence(); atomicExch(&flag, 1); return; }
if (!t) { while (!atomicAdd(&flag, 0)) {} __threadfence(); }
SYNC; y[t] = data;"""
# The body, its verdict, words of its message, and how it is run.
CASES = {
    "a reader in a third warp": (
        f"{TILE}y[t] = s[0]; {TWO_OF_THREE} if (!t) s[0] = 2;",
        "fault",
        "__syncthreads()",
        {"block": 96},
    ),
    "a reader in a third lane": (
        f"{TILE}if (t < 4) y[t] = s[0]; if (t < 4 && t != 1) __syncwarp(13); if (!t) s[0] = 2;",
        "fault",
        "thread 1 read",
        {},
    ),
    "a lane that did not wait": (WAIT.replace("SYNC", ""), "fault", "thread 2", {"grid": 2}),
    "lanes that waited together": (WAIT.replace("SYNC", "__syncwarp()"), "clean", "", {"grid": 2}),
    "one byte of a word": (
        "char *c = (char *)y; if (!t) { c[0] = 1; c[2] = 2; } if (t == 32) c[0] = 3;",
        "fault",
        "y[0]",
        {},
    ),
    "other bytes of a word": ("((char *)y)[t * 4 % 63] = t;", "fault", "thread 63", {}),
    "each its own byte": ("((char *)y)[t] = t;", "clean", "", {}),
    "the same value, first": (f"{TILE}if (!t) s[0] = 1; y[t] = s[0];", "clean", "", {}),
    "the same value, last": (f"{TILE}y[t] = s[0]; if (t == 63) s[0] = 1;", "clean", "", {}),
    "the old value and a new": (f"{TILE}if (t % 32 == 0) s[0] = 1 + t;", "fault", "wrote", {}),
    "a volatile sum": ("if (!t) *(volatile int *)&flag += 1;", "fault", "volatile", {"grid": 2}),
    "a volatile flag": ("*(volatile int *)&flag = 1;", "clean", "", {"grid": 2}),
    "a volatile store and an atomic": (
        "if (!i) atomicAdd(&flag, 1); if (i == 64) *(volatile int *)&flag = 7;",
        "fault",
        "volatile",
        {"grid": 2},
    ),
    "a read after an atomic store, and another's atomic": (
        f"if (!i) atomicAdd(&flag, 2); if (i == 64) {{ {store('relaxed.gpu')}; y[0] = flag; }}",
        "fault",
        "atomically updated",
        {"grid": 2},
    ),
    "a lock that a volatile store gives back": (
        "if (t) return; while (atomicCAS(&flag, 0, 1)) {} __threadfence();"
        "data += 1; __threadfence(); *(volatile int *)&flag = 0;",
        "clean",
        "",
        {"grid": 5, "twist": Twist.SHUFFLED},
    ),
    "a narrow atomic among wide ones": (
        "if (i == 1) atomicAdd_block(&flag, 1); else atomicAdd(&flag, 1);",
        "fault",
        "the scope of a block",
        {"grid": 2, "is_optimised": True},
    ),
    "narrow atomics in one block": ("atomicAdd_block(flags + blockIdx.x, 1);", "clean", "", {}),
    "a read-only load of an input": ("y[t] = __ldg((float4 *)x + t).w;", "clean", "", {}),
    "a read-only load before the store": ("data = __ldg(&data) + 1;", "clean", "", {"block": 1}),
    "a read-only load after the store": (
        "data = 2; y[0] = __ldg(&data);",
        "fault",
        "may miss that write",
        {"block": 1},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_conflicts(name):
    body, verdict, words, how = CASES[name]
    seen = verdict_on(body, SHARED_DATA, **how)
    assert seen.verdict == verdict and words in seen.message, seen.message


def test_other_orders_give_other_tickets_and_a_seed_gives_the_same_again():
    def tickets(twist, seed=0):
        body = "y[i] = atomicAdd(&flag, 1);"
        return verdict_on(body, SHARED_DATA, grid=3, twist=twist, seed=seed).y.tolist()

    assert tickets(Twist.NONE) == list(range(192))
    assert tickets(Twist.REVERSED) == list(range(192))[::-1]
    shuffled = tickets(Twist.SHUFFLED)
    assert sorted(shuffled) == list(range(192))
    assert tickets(Twist.SHUFFLED) == shuffled != tickets(Twist.SHUFFLED, seed=1)


def test_blocks_take_turns_between_two_atomics():
    body = "if (!t) y[blockIdx.x] = atomicExch(&flag, atomicAdd(&flag, 0) + 1);"
    assert verdict_on(body, SHARED_DATA, grid=16).y.max() == 15
    assert verdict_on(body, SHARED_DATA, grid=16, twist=Twist.SHUFFLED).y.max() < 15


def test_split_lanes_meet_again_only_where_they_must():
    body = "for (int k = 0; k < t % 2; ++k) y[t] = 0; SYNC; y[t] = __popc(__activemask());"
    for sync, twist, lanes in (("", Twist.NONE, 32), ("", Twist.SPLIT, 16)):
        assert (verdict_on(body.replace("SYNC", sync), twist=twist).y == lanes).all()
    assert (verdict_on(body.replace("SYNC", "__syncwarp()"), twist=Twist.SPLIT).y == 32).all()


def test_a_sum_in_global_memory_flushes_subnormal_numbers():
    body = "__shared__ float s; s = y[0] = 0; atomicAdd(y, x[0]); atomicAdd(&s, x[0]); y[1] = s;"
    x, y = np.array([1e-40], np.float32), np.zeros(2, np.float32)
    assert verdict_on(body, x=x, y=y, block=1).y.tolist() == [0, x[0]]


def test_others_may_run_between_a_read_and_its_swap():
    body = "if (!t) { int old = flag; atomicCAS(&flag, old, old + 1); y[blockIdx.x] = old; }"
    assert verdict_on(body, SHARED_DATA, grid=16, twist=Twist.SHUFFLED).y.max() < 15


def test_a_race_in_a_helper_is_allowed_for_one_call_alone():
    helper = "__device__ float get(float *p) { return *p; }"
    body = "y[t] = t;\nget(y + (t ^ 32));\nCALL;"
    allowed = (Allowance("race", "not used", "k.cu", 2),)
    for call, verdict in (("", "clean"), ("get(y + (t ^ 1))", "fault")):
        assert verdict_on(body.replace("CALL", call), helper, allowed=allowed).verdict == verdict


def test_each_of_many_signals_is_kept_apart():
    body = """if (t) return;
    if (i < 300) { y[i] = 1; __threadfence(); signals[i] = 1; return; }
    for (int b = 0; b < 300; ++b) while (!signals[b]) {}
    __threadfence();
    for (int b = 0; b < 300; ++b) y[300] = y[b];"""
    before = "__device__ volatile int signals[300];"
    assert verdict_on(body, before, block=1, grid=301).verdict == "clean"


def test_an_atomic_that_changes_nothing_is_no_signal():
    body = """if (t) return;
    if (blockIdx.x == 0) { data = 5; __threadfence(); atomicAdd(&flag, 0); }
    else { y[1] = atomicAdd(&flag, 0); __threadfence(); y[0] = data; }"""
    assert verdict_on(body, SHARED_DATA, grid=2).verdict == "fault"
