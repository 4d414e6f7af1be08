"""A program keeps its input and output, and however it ends, nothing of it is left."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from conftest import COMMAND, run
from running import built, gputool_run, of_severity

pytestmark = pytest.mark.slow


def test_input_output_and_arguments_pass_through():
    result = gputool_run(built("host_checks"), "echo", input="42\n", expect=0)
    assert result["stdout"] == "before\nkernel 42\nafter\n"
    assert "says nothing of a card" in result["stderr"] and "Never launched: " in result["stderr"]
    words = ["--set", "a=1", "b=2", "--help", "--", "", "--strict"]
    assert gputool_run("printf", "[%s]", *words)["stdout"] == "".join(f"[{word}]" for word in words)


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [("true", 3, "no kernel was launched"), ("false", 1, "exit code 1")],
)
def test_a_command_with_no_launch_never_passes(command, code, words):
    assert words in gputool_run(command, expect=code)["stderr"]


def test_the_budget_stops_a_program_and_says_how_far_it_got():
    Path("allow.yaml").write_text(
        "- {finding: out_of_bounds, file: host_checks.cu, reason: padded}"
    )
    flags = ("--budget", "3e6", "--allow", "allow.yaml", "--junit", "out.xml")
    result = gputool_run(*flags, built("host_checks"), "endless_kernel", expect=3)
    (unchecked,) = result["unchecked"]
    assert (
        "in launch 2: count_for_ever<<<1, 1>>>" in unchecked["reason"]
        and "--budget" in unchecked["reason"]
    )
    assert not result["stdout"] and "allowed (padded): out of bounds" in result["stderr"]
    suite = ElementTree.parse("out.xml").getroot()
    assert (suite.get("errors"), suite.get("failures"), suite.get("skipped")) == ("1", "0", "3")


def test_a_crash_keeps_the_findings_before_it():
    result = gputool_run("--junit", "out.xml", built("host_checks"), "crash", expect=1)
    assert result["returncode"] == -signal.SIGSEGV
    assert [fault["kind"] for fault in of_severity(result, "fault")] == ["out_of_bounds"]
    assert of_severity(result, "note")[0]["lines"][0]["text"] == "*(volatile int *)8 = 1;"
    assert ElementTree.parse("out.xml").getroot().get("failures") == "2"


def test_a_child_that_is_forked_after_use_has_no_context():
    assert gputool_run(built("host_checks"), "fork_after_use", expect=0)["launches"] == 2


@pytest.mark.parametrize("scenario", ["hang_with_a_child", "endless_kernel"])
def test_an_interrupted_run_shows_its_findings_and_leaves_no_process(scenario):
    words = [*COMMAND, "run", "--report", "r.json", built("host_checks"), scenario]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as running:
        assert running.stderr.readline().startswith("FAIL out of bounds")
        if scenario == "hang_with_a_child":
            assert running.stdout.readline() and running.stdout.readline()
        started = psutil.Process(running.pid).children(recursive=True)
        # As `timeout` does.
        for _ in range(2):
            running.terminate()
            time.sleep(0.002)
        assert running.wait(20) == 130
    assert len(started) >= 2 and not [
        each for each in started if each.is_running() and each.status() != "zombie"
    ]
    assert json.loads(Path("r.json").read_text())["is_interrupted"]


def test_a_program_that_outlives_the_command_is_ended_and_unchecked():
    script = (
        f"{built('host_checks')} hang_with_a_child > pids & while ! test -s pids; do sleep 0.05; "
        "done"
    )
    result = gputool_run("sh", "-c", script)
    assert "still running when the command ended" in result["unchecked"][0]["reason"]
    assert not any(psutil.pid_exists(int(pid)) for pid in Path("pids").read_text().split())


def test_a_pytorch_that_is_missing_or_too_old_gets_one_line():
    hidden = "import sys; sys.path.clear(); sys.excepthook = print; import torch"
    assert "has no PyTorch. Install" in gputool_run(sys.executable, "-c", hidden)["stderr"]
    Path("torch.py").write_text("__version__ = '2.1.0'")
    (unchecked,) = gputool_run(sys.executable, "-c", "import torch", expect=3)["unchecked"]
    assert unchecked["reason"].startswith("PyTorch is 2.1.0. Install 2.8 or later")


def test_outside_a_run_the_program_says_what_it_is():
    done = subprocess.run([built("host_checks"), "echo"], input="1", capture_output=True, text=True)
    assert done.returncode == 3 and "runs only under `gputool run`" in done.stderr


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("absent.cu", 2, "no such file"),
        ("./", 2, "is a folder"),
        ("a.cu -I x", 2, "Put options before the files"),
        ("-I absent a.cu", 2, "no such folder"),
        ("--budget lots a.cu", 2, "number of warp instructions"),
        ("--arch sm_81 a.cu", 2, "unknown architecture"),
        ("--arch sm_75 a.cu", 3, "does not have sm_75"),
        ("--allow a.cu a.cu", 2, "a.cu: "),
        ("--report a.cu a.cu", 2, "would be lost"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(words, code, message):
    Path("a.cu").write_text("int main() {}")
    assert message in run("run", *words.split(), expect=code).stderr


def test_a_files_host_code_wraps_as_under_a_plain_nvcc():
    Path("a.cu").write_text(
        "__global__ void square(int *y) { *y *= *y; }\n"
        "int main(int count, char **) {\n"
        "    int *y, n = 65535 + count;\n"
        "    cudaMallocManaged(&y, 4);\n"
        "    for (int i = 1; i <= n; i += 65535) {\n"
        "        *y = i;\n"
        "        square<<<1, 1>>>(y);\n"
        "        cudaDeviceSynchronize();\n"
        "        if ((*y == 0) != (i * i == 0)) return 1;\n"
        "    }\n"
        "}\n"
    )
    assert "PASSED" in run("run", "a.cu").stderr
