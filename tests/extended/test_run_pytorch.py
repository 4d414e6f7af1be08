"""`gputool run pytest` and `pytest --gputool`, on the suites in pytorch_suites/. No card runs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import COMMAND, ROOT, run_json
from suites import PYTEST, check_findings, outcomes

# The kind of each test's finding, and words that it must have.
WRONG = {
    "test_past_a_storage": ("out of bounds", "reads x[100]", "tl.store(y", "n=101)[0] == 2"),
    "test_past_a_storage_again": ("out of bounds", "reads x[100]", "n=101)[0] == 3"),
    "test_past_a_view": ("out of bounds", "writes element 15", "outside the view y", "(16, 1)"),
    "test_sum_into_empty": ("uninitialised", "reads total[0]"),
    "test_views_that_overlap": ("race", "starts at element 64 of its storage"),
    "test_autotuning_in_place": ("autotune side effect", "restore_value"),
}


@pytest.fixture(autouse=True)
def suites(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for folder in (Path(__file__).with_name("pytorch_suites"), ROOT / "examples/pytorch_project"):
        shutil.copytree(folder, ".", dirs_exist_ok=True)


def finished(*words, expect):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def gputool_run(*words, expect):
    finished(*COMMAND, "run", "--report", "report.json", *words, expect=expect)
    return json.loads(Path("report.json").read_text())


def test_right_tests_pass_with_no_finding():
    result = gputool_run("--strict", *PYTEST, "right.py", expect=0)
    assert [tag for tag, _ in outcomes().values()] == ["passed"] * 9
    kernels = [kernel["name"] for kernel in result["programs"][0]["kernels"]]
    assert sum(name.startswith("triton_") for name in kernels) >= 2 and result["launches"] < 100


def test_a_finding_fails_its_test_and_what_is_unchecked_does_not_pass():
    result = gputool_run("--budget", "1e5", "--all-configs", *PYTEST, "wrong.py", expect=1)
    differing = ("configurations differ", "128 of 256 elements", "y[64] is 0", "BLOCK=128")
    check_findings(WRONG | {"test_another_configuration": differing}, ["test_plain_failure"])
    assert outcomes()["test_right_after_all_that"][0] == "passed"
    budget, card = result["unchecked"]
    assert budget["program"].endswith("past_the_budget") and "ran out" in budget["reason"]
    assert "needs a later card than sm_80" in card["reason"]


def test_a_tests_own_failure_outweighs_what_is_unchecked():
    gputool_run(
        *PYTEST, "-W", "error::pytest.PytestWarning", "wrong.py", "-k", "plain or card", expect=1
    )
    assert outcomes()["test_plain_failure"][0] == "failure"


def test_the_plug_in_alone_with_xdist():
    words = (*PYTEST, "--gputool", "--gputool-budget=1e5", "wrong.py")
    finished(*words, "-n", 2, expect=1)
    check_findings(WRONG, ["test_plain_failure"])
    output = finished(*words, "-k", "budget or right", expect=3).stdout
    assert "1 passed" in output and "1 unchecked" in output and "raise --gputool-budget" in output


def test_without_the_flag_nothing_changes():
    Path("test_light.py").write_text(
        "import sys\ndef test_it():\n    assert not {'numpy', 'torch'} & set(sys.modules)\n"
    )
    finished(*PYTEST, "-p", "no:hypothesispytest", "test_light.py", expect=0)
    assert "3 skipped" in finished(*PYTEST, "test_row_scale.py", expect=0).stdout


def test_a_script_leaves_the_users_caches_alone_and_stops_at_the_budget(monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(Path("real_cache").absolute()))
    Path("train.py").write_text(
        "import torch, kernels\nwhile True:\n    kernels.doubled(torch.ones(640, device='cuda'))\n"
    )
    result = gputool_run("--budget", "1e4", sys.executable, "train.py", expect=3)
    assert result["launches"] > 2 and "train.py:3" in result["unchecked"][0]["reason"]
    assert not Path("real_cache").exists()


def test_a_finding_names_the_file_where_it_lies_now():
    script = "import torch, kernels\nkernels.doubled(torch.ones(100, device='cuda'), n=101)\n"
    for folder in map(Path, ("first", "second")):
        folder.mkdir()
        shutil.copy("kernels.py", folder)
        (folder / "train.py").write_text(script)
        result = gputool_run(sys.executable, folder / "train.py", expect=1)
        line = result["findings"][0]["lines"][0]
        assert Path(line["file"]).samefile(folder / "kernels.py") and "tl.store" in line["text"]


def test_a_launch_in_the_example_is_captured_and_verified_at_other_sizes():
    gputool_run("--capture", "captured", *PYTEST, "test_row_scale.py", expect=0)
    keys = yaml.safe_load(Path("captured/_forward/kernel.yaml").read_text())
    arguments = {argument["name"]: argument for argument in keys["arguments"]}
    assert keys["grid"] == ["programs"] and arguments["row_stride"]["value"] == "cols"
    assert (arguments["y"]["shape"], arguments["y"]["role"]) == (["cols * programs"], "out")
    assert run_json("verify", "captured/_forward", "--device", "emu:0", "--case", "normal")[
        "passed"
    ]


def test_an_extension():
    gputool_run(*PYTEST, "extension.py", expect=1)
    stray = ("out of bounds", "reads byte 400 of x", "cuda.cu:", "extension.py:")
    check_findings(
        {"test_past_a_storage": stray, "test_sum_into_empty": ("uninitialised", "total")}
    )
    assert outcomes()["test_right"][0] == "passed"


def test_a_python_without_gputool_is_named():
    finished(sys.executable, "-m", "venv", "--without-pip", "bare", expect=0)
    Path("torch.py").touch()
    result = gputool_run("bare/bin/python", "-c", "import torch", expect=3)
    assert "has no gputool" in result["unchecked"][0]["reason"]


def test_descriptors_work_on_sm_90_even_if_pytest_rewrites_every_module():
    words = (*PYTEST, "-o", "python_files=*.py", "descriptors.py")
    assert gputool_run("--arch", "sm_90", *words, expect=0)["launches"] == 1
