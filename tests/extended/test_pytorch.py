"""PyTorch's tensors in calls, references and baselines."""

import numpy as np
import pytest
import torch
from conftest import array, defined

import gputool

ARRAYS = [array("x", "in"), array("y", "out")]


def twice(**keys):
    keys = {"reference": lambda x: 2 * x} | keys
    return defined("__global float *x, __global float *y", "y[i] = 2 * x[i];", ARRAYS, **keys)


def test_tensors_go_in_and_come_out():
    kernel, x = gputool.load(twice()), torch.arange(50.0, requires_grad=True)
    assert torch.equal(kernel(x=x), 2 * x.detach())
    assert kernel(x=x[::2], y=(y := torch.zeros(25))) is y and y[-1] == 96
    assert isinstance(kernel(x=np.ones(3, np.float32)), np.ndarray)


def test_bfloat16_tensors():
    arrays = [array("x", "in", dtype="bfloat16"), array("y", "out", dtype="bfloat16")]
    spec = defined(
        "__global ushort *x, __global ushort *y",
        "y[i] = x[i] ^ 0x8000;",
        arrays,
        reference=lambda x: -x,
    )
    x = torch.arange(9).to(torch.bfloat16)
    assert torch.equal(gputool.load(spec)(x=x), -x)


def annotated(x: torch.Tensor):
    return x.mul(2).requires_grad_()


@pytest.mark.parametrize("reference", [annotated, lambda x: torch.mul(x, 2)])
def test_a_reference_in_pytorch(reference):
    assert gputool.verify(twice(reference=reference), sizes={"n": 40}, case="normal")


@pytest.mark.parametrize("total", [lambda x, **_: torch.sum(x), lambda x, **_: float(x.sum())])
def test_a_baseline_may_return_a_tensor_or_a_scalar(total):
    body = "if (!i) { float sum = 0; for (int k = 0; k < n; ++k) sum += x[k]; *y = sum; }"
    baselines = [{"name": "theirs", "backend": "cpu", "function": total}]
    arrays = [array("x", "in"), array("y", "out", 1)]
    spec = defined(
        "__global float *x, __global float *y", body, arrays, reference=total, baselines=baselines
    )
    result = gputool.bench(spec, max_time=0.2)
    assert "theirs" in [
        one.name for case in result.results for one in case.baselines if one.time_ms
    ]
