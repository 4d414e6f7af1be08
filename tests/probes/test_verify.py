"""Kernels with one fault each, and right kernels that are numerically awkward."""

import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import COMMAND, RIGHT, ROOT, UNBOUNDED, N, array, run, run_json, serial

import gputool
from gputool.devices.reservation import exclusive_use
from gputool.probes import ladders

ON = {"device": "opencl:0"}
SMALL_N = {"n": {"default": 4096, "max": 9999}}


FAULTS = {
    "drops the tail": (
        "if (i < n / BLOCK * BLOCK) y[i] = 2 * x[i];",
        "never_written",
        1,
        "BLOCK divides n",
    ),
    "writes past the end": (
        "y[i] = 2 * x[min(i, n - 1L)];",
        "out_of_bounds",
        1,
        r"y\[1\] was written, past the end",
    ),
    "writes before the start": (
        RIGHT + "y[-1] = 0;",
        "out_of_bounds",
        1,
        r"y\[-1\] was written, before the start",
    ),
    "copies guard to guard": (
        "y[i] = i < n ? 2 * x[i] : x[i];",
        "out_of_bounds",
        1,
        "and 62 more outside",
    ),
    "clears its input": (
        "if (i < n) { y[i] = 2 * x[i]; x[i] = 0; }",
        "input_changed",
        1,
        r"input x\[0\] was changed .* to 0",
    ),
    "adds to its output": (
        "if (i < n) y[i] += 2 * x[i];",
        "never_written",
        1,
        "read before it was",
    ),
    "has a 16-bit index": (
        "if (i < n) y[i] = 2 * x[(ushort)i];",
        "wrong_value",
        65537,
        "up to 65,536.*16-bit",
    ),
    "swallows NaN": ("if (i < n) y[i] = fmax(2 * x[i], -INFINITY);", "nan", 1, "finite_only"),
    "clamps": (
        "if (i < n) y[i] = x[i] > 100 && x[i] < 2000 ? 200 : 2 * x[i];",
        "wrong_value",
        None,
        "large",
    ),
    "masks a stray read": (
        "if (i < n) y[i] = 2 * x[i] + (i == n - 1 ? 0 * x[n] : 0);",
        "nan",
        1,
        "out of bounds",
    ),
    "rounds like TF32": (
        "if (i < n) y[i] = 2 * as_float(as_int(x[i]) & -8192);",
        "wrong_value",
        1,
        "times the rounding bound",
    ),
    "crashes": ("y[i + (1L << 44)] = 1;", "crash", 1, "signal 11"),
    "does not build": ("undeclared = 1;", "build_failure", 1, r"kernel.cl:6:.*undeclared"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_shrunk_and_explained(kernel, name):
    body, kind, smallest, hint = FAULTS[name]
    result = gputool.verify(kernel(body), **ON)
    assert not result.passed
    (failure,) = result.failures
    assert failure.kind == kind and re.search(hint, f"{failure.message} {failure.hint}")
    assert smallest in (None, failure.sizes["n"])


@pytest.mark.slow
def test_an_index_that_passes_through_a_float_is_caught(kernel):
    folder = kernel("if (i < n) y[i] = 2 * x[(long)(float)i];", **UNBOUNDED)
    result = gputool.verify(folder, case="normal", **ON)
    assert result.failures[0].sizes["n"] > 2**24


def test_a_long_sum_that_stops_early_is_caught(kernel):
    keys = serial("float s = 0; for (int j = 0; j < min(n, 60000); ++j) s += x[j]; y[0] = s;")
    (failure,) = gputool.verify(kernel(reference="x.sum()", **keys), **ON).failures
    assert failure.kind == "wrong_value" and failure.sizes["n"] > 60000


def test_a_hang_is_a_failure(kernel):
    folder = kernel("for (volatile __global float *spin = y; n;) *spin = 1;")
    assert [one.kind for one in gputool.verify(folder, timeout=0.5, **ON).failures] == ["hang"]


@pytest.mark.parametrize(
    ("wrong_calls", "kind", "said"),
    [
        ("{3}", "race", "an identical run was right, but then y["),
        ("{1}", "race", "In an identical run, it was right"),
        ("range(99)", "wrong_value", "9 of 9 elements"),
    ],
)
def test_a_result_that_changes_between_runs_is_a_race(kernel, wrong_calls, kind, said):
    """No real race goes wrong on cue, so this kernel counts its calls."""
    Path("calls.py").write_text(
        "import itertools\ncalls = itertools.count(1)\n"
        f"def twice(x, y, **_):\n    y[:] = 2 * x + (next(calls) in {wrong_calls})\n"
    )
    spec = kernel(block=[1], grid=[1]) / "kernel.yaml"
    spec.write_text(spec.read_text().replace("kernel.cl", "../calls.py"))
    (failure,) = gputool.verify(spec, sizes={"n": 9}, case="normal", device="cpu").failures
    assert failure.kind == kind and said in failure.message


AWKWARD = {
    "serial sum of squares": (
        serial("float s = 0; for (int j = 0; j < n; ++j) s += x[j] * x[j]; y[0] = s;"),
        "(x * x).sum()",
    ),
    "serial log-sum-exp": (
        serial(
            "float t = -INFINITY, s = 0; for (int j = 0; j < n; ++j) t = fmax(t, x[j]);"
            "for (int j = 0; j < n; ++j) s += exp(x[j] - t); y[0] = t + log(s);"
        ),
        "x.max() + np.log(np.exp(x - x.max()).sum())",
    ),
    "expm1 that cancels": (
        {"body": "if (i < n) y[i] = x[i] > 0 ? x[i] : exp(x[i]) - 1;"},
        "np.where(x > 0, x, np.expm1(x))",
    ),
    "exp that overflows": ({"body": "if (i < n) y[i] = exp(x[i]);"}, "np.exp(x)"),
    "floor of a product": ({"body": "if (i < n) y[i] = floor(x[i] * x[i]);"}, "np.floor(x * x)"),
    "all pairs": (
        {
            "body": "if (i < n) { float s = 0;"
            "for (int j = 0; j < n; ++j) s += fabs(x[i] - x[j]); y[i] = s; }",
            "sizes": {"n": 256},
        },
        "np.abs(x[:, None] - x).sum(axis=1)",
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.slow
def test_a_right_but_awkward_kernel_passes(kernel, name):
    keys, reference = AWKWARD[name]
    result = gputool.verify(kernel(reference=reference, **keys), **ON)
    assert result.passed, result.failures


def test_strict_turns_a_precision_warning_into_a_failure(kernel):
    keys, reference = AWKWARD["expm1 that cancels"]
    folder, narrow = kernel(reference=reference, **keys), {"sizes": {"n": 99}, "case": "tiny", **ON}
    assert [one.kind for one in gputool.verify(folder, **narrow).warnings] == ["precision"]
    assert [one.kind for one in gputool.verify(folder, strict=True, **narrow).failures] == [
        "precision"
    ]


SEVERAL = """
__kernel void twice(int n, __global half *x, __global int *k, __global half *y, __global int *next)
{
    long i = get_global_id(0);
    if (i >= n) return;
    vstore_half(vload_half(i, x) / 3, i, y);
    BODY
}
"""


@pytest.mark.parametrize(("body", "right"), [("k[i] + 1", True), ("k[i] + 1.0f", False)])
def test_halves_integers_and_several_outputs(kernel, body, right):
    arguments = [N, array("x", "in", dtype="float16"), array("k", "in", dtype="int32")]
    arguments += [array("y", "out", dtype="float16"), array("next", "out", dtype="int32")]
    reference = "{'y': x / 3, 'next': given['k'] + 1}"
    folder = kernel(f"next[i] = {body};", reference, source=SEVERAL, arguments=arguments)
    assert gputool.verify(folder, sizes={"n": 777}, **ON).passed == right


def test_sizes_that_a_kernel_rules_out_are_not_tried(kernel):
    folder = kernel("y[i] = 2 * x[i];", constraints=["n % BLOCK == 0"])
    result = gputool.verify(folder, **ON)
    assert result.passed and result.cases > 20


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"reference": "1 / 0"}, r"reference raised ZeroDivisionError.*line 3"),
        ({"reference": "np.zeros((len(x), 2))"}, r"returned shape \[1, 2\] for y"),
        ({"reference": "None"}, "returned None for y"),
        ({"arguments": [array("x", "in"), array("y", "out")]}, "2 are listed, but twice"),
        ({"arguments": [N, array("y", "out"), array("x", "in")]}, "but the order is"),
        ({"arguments": [N, array("x", "in", dtype="float64"), array("y", "out")]}, "argument 2"),
    ],
)
def test_a_spec_that_does_not_match_its_code_is_a_usage_error(kernel, keys, complaint):
    with pytest.raises(gputool.UsageError, match=f"kernel.yaml: .*{complaint}"):
        gputool.verify(kernel(**keys), **ON)


def test_the_reproduce_command_runs_that_one_case(kernel):
    body = "if (i < n) y[i] = 2 * x[BLOCK == 32 && i == 40 ? 0 : i];"
    folder = kernel(body, "print('noise') or 2 * x", "my kernel", parameters={"BLOCK": [64, 32]})
    first = run_json(
        "verify", folder, "--device", "opencl:0", "--seed", 5, "--junit", "r.xml", expect=1
    )
    (failure,) = first["failures"]
    assert (failure["parameters"], failure["sizes"]) == ({"BLOCK": 32}, {"n": 41})
    again = run_json(*shlex.split(failure["reproduce"])[1:], expect=1)
    assert again["cases"] == 1 and again["failures"][0]["message"] == failure["message"]
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")


def test_a_run_that_checks_nothing_fails_and_says_why(kernel):
    done = run("verify", kernel(parameters={"BLOCK": [2**20]}), "--device", "opencl:0", expect=1)
    assert "past the limit" in done.stdout and "Nothing could be checked" in done.stdout


def test_the_sanitizer_finds_a_race_that_results_hide(kernel):
    body = """volatile __local float top;
        if (get_local_id(0) == 0) top = 2;
        if (i < n) y[i] = top * x[i];"""
    result = gputool.verify(kernel(body), sanitize=True, sizes={"n": 70}, **ON)
    race = next(failure for failure in result.failures if "--sanitize" in failure.reproduce)
    assert race.kind == "race" and "kernel.cl:8: if (i < n) y[i] = top * x[i];" in race.message


def test_the_sanitizer_finds_a_read_whose_value_is_not_used(kernel):
    folder = kernel("float v = ((volatile __global float *)x)[i]; if (i < n) y[i] = 2 * v;")
    result = gputool.verify(folder, sanitize=True, sizes={"n": 70}, **ON)
    assert [failure.kind for failure in result.failures] == ["bad_access"]


@pytest.mark.slow
def test_the_example_is_clean_under_the_sanitizer():
    example = ROOT / "examples/opencl_row_norm"
    result = gputool.verify(example, parameters={"BLOCK": 16, "UNROLL": 8}, sanitize=True, **ON)
    assert result.passed and result.checks[-1].sanitizer == "Oclgrind" and result.checks[-1].cases


def test_a_reference_whose_memory_grows_with_the_square_is_not_taken_too_far(
    kernel, effort, monkeypatch
):
    effort(rung_s=1e9)
    monkeypatch.setattr(ladders, "available_memory", lambda: 6 * 2**30)
    # The last size that it may reach takes 0.5 GB, and the next would take 35.
    reference = "2 * x + 0 * np.ones((x.size, x.size)).sum() if x.size < 2**15 else None"
    result = gputool.verify(kernel(reference=reference, sizes={"n": 64}), **ON)
    assert result.passed and "too much time or memory" in result.skipped[0].reason


def test_a_variant_for_special_shapes_is_checked_at_those_shapes(kernel):
    variants = [{"name": "any"}, {"name": "short", "requires": "n <= 100", "defines": {"SHORT": 1}}]
    folder = kernel(f"#ifndef SHORT\n{RIGHT}\n#endif", variants=variants, sizes=SMALL_N)
    assert [failure.variant for failure in gputool.verify(folder, **ON).failures] == ["short"]


def test_a_kernel_that_the_sanitizer_never_ran_is_unchecked(kernel):
    words = ["--size", "n=2000000", "--case", "normal", "--sanitize", "--device", "opencl:0"]
    result = run_json("verify", kernel(**UNBOUNDED), *words, expect=3)
    assert "could run no case" in result["unchecked"][0]["reason"] and not result["failures"]


SCALED = {
    "source": "__kernel void twice(int n, float a, __global float *x, __global float *y)"
    "{ long i = get_global_id(0); BODY }",
    "arguments": [
        N,
        {"name": "a", "type": "float32", "value": [1, 2]},
        array("x", "in"),
        array("y", "out"),
    ],
    "reference": "given['a'] * x",
}


def test_a_scalar_can_be_held_at_a_value_that_is_not_listed(kernel):
    folder = kernel("if (i < n) y[i] = fabs(a) * x[i];", **SCALED)
    words = ["verify", folder, "--size", "n=9", "--case", "normal"]
    assert run_json(*words)["cases"] == 2
    held = run_json(*words, "--scalar", "a=-3", expect=1)
    assert held["cases"] == 1 and "--scalar a=-3" in held["failures"][0]["reproduce"]


def test_flags_reach_the_compiler(kernel):
    body, how = "if (i < n) y[i] = FACTOR * x[i];", {"sizes": {"n": 9}, "case": "normal"}
    for factor, kinds in ((2, []), (3, ["wrong_value"])):
        result = gputool.verify(kernel(body, flags=[f"-DFACTOR={factor}"]), **how)
        assert result.cases and [failure.kind for failure in result.failures] == kinds


@pytest.mark.slow
def test_thorough_checks_configurations_that_the_sample_leaves_out(kernel):
    folder = kernel(parameters={"BLOCK": [64], "UNUSED": list(range(25))})
    words = ["verify", folder, "--size", "9", "--case", "normal"]
    assert [run_json(*words, *more)["cases"] for more in ([], ["--thorough"])] == [24, 25]


def test_verify_waits_for_the_device(kernel, device):
    words = [*COMMAND, "verify", kernel(), "--size", "9", "--device", device.id]
    with exclusive_use(device):
        process = subprocess.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert "waiting for another gputool run" in process.stderr.readline()
        assert process.poll() is None
    assert "PASSED" in process.communicate()[0]
