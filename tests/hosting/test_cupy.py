"""`gputool run pytest` on the suites in cupy_suites/. Neither CuPy nor a card is there."""

from pathlib import Path

import pytest
import yaml
from conftest import ROOT, run_json
from suites import check_findings, outcomes, run_suite

SUITES = Path(__file__).with_name("cupy_suites")
EXAMPLE = ROOT / "examples/cupy_project/test_moving_mean.py"
WRONG = {
    "test_past_a_raw_array": (
        "out of bounds",
        "wrong.py:21: thread 7 of block 0 reads x[8]",
        "shape (8,)",
    ),
    "test_in_a_text_that_was_put_together": ("race", "count.cu:2: total[0] += x"),
    "test_a_view_with_gaps": ("out of bounds", "wrong.py:11", "outside the view x"),
    "test_empty": ("uninitialised", "reads x[0]"),
    "test_another_type_of_array": ("argument type", "`double* x`", "array of float32"),
    "test_a_python_float": ("argument type", "`float factor`", "numpy.float32(...)"),
    "test_an_integer_that_does_not_fit": ("argument type", "4,294,967,304 does not fit"),
    "test_two_streams": ("stream race", "stream 1", "stream 2"),
    "test_a_result_that_is_not_waited_for": ("stream race", "get reads x"),
}

pytestmark = pytest.mark.slow


def test_right_tests_pass_with_no_finding():
    result = run_suite(SUITES / "right.py", "--strict", expect=0)
    assert [tag for tag, _ in outcomes().values()] == ["passed"] * 14
    assert result["programs"][0]["on_the_host"]["sparse.toarray"] == 1
    assert "ran on NumPy or SciPy, and were not checked" in result["stderr"]


def test_a_finding_fails_its_test_and_what_is_lacking_does_not_pass():
    result = run_suite(SUITES / "wrong.py", expect=1)
    check_findings(WRONG)
    tag, text = outcomes()["test_what_is_lacking"]
    assert tag == "skipped" and "does not have cupy.cuda.texture.TextureObject" in text
    assert outcomes()["test_right_after_all_that"][0] == "passed"
    assert outcomes()["test_a_part_is_lacking"][0] == "skipped"
    assert any("It is not used now" in each["message"] for each in result["findings"])


def test_an_allowance_can_name_a_kernel():
    kinds = ("out_of_bounds", "race")
    allowed = [{"finding": kind, "kernel": "step", "reason": "for this test"} for kind in kinds]
    Path("allow.yaml").write_text(yaml.safe_dump(allowed))
    run_suite(SUITES / "wrong.py", "--allow", "allow.yaml", expect=1)
    check_findings({name: WRONG[name] for name in WRONG.keys() - {"test_past_a_raw_array"}})


def test_the_examples_kernels_are_captured_and_verified_at_other_sizes():
    result = run_suite(EXAMPLE, "--capture", "kernels", expect=0)
    assert [each["has_sizes"] for each in result["captured"]] == [True, True]
    for name in ("moving_sum", "scale"):
        run_json("verify", f"kernels/{name}", "--device", "emu:0")
    source = Path("kernels/moving_sum/moving_sum.cu")
    source.write_text(source.read_text().replace("i + 1 < x.size()", "i + 1 < 1000"))
    run_json("verify", "kernels/moving_sum", "--device", "emu:0", expect=1)
