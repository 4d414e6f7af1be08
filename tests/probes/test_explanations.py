"""What a failure comes with: a hint that was tested, a map, its arrays, and what it printed."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import RIGHT, SMALL, N, array, defined, run, run_json, serial, typed

import gputool

ON = {"device": "opencl:0"}
ONE_CASE = {"sizes": {"n": 70}, "case": "normal", **ON}


def only_failure(folder, **how):
    (failure,) = gputool.verify(folder, **ON | how).failures
    return failure


def test_a_fault_at_every_size_gets_no_hint(kernel):
    assert only_failure(kernel("if (i < n) y[i] = 3 * x[i];", **SMALL)).hint == ""


def test_a_size_that_does_not_build_is_named(kernel):
    body = f"#if LONG\n#error too long\n#endif\n{RIGHT}"
    hint = only_failure(kernel(body, defines={"LONG": "n > 5000"}), case="normal").hint
    assert hint.startswith("It builds at n=") and hint.endswith("give n a `max`.")
    assert only_failure(kernel(body, defines={"LONG": 1}), **ONE_CASE).hint == ""


def test_a_size_of_zero_is_not_called_a_partial_block(kernel):
    keys = serial("if (!n) return; float s = 0; for (int j = 0; j < n; ++j) s += x[j]; y[0] = s;")
    sizes = {"n": {"default": 64, "min": 0, "max": 999}}
    hint = only_failure(kernel(reference="x.sum()", sizes=sizes, **keys)).hint
    assert hint == "It passes at n=1: look at what is left undone when n is 0."


def test_a_tree_for_powers_of_two_is_not_called_a_vector(kernel):
    keys = serial(
        "float s[9999]; for (int j = 0; j < n; ++j) s[j] = x[j];"
        "for (int h = n / 2; h; h /= 2) for (int j = 0; j < h; ++j) s[j] += s[j + h]; y[0] = s[0];"
    )
    hint = only_failure(kernel(reference="x.sum()", **keys, **SMALL)).hint
    assert "n is a power of two" in hint


def test_integers_are_never_told_to_rule_out_nan(kernel):
    folder = kernel(
        "if (i < n) y[i] = x[i] + (i == n - 1 && x[n]);", "x", **typed("int", "int"), **SMALL
    )
    assert "finite_only" not in str(only_failure(folder))


def test_a_fault_that_needs_the_arrays_to_be_one_says_so(kernel):
    arguments = [N, array("x", "in"), array("y", "out", in_place={"of": "x", "when": "same"})]
    body = "if (i < n) { y[i] = x[i] / 2; y[i] += 1.5f * ((volatile __global float *)x)[i]; }"
    failure = only_failure(kernel(body, arguments=arguments, options={"same": [0, 1]}, **SMALL))
    assert "It passes with same=0: in place" in failure.hint


def test_the_parameter_that_matters_is_named(kernel):
    body = "if (i < n) y[i] = (MODE == 2 ? 3 : 2) * x[i];"
    folder = kernel(body, parameters={"BLOCK": [64, 32], "MODE": [1, 2]}, **SMALL)
    assert only_failure(folder).hint == "It passes with MODE=1."


def test_memory_that_nothing_wrote_is_not_called_a_race(kernel):
    body = "volatile __local uint runs; if (i == 0) y[0] = 2 * x[0] + (++runs & 0xFFFF); else "
    failure = only_failure(kernel(body + RIGHT, **SMALL))
    assert (failure.kind, failure.hint) == (
        "bad_access",
        "It reads memory that nothing has written.",
    )


def test_an_error_inside_a_reference_is_not_blamed_on_its_keywords(kernel):
    with pytest.raises(gputool.UsageError, match="TypeError") as raised:
        gputool.verify(kernel(reference="np.sum(x, nonsense=1)"), **ON)
    assert "keywords" not in str(raised.value)


# Only Oclgrind compiles for SPIR.
DIFFERS = (
    "#ifdef __SPIR__\nif (i < n) y[i] = {} * x[i];\n#else\nif (i < n) y[i] = {} * x[i];\n#endif"
)


def test_where_only_the_device_is_wrong_its_compiler_is_suspect(kernel):
    failure = only_failure(kernel(DIFFERS.format(2, 3)), sanitize=True, **ONE_CASE)
    assert "the driver or its compiler is suspect" in failure.hint
    failure = only_failure(kernel(DIFFERS.format(3, 3)), sanitize=True, **ONE_CASE)
    assert "suspect" not in failure.hint


def test_the_sanitizers_values_are_compared_too(kernel):
    folder = kernel(DIFFERS.format(3, 2))
    assert gputool.verify(folder, **ONE_CASE)
    failure = only_failure(folder, sanitize=True, **ONE_CASE)
    assert (failure.kind, failure.hint) == ("wrong_value", "This shows only under Oclgrind.")


def test_a_kernel_that_prints_cannot_hide_a_sanitizers_report(kernel):
    chatter = f'if (i == 0) for (int j = 0; j < 4000; ++j) printf("{"noise " * 10}\\n");'
    body = "float v = ((volatile __global float *)x)[i]; if (i < n) y[i] = 2 * v;"
    assert only_failure(kernel(chatter + body), sanitize=True, **ONE_CASE).kind == "bad_access"


def test_printf_is_shown_for_one_case_and_kept_with_a_failure(kernel):
    body = 'if (i == 3) printf("[red]item <%d>\\n", (int)i); if (i < n) y[i] = FACTOR * x[i];'
    words = ["--size", "9", "--case", "normal"]
    right = kernel(body, defines={"FACTOR": 2})
    assert run("verify", right, *words).stdout.count("[red]item <3>") == 1
    assert "item" not in run("verify", right, *words[:2]).stdout
    wrong = kernel(body, defines={"FACTOR": 3})
    (failure,) = run_json("verify", wrong, *words[:2], "--junit", "r.xml", expect=1)["failures"]
    assert failure["printed"] == "[red]item <3>\n"
    assert "[red]item <3>" in "".join(ElementTree.parse("r.xml").getroot().itertext())


def test_a_failure_is_saved_mapped_and_drawn(kernel):
    folder = kernel("if (i < n) y[i] = i % 8 == 5 ? 0 : 2 * x[i];")
    words = ["verify", folder, "--size", "200", "--case", "normal", "--save", "out/new"]
    result = run_json(*words, expect=1)
    (failure,) = result["failures"]
    assert "index modulo 8 is 5. They are zero." in failure["map"]["summary"]
    saved = np.load(failure["saved"])
    assert set(saved) == {"n", "x", "got_y", "expected_y"}
    assert (saved["expected_y"] == 2 * saved["x"]).all()
    assert (np.flatnonzero(saved["got_y"] != saved["expected_y"]) == np.arange(5, 200, 8)).all()
    Path("v.json").write_text(run(*words, "--json", expect=1).stdout)
    assert len(list(Path("out/new").iterdir())) == 2
    run("report", "v.json", "-o", "r.html")
    page = Path("r.html").read_text()
    assert "modulo 8 is 5" in page and ("<svg" in page or "<img" in page)


def test_a_scalar_that_only_helps_by_luck_is_no_hint():
    scale = {"name": "a", "type": "float32", "value": [1, 2]}
    body = "y[i] = a == 1 || i > 20 ? 0 : a * x[i];"
    arguments = [scale, array("x", "in"), array("y", "out")]
    signature = "float a, __global float *x, __global float *y"
    spec = defined(signature, body, arguments, reference=lambda a, x: a * x)
    (failure,) = gputool.verify(spec, case="normal", **ON).failures
    assert failure.sizes == {"n": 1} and "a=2" not in failure.hint
