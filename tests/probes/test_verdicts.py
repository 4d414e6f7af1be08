"""A pass means right: the bound on both sides, special values, and nothing left unchecked."""

import numpy as np
import pytest
from conftest import RIGHT, SMALL, UNBOUNDED, N, array, defined, run, run_json, serial, typed

import gputool
from gputool.devices.protocol import host_device
from gputool.devices.status import Status
from gputool.devices.worker.handle import Worker
from gputool.kernels import find_kernel
from gputool.probes.harness import Harness
from gputool.probes.plan.values import Case
from gputool.probes.report import Failure
from gputool.spec.problem import Problem

ON = {"device": "opencl:0"}


def each(expression):
    return f"if (i < n) y[i] = {expression};"


def test_outputs_far_below_one_are_judged_at_their_own_scale(kernel):
    folder = kernel(each("-1e-12f * x[i]"), "1e-12 * x", **SMALL)
    (failure,) = gputool.verify(folder, **ON).failures
    assert failure.kind == "wrong_value" and "of the wrong sign" in failure.map.summary


@pytest.mark.slow
def test_a_long_elementwise_kernel_gets_no_allowance_for_sums(kernel):
    folder = kernel(each("2 * x[i] * (i > 1000000 ? 1.01f : 1)"), **UNBOUNDED)
    (failure,) = gputool.verify(folder, sizes={"n": 2**21}, case="normal", **ON).failures
    assert failure.kind == "wrong_value"


@pytest.mark.slow
def test_an_angle_that_comes_from_no_input_may_round(kernel):
    reference = "x * np.cos(np.arange(len(x)) * 0.7301)"
    folder = kernel(each("x[i] * cos(i * 0.7301f)"), reference, **SMALL)
    assert (result := gputool.verify(folder, **ON)) and not result.warnings
    off_by_one = kernel(each("x[i] * cos((i + (i > 5000)) * 0.7301f)"), reference, **SMALL)
    assert not gputool.verify(off_by_one, **ON)


def test_a_serial_sum_that_drifts_past_the_bound_is_a_warning(kernel):
    keys = serial("float s = 0; for (int j = 0; j < n; ++j) s += x[j]; y[0] = s;")
    keys["arguments"][1]["range"] = [0.1, 0.1]
    folder = kernel(reference="x.sum()", **keys, **UNBOUNDED)
    result = gputool.verify(folder, sizes={"n": 2**21}, case="normal", **ON)
    assert result and [one.kind for one in result.warnings] == ["precision"]


SPECIAL = {
    "negative-inf": (each("x[i] == -INFINITY && i == n - 1 ? 0 : 2 * x[i]"), "2 * x", {}),
    "masked": (each("x[i] == -INFINITY && i < n - 1 ? 0 : 2 * x[i]"), "2 * x", {}),
    "signed-zero": (each("x[i] < 0 ? -1 : 1"), "np.copysign(1, x)", {"finite_only": True}),
    "ties": (each("round(x[i])"), "np.rint(x)", {}),
    "full-width": (each("(int)x[i] / 2"), "np.sign(x) * (abs(x) // 2)", typed("long", "long")),
}


@pytest.mark.parametrize("case", SPECIAL)
@pytest.mark.slow
def test_a_fault_that_needs_a_special_value_fails_by_default(kernel, case):
    body, reference, keys = SPECIAL[case]
    (failure,) = gputool.verify(kernel(body, reference, **keys, **SMALL), **ON).failures
    assert failure.case == case and "It passes on ordinary values" in failure.hint


def test_a_fault_past_the_documented_scale_warns_until_a_range_rules_on_it(kernel):
    def verdict(case="huge", strict=False, **more):
        arguments = [N, array("x", "in", **more), array("y", "out")]
        folder = kernel(each("sqrt(x[i] * x[i])"), "abs(x)", arguments=arguments, **SMALL)
        result = gputool.verify(folder, sizes={"n": 99}, case=case, strict=strict, **ON)
        return [one.kind for one in result.failures], [one.message for one in result.warnings]

    failures, (warning,) = verdict()
    assert not failures and "near the largest" in warning and "`range` on x" in warning
    assert verdict(strict=True) == (["fragile"], [])
    assert verdict(range=[-1e3, 1e3]) == ([], [])
    assert verdict(range=[-1e30, 1e30]) == (["nan"], [])


def test_overflow_at_an_integers_extremes_is_a_warning(kernel):
    folder = kernel(each("x[i] == INT_MAX ? 0 : x[i]"), "x", **typed("int", "int"), **SMALL)
    result = gputool.verify(folder, **ON)
    assert result and [(one.kind, one.case) for one in result.warnings] == [("fragile", "extremes")]


def test_a_result_is_true_only_if_it_passed_and_its_text_is_its_failures(kernel):
    assert gputool.verify(kernel(), sizes={"n": 9}, **ON)
    result = gputool.verify(kernel(each("3 * x[i]")), sizes={"n": 9}, **ON)
    assert not result and not gputool.VerifyResult()
    assert str(result).startswith("FAIL twice") and result.failures[0].reproduce in repr(result)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["--dtype", "float16"], "softmax.*float16"), (["--variant", "naive"], "softmax.*naive")],
)
def test_a_kernel_that_was_named_is_never_dropped(words, complaint):
    done = run("verify", "gemm", "softmax", *words, expect=2)
    assert all(word in done.stderr for word in complaint.split(".*"))


def test_one_kernels_pass_does_not_cover_for_another_that_never_ran(kernel):
    too_large = kernel(folder="large", name="large", parameters={"BLOCK": [2**20]})
    result = run_json("verify", kernel(), too_large, "--size", "9", expect=3)
    assert not result["passed"] and "no case of large" in result["unchecked"][0]["reason"]


@pytest.mark.slow
def test_tune_shows_the_winners_warnings_and_strict_refuses_it(kernel):
    folder = kernel(
        each("x[i] > 0 ? x[i] : exp(x[i]) - 1"),
        "np.expm1(np.minimum(x, 0)) + np.maximum(x, 0)",
        **SMALL,
    )
    words = ["tune", folder, "-o", "p.yaml", "--device", "opencl:0"]
    assert run_json(*words, "--strict", expect=1)["results"][0]["best"] is None
    shown = run(*words).stdout
    assert "WARN twice" in shown and "precision: y[" in shown
    assert run_json(*words, "--strict", expect=1)["results"][0]["best"] is None
    assert gputool.tune(kernel(RIGHT, **SMALL), profile="p.yaml", strict=True, **ON)


@pytest.mark.parametrize(("term", "fails"), [("x[j]", False), ("x[j] * (j > 9)", True)])
def test_one_element_of_many_may_be_a_long_sum(outcomes, term, fails):
    body = f"float s = x[i]; for (int j = 0; !i && j < n; j++) s += {term}; y[i] = s;"
    keys = {"reference": lambda x: np.append(x[0] + x.sum(), x[1:])}
    keys["sizes"] = {"n": {"default": 3000, "min": 3000, "max": 3000}}
    arrays = [array("x", "in", range=[1.38, 1.38]), array("y", "out")]
    found = outcomes(defined("__global float *x, __global float *y", body, arrays, **keys))
    assert any(one.status.is_failure for one in found) == fails


def test_terms_that_cancel_are_allowed_for_in_a_large_case_too(kernel, monkeypatch):
    monkeypatch.setattr("gputool.probes.judge.tolerance.STEP_ELEMENTS", 100)
    arguments = [N, array("x", "in", range=[0, 1]), array("y", "out")]
    reference = "np.polyval(np.array([512.0, -1280, 1120, -400, 50, -1]), x)"

    def verdict(third):
        horner = f"((((512 * x[i] - 1280) * x[i] + {third}) * x[i] - 400) * x[i] + 50) * x[i] - 1"
        folder = kernel(each(horner), reference, arguments=arguments)
        return gputool.verify(folder, sizes={"n": 9999}, case="normal", **ON)

    assert (right := verdict("1120")) and not right.warnings
    assert not verdict("1120.02f")


# A tanh that is one ulp short of -1, as some drivers' is.
GATE = "x[i] * (1 + fmax(tanh(x[i]), -0.99999994f))"


@pytest.mark.parametrize(
    ("expression", "reference", "case", "kinds"),
    [
        (GATE, "x * (1 + np.tanh(x))", "masked", ([], ["precision"])),
        (f"x[i] + {GATE}", "x + 2 * x / (1 + np.exp(-2 * x))", "masked", ([], ["precision"])),
        ("isinf(x[i]) ? -x[i] : x[i]", "2 * x - x", "inf", (["nan"], [])),
        ("isinf(x[i]) ? x[i] : sqrt(x[i])", "np.sqrt(x)", "negative-inf", (["nan"], [])),
        ("isnan(x[i]) ? INFINITY : x[i]", "x", "nan", (["nan"], [])),
    ],
)
def test_an_infinity_may_stand_only_for_a_nan_that_rounding_decides(
    kernel, expression, reference, case, kinds
):
    result = gputool.verify(kernel(each(expression), reference), sizes={"n": 9}, case=case, **ON)
    failures, warnings = result.failures, result.warnings
    assert ([found.kind for found in failures], [found.kind for found in warnings]) == kinds


@pytest.mark.parametrize(
    ("is_positive", "keys", "cases"),
    [
        ("x[j] >= 0", {}, ["negative-zero"]),
        ("x[j] >= 0", {"range": [-9, 9]}, ["negative-zero"]),
        ("!signbit(x[j])", {}, []),
    ],
)
def test_a_maximum_meets_negative_zero_as_its_answer(outcomes, is_positive, keys, cases):
    body = f"""for (int j = 0; !i && j < n; j++)
        if ({is_positive}) atomic_max((__global int *)y, as_int(x[j]));
        else atomic_min((__global uint *)y, as_uint(x[j]));"""
    spec = defined(
        "__global float *x, __global float *y",
        body,
        [array("x", "in", **keys), array("y", "inout", 1, range=[-9, -8])],
        sizes={"n": {"default": 100, "min": 50, "max": 300}},
        reference=lambda x, y: np.maximum(y, x.max()),
        finite_only=True,
    )
    assert [outcome.case.name for outcome in outcomes(spec)] == cases


def test_a_headline_names_the_configuration_unless_there_is_only_one():
    def headline(**parameters):
        return Failure("k", "nan", "default", parameters, {}, "int8", {}, "d:0", "", "").headline

    assert (headline(), headline(BLOCK=8)) == ("k  int8  d:0", "k  BLOCK=8  int8  d:0")


def test_a_library_need_only_be_right_in_norm(kernel, oracle):
    folder = kernel(baselines=[{"name": "FFT", "backend": "cpu", "function": "fft.py:twice"}])
    (folder / "fft.py").write_text("def twice(x, **_):\n    return 2 * x + 1e-7 * abs(x).max()\n")
    problem = Problem.create(find_kernel(folder))
    with Worker(host_device()) as worker:
        outcome = Harness(worker, oracle).run(Case(problem), problem.spec.baselines[0])
    assert outcome.status is Status.RIGHT, outcome.message
