"""Faults of Triton kernels that lie between a program's warps, or in its autotuning."""

from pathlib import Path

import numpy as np
import pytest
from conftest import array

import gputool

FILE = """import triton
import triton.language as tl

{decorator}
@triton.jit
def k(x, y, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    {body}
"""


def verified(body, reference, role, decorator="", **keys):
    Path("k.py").write_text(FILE.format(decorator=decorator, body=body))
    kernel = gputool.define(
        name="k",
        source=Path("k.py"),
        language="triton",
        entry="k",
        sizes={"n": {"default": 128, "min": 128, "max": 128}},
        grid=[1],
        arguments=[array("x", "in"), array("y", "inout") | role],
        reference=reference,
        **keys,
    )
    return gputool.verify(kernel, case="normal")


def in_four_warps(body, reference):
    return verified(body, reference, {}, parameters={"BLOCK": [128], "num_warps": [4]})


@pytest.mark.parametrize("source", ["at % 32", "96 + at % 32"])
def test_warps_need_a_barrier_between_a_load_and_a_store(source):
    body = f"v = tl.load(y + {source}); BARRIER; tl.store(y + at, v + tl.load(x + at))"
    start = 96 * source.startswith("96")

    def reference(x, y):
        return x + np.tile(y[start : start + 32], 4)

    (failure,) = in_four_warps(body.replace("BARRIER", "pass"), reference).failures
    assert failure.kind == "race" and "tl.debug_barrier()" in failure.message
    assert in_four_warps(body.replace("BARRIER", "tl.debug_barrier()"), reference).passed


def test_spare_threads_may_load_what_another_stores():
    body = "few = tl.arange(0, 16); tl.store(y + few, tl.load(y + few) + tl.load(x + few))"
    assert in_four_warps(body, lambda x, y: y + x * (np.arange(128) < 16)).passed


@pytest.mark.parametrize(
    ("keyword", "start", "warns"),
    [
        ("", 0, True),
        ("reset_to_zero", 0, False),
        ("reset_to_zero", 1, True),
        ("restore_value", 1, False),
    ],
)
def test_trial_runs_must_not_change_the_result(keyword, start, warns):
    configs = "[triton.Config({'BLOCK': 128}, num_warps=w) for w in (1, 2)]"
    named = f"{keyword}=['y']" if keyword else ""
    decorator = f"@triton.autotune({configs}, key=[], {named})"
    body = "tl.atomic_add(y + at, tl.load(x + at))"
    result = verified(body, lambda x, y: x + y, {"range": [start, start]}, decorator)
    assert result.passed
    assert ["reset_to_zero" in warning.message for warning in result.warnings] == [True] * warns
