"""`reference: default`, which holds each configuration to the default one's results."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from conftest import RIGHT, N, array, run, run_json

import gputool
from gputool.messages.errors import UsageError

SUM = """
__kernel void twice(int n, __global float *x, __global float *y)
{
    __local float parts[BLOCK];
    int thread = get_local_id(0);
    float sum = 0;
    for (int i = thread; i < BODY; i += BLOCK) sum += x[i];
    parts[thread] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread == 0) {
        for (int i = 1; i < BLOCK; i++) sum += parts[i];
        y[0] = sum;
    }
}
"""
CAVEAT = "No independent reference was used for twice"
ON_CPU = ("--device", "opencl:0")


@pytest.fixture
def held(kernel):
    """As `kernel`, with two block sizes and no reference function."""

    def write(body=RIGHT, **keys):
        usual = {"parameters": {"BLOCK": [64, 16]}, "sizes": {"n": {"default": 1000, "max": 2000}}}
        path = kernel(body, **usual | keys)
        (path / "reference.py").unlink()
        spec = yaml.safe_load((path / "kernel.yaml").read_text()) | {"reference": "default"}
        (path / "kernel.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        return path

    return write


def summed(held, end, **keys):
    arguments = [N, array("x", "in"), array("y", "out", 1)]
    return held(end, source=SUM, grid=[1], arguments=arguments, **keys)


def at_one_size(path, **how):
    return gputool.verify(path, device="opencl:0", sizes={"n": 1001}, case="normal", **how)


def test_a_sum_in_another_order_passes_and_the_output_says_what_that_means(held):
    path = summed(held, "n")
    shown = run("verify", path, *ON_CPU, "--junit", "report.xml").stdout
    assert CAVEAT in shown and "2 of 2 configurations" in shown and "WARN" not in shown
    suite = ElementTree.parse("report.xml").find("testsuite")
    assert suite.find("properties/property").attrib["value"] == "false"
    assert CAVEAT in suite.find("system-out").text


@pytest.mark.parametrize("end", ["n - (BLOCK == 16)", "(BLOCK == 16 ? n / 16 * 16 : n)"])
@pytest.mark.slow
def test_a_dropped_element_or_tail_fails(held, end):
    (failure,) = (result := at_one_size(summed(held, end))).failures
    assert (failure.kind, failure.parameters) == ("wrong_value", {"BLOCK": 16})
    assert "default configuration, BLOCK=64" in failure.message and "BLOCK=64" not in failure.hint
    assert not result.independent_reference and CAVEAT in str(result)


def test_a_sum_that_cancels_gets_its_bound_from_the_terms(held):
    x = np.random.default_rng(0).standard_normal(1000).astype(np.float32)
    inputs = {"x": np.concatenate([x, -x[::-1]])}
    result = gputool.verify(summed(held, "n"), device="opencl:0", inputs=inputs, strict=True)
    assert result.passed, result


@pytest.mark.slow
def test_a_small_dropped_term_fails_but_the_drift_of_equal_terms_does_not(held):
    x = np.random.default_rng(0).standard_normal(20_000).astype(np.float32)
    x[-1] = 0.1
    path = summed(held, "n - (BLOCK == 16)", sizes={"n": x.size})
    (failure,) = gputool.verify(path, device="opencl:0", inputs={"x": x}).failures
    assert failure.kind == "wrong_value"
    x = np.full(200_000, 0.1, np.float32)
    path = summed(held, "n", sizes={"n": x.size}, parameters={"BLOCK": [64, 1]})
    result = gputool.verify(path, device="opencl:0", inputs={"x": x})
    assert result.passed and result.warnings[0].kind == "precision"


@pytest.mark.slow
def test_a_long_elementwise_kernel_gets_no_room_for_a_long_sum_but_a_tolerance_counts(held):
    body, sizes = "if (i < n) y[i] = (BLOCK == 16 ? 2.0002f : 2) * x[i];", {"n": 100_000}
    how = {"device": "opencl:0", "sizes": sizes, "case": "normal"}
    assert gputool.verify(held(body, sizes=sizes), **how).failures[0].kind == "wrong_value"
    tolerance = {"relative": 1e-3, "reason": "a rough factor"}
    assert gputool.verify(held(body, sizes=sizes, tolerance=tolerance), **how).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("if (i < n - 1) y[i] = 2 * x[i];", "never_written"),
        ("if (i <= n) y[i] = 2 * x[i];", "out_of_bounds"),
        ("if (i < n) { y[i] = 2 * x[i]; x[i] = 0; }", "input_changed"),
        ("if (i < n) y[i] = 2 * x[i] + (i == n - 1 ? x[n] : 0);", "wrong_value"),
        ("nonsense", "build_failure"),
    ],
)
def test_a_fault_of_the_default_is_its_own_even_if_only_another_is_asked_for(held, fault, kind):
    path = held(f"#if BLOCK == 64\n{fault}\n#else\n{RIGHT}\n#endif")
    result = at_one_size(path, parameters={"BLOCK": 16})
    assert [(f.kind, f.parameters) for f in result.failures] == [(kind, {"BLOCK": 64})]
    assert [check.cases for check in result.checks if check.parameters == {"BLOCK": 16}] == [0]
    assert "its values were not checked" in result.skipped[0].reason


def test_nothing_passes_at_sizes_that_the_default_cannot_take(held):
    sizes = {"n": {"default": 128, "max": 200}}
    path = held("if (i < n) y[i] = x[i] + n % 64;", constraints=["n % BLOCK == 0"], sizes=sizes)
    result = gputool.verify(path, device="opencl:0", case="normal")
    assert any("BLOCK=64, cannot run there" in skip.reason for skip in result.skipped)


def test_an_output_whose_shape_depends_on_a_parameter_is_refused(held):
    arguments = [N, array("x", "in"), array("y", "out", "blocks")]
    path = held(arguments=arguments, derived={"blocks": "ceil_div(n, BLOCK)"})
    with pytest.raises(UsageError, match="the parameter BLOCK decides the shape of y"):
        gputool.verify(path)


def atomic_sum(count):
    """As a captured launch: no sizes, a symbol, and arrays from a function."""
    source = f"""
    __constant__ float scale[1];
    __global__ void total(const float *x, float *sum, int *count) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < 1000) {{ atomicAdd(sum, scale[0] * x[i]); {count}; }}
    }}"""
    captured = {"x": np.sin(np.arange(1000)), "sum": [0], "count": [0], "scale": [3]}
    return gputool.define(
        name="total",
        source=source,
        language="cuda",
        entry="total",
        parameters={"BLOCK": [64, 96]},
        block=["BLOCK"],
        grid=["ceil_div(1000, BLOCK)"],
        arguments=[
            array("x", "in", 1000),
            array("sum", "inout", 1),
            array("count", "inout", 1, "int32"),
            array("scale", "in", 1, symbol=True),
        ],
        inputs=lambda **_: captured,
        reference="default",
    )


@pytest.mark.parametrize(
    ("count", "found"),
    [
        ("atomicAdd(count, 1)", []),
        ("atomicAdd(count, 1 + (i == 7 && BLOCK == 96))", [("wrong_value", {"BLOCK": 96})]),
        ("if (BLOCK == 64) ++*count; else atomicAdd(count, 1)", [("race", {"BLOCK": 64})]),
    ],
)
def test_on_the_emulator_atomics_may_round_but_integers_and_races_count(count, found):
    result = gputool.verify(atomic_sum(count), device="emu:0", case="normal")
    assert [(failure.kind, failure.parameters) for failure in result.failures] == found
    assert result.passed == (not found) and not result.warnings


def test_a_tuned_entry_says_so_and_every_command_takes_it(held):
    path = held("if (i < n) y[i] = (BLOCK == 16 ? 3 : 2) * x[i];")
    (sweep,) = run_json("tune", path, *ON_CPU, "-o", "tuned.yaml")["results"]
    assert [trial["status"] for trial in sweep["trials"]] == ["ok", "wrong"]
    assert sweep["independent_reference"] is False
    (entry,) = yaml.safe_load(Path("tuned.yaml").read_text())["entries"]
    assert entry["verified"]["independent_reference"] is False
    twice = gputool.load(path, device="opencl:0", profile="tuned.yaml")
    assert twice(x=np.ones(5, np.float32)).tolist() == [2] * 5
    assert "fresh" in run("profile", "tuned.yaml", "--kernel", path).stdout


@pytest.mark.slow
def test_another_default_does_not_reuse_the_verdicts_in_the_journal(held):
    body = "if (i < n) y[i] = (BLOCK == 16 ? 3 : 2) * x[i];"
    assert CAVEAT in run("tune", held(body), *ON_CPU).stdout
    (sweep,) = run_json("tune", held(body, parameters={"BLOCK": [16, 64]}), *ON_CPU)["results"]
    assert (sweep["best"]["parameters"], sweep["reused"]) == ({"BLOCK": 16}, 0)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", ["n=1000", "n=100..2000"])
def test_tune_stores_nothing_if_the_default_fails_on_any_case(held, sizes):
    path = held("if (i < n && (BLOCK != 64 || x[i] != 0)) y[i] = 2 * x[i];")
    shown = run("tune", path, *ON_CPU, "--size", sizes, "-o", "tuned.yaml", expect=1).stdout
    assert "never written" in shown and not Path("tuned.yaml").exists()


@pytest.mark.slow
def test_a_default_that_hangs_is_an_ordinary_failure(held):
    path = held("while (BLOCK == 64 && ((volatile __global float *)x)[0] != 7);\n" + RIGHT)
    result = at_one_size(path, parameters={"BLOCK": 16}, timeout=0.5)
    assert [(f.kind, f.parameters) for f in result.failures] == [("hang", {"BLOCK": 64})]


@pytest.mark.slow
def test_a_span_is_tuned_and_benchmarked(held):
    path = summed(held, "n")
    assert CAVEAT in run("tune", path, *ON_CPU, "--size", "n=100..2000", "-o", "tuned.yaml").stdout
    entries = yaml.safe_load(Path("tuned.yaml").read_text())["entries"]
    assert {entry["verified"]["independent_reference"] for entry in entries} == {False}
    assert run_json("bench", path, *ON_CPU, "--profile", "tuned.yaml")["results"][0]["time_ms"] > 0
