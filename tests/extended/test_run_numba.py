"""`gputool run pytest` on the suites in numba_suites/, and `language: numba`. No card runs."""

import shutil
from pathlib import Path

from conftest import ROOT, run, run_json
from suites import check_findings, outcomes, run_suite

SUITES = Path(__file__).with_name("numba_suites")
EXAMPLE = ROOT / "examples/numba_project/test_smooth.py"
WRONG = {
    "test_past_an_array": ("out of bounds", "wrong.py:9 (called from wrong.py:14)", "reads x[8]"),
    "test_a_device_array_that_nothing_wrote": ("uninitialised", "reads x[1]", "step[1, 8]"),
    "test_past_an_axis": ("out of bounds", "the index 4", "has the length 4"),
    "test_past_a_row": ("out of bounds", "the index 4", "has the length 4"),
    "test_another_type_than_the_signatures": ("argument type", "float32", "array of float64"),
    "test_another_layout_than_the_signatures": ("argument type", "`x`", "C-contiguous"),
    "test_no_barrier": ("race", "shared tile", "cuda.syncthreads()"),
    "test_past_a_local_array": ("out of bounds", "own[i] = i"),
}


def test_right_tests_pass_with_no_finding(monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    result = run_suite(SUITES / "right.py", "--strict", expect=0)
    assert [tag for tag, _ in outcomes().values()] == ["passed"] * 6 and result["launches"] > 10


def test_a_finding_fails_its_test_and_what_is_lacking_does_not_pass():
    run_suite(SUITES / "wrong.py", expect=1)
    check_findings(WRONG)
    tag, text = outcomes()["test_what_is_lacking"]
    assert tag == "skipped" and "get_ipc_handle" in text


def test_the_example_is_captured_and_an_edit_is_verified_at_other_sizes():
    result = run_suite(EXAMPLE, "--capture", "kernels", expect=0)
    assert result["captured"][0]["has_sizes"]
    run_json("verify", "kernels/smooth", "--device", "emu:0")
    source = Path(EXAMPLE.name)
    source.write_text(source.read_text().replace("if row < image.shape[0]", "if row < 45"))
    run_json("verify", "kernels/smooth", "--device", "emu:0", expect=1)


def test_a_parameter_takes_the_place_of_a_constant():
    shutil.copytree(SUITES / "block_sums", ".", dirs_exist_ok=True)
    run_json("verify", ".", "--device", "emu:0")
    Path("kernel.py").write_text(Path("kernel.py").read_text().replace("TILE // 2", "16"))
    assert "TILE=128" in run("verify", ".", "--device", "emu:0", expect=1).stdout


def test_init_does_not_take_it_for_triton():
    assert "has Numba's `@cuda.jit`" in run("init", EXAMPLE, "-o", "draft", expect=2).stderr
