"""Verifying and tuning on a user's own arrays."""

import io
import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import array, defined, run, run_json

import gputool
from gputool.spec.given import given_problem

RARELY_WRONG = "if (i < n) y[i] = x[i] == 123.25f ? 0 : 2 * x[i];"
SPEC = defined(
    "__global float *x, __global int *at, __global ushort *h, __global float *y",
    "y[i] = x[at[i]];",
    [
        array("x", "in"),
        array("at", "in", dtype="int32", range=[0, "n - 1"]),
        array("h", "in", ["n", 2], "bfloat16"),
        array("y", "out"),
    ],
    reference=lambda x, at: x[at],
)


def test_a_file_gives_the_sizes_and_the_values(kernel):
    np.save("my x.npy", np.array([1, 2, 123.25], ">f4"))
    (failure,) = run_json("verify", kernel(RARELY_WRONG), "--input", "x=my x.npy", expect=1)[
        "failures"
    ]
    assert failure["sizes"] == {"n": 3} and failure["message"].startswith("y[2] is 0")
    assert "y[2] is 0" in run(*shlex.split(failure["reproduce"])[1:], expect=1).stdout


def test_trials_on_own_arrays_are_kept_apart(kernel):
    folder, x = kernel(RARELY_WRONG), np.full(4096, 123.25, "f4")
    assert gputool.tune(folder).passed
    (sweep,) = gputool.tune(folder, inputs={"x": x}).results
    assert [trial.status for trial in sweep.trials] == ["wrong"]
    (sweep,) = gputool.tune(folder, inputs={"x": x[:50] + 1}).results
    assert sweep.best and sweep.sizes == {"n": 50}


def test_other_inputs_are_generated():
    result = gputool.verify(SPEC, inputs={"at": np.array([1, 0], "i4")})
    assert result and result.cases > 10


def given(**inputs):
    return given_problem(SPEC, inputs, None, {}, {}, {})


def test_small_floats_come_back_from_a_file_in_any_order():
    h = np.arange(6).reshape(3, 2).astype(ml_dtypes.bfloat16)
    np.save("h.npy", np.asfortranarray(h))
    assert (given(h="h.npy").given.arrays["h"] == h).all()


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def saved(save, *arguments):
    save(file := io.BytesIO(), *arguments)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        saved(np.save, np.array([Trap()])),
        saved(np.savez, np.ones(3)),
        saved(np.save, np.ones(300, "f4"))[:-8],
        b"1, 2, 3",
        b"",
    ],
    ids=["pickle", "npz", "cut short", "text", "empty"],
)
def test_a_file_is_only_data(content):
    Path("x.npy").write_bytes(content)
    with pytest.raises(gputool.UsageError, match=r"^x\.npy: not an \.npy file"):
        given(x="x.npy")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"y": np.ones(2, "f4")}, "unknown input array 'y'"),
        ({"x": np.ones(2)}, "x is float64, but must be float32"),
        ({"x": np.ones(2, "f4"), "at": np.zeros(3, "i4")}, r"at has shape \[3\]"),
        ({"at": np.array([0, 2], "i4")}, r"at holds 2, outside its range \[0, 1\]"),
        ({"x": np.ones(301, "f4")}, "the size n must be"),
        ({"x": np.ones(0, "f4")}, "x is empty"),
        ({"x": "absent.npy"}, "no such file"),
    ],
)
def test_arrays_that_do_not_fit(inputs, message):
    with pytest.raises(gputool.UsageError, match=message):
        given(**inputs)


def test_an_array_in_no_file_is_named_as_a_variable(kernel):
    x = np.array([123.25], "f4")
    (failure,) = gputool.verify(kernel(RARELY_WRONG), inputs={"x": x}).failures
    assert "inputs={'x': x}" in failure.reproduce and not eval(failure.reproduce)
    with pytest.raises(gputool.UsageError, match="by name"):
        gputool.verify(SPEC, inputs=np.ones(2))
