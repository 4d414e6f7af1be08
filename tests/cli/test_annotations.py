import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest
from conftest import RIGHT, TWICE, run, run_json
from hypothesis import given
from hypothesis import strategies as st

from gputool.cli.terminal import printable
from gputool.cli.views.annotations import Annotation, workflow_command
from gputool.source.line_marks import Line

PAST_THE_END = """#include "lib/store.cuh"

__global__ void twice(int n, float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) store(y, i);
}
"""
STORE = "// Writes one element.\n__device__ void store(float *y, int i) { y[i] = 1; }\n"
MAIN = "int main() { float *y; cudaMalloc(&y, 40); twice<<<1, 32>>>(10, y, y); }\n"


def sarif_run():
    return json.loads(Path("out.sarif").read_text())["runs"][0]


def place(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def with_header(folder):
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/store.cuh").write_text(STORE)
    return folder


def test_a_wrong_result_is_marked_on_its_kernel(kernel, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    folder = kernel(RIGHT.replace("2 *", "3 *"), folder="a, b")
    words = ["--size", 9, "--case", "normal", "--json", "--sarif", "out.sarif"]
    done = run("verify", folder, *words, expect=1)
    (failure,) = json.loads(done.stdout)["failures"]
    assert (failure["file"], failure["line"]) == (str(folder / "kernel.cl"), 2)
    assert re.search(
        r"(?m)^::error title=.*,file=a%2C b/kernel.cl,line=2::wrong value", done.stderr
    )
    (result,) = sarif_run()["results"]
    assert (result["ruleId"], result["level"]) == ("wrong_value", "error")
    assert place(result["locations"][0]) == ("a%2C%20b/kernel.cl", 2)


@pytest.mark.slow
def test_verify_marks_the_line_in_a_header(kernel):
    folder = with_header(kernel(source=PAST_THE_END, language="cuda"))
    done = run("verify", folder, "--size", 9, "--sarif", "out.sarif", expect=1)
    assert "::error" not in done.stderr
    assert place(sarif_run()["results"][0]["locations"][0]) == ("twice/lib/store.cuh", 2)


@pytest.mark.slow
def test_run_marks_lines_from_the_root_of_the_workspace(tmp_path):
    (with_header(tmp_path / "src") / "main.cu").write_text(PAST_THE_END + MAIN)
    github = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(tmp_path)}
    command = ["sh", "-c", "mkdir b && cd b && nvcc ../src/main.cu && ./a.out"]
    done = run("run", "--sarif", "out.sarif", *command, expect=1, env=github)
    assert ",file=src/lib/store.cuh,line=2::out of bounds" in done.stderr
    (result,) = sarif_run()["results"]
    assert ("src/main.cu", 8) in map(place, result["relatedLocations"])


@pytest.mark.slow
def test_a_compiler_error_is_marked_only_if_the_command_fails():
    Path("wrong.cu").write_text("__global__ void fill(float *y)\n{\n    y[0] = typo;\n}\n")
    github = {"GITHUB_ACTIONS": "true"}
    done = run("run", "wrong.cu", expect=1, env=github)
    assert re.search(r",file=wrong.cu,line=3::.*'typo'", done.stderr)
    assert "exit code 1 after a compiler error at wrong.cu:3" in done.stderr
    done = run("run", "sh", "-c", "nvcc -c wrong.cu || true", expect=3, env=github)
    assert "::error" not in done.stderr


@pytest.mark.slow
def test_a_header_is_not_taken_for_its_namesake(kernel):
    folder = with_header(kernel(source='#include "store.cuh"\n' + PAST_THE_END, language="cuda"))
    (folder / "store.cuh").write_text("// Another.\n__device__ int unused;\n")
    (failure,) = run_json("verify", folder, "--size", 9, expect=1)["failures"]
    assert (failure["file"], failure["line"]) == (str(folder / "lib/store.cuh"), 2)


@pytest.mark.slow
def test_a_wrong_result_is_marked_in_the_header_that_has_the_kernel(kernel):
    folder = kernel(source='#include "twice.h"\n')
    (folder / "twice.h").write_text(TWICE.replace("BODY", RIGHT.replace("2 *", "3 *")))
    (failure,) = run_json("verify", folder, "--size", 9, "--case", "normal", expect=1)["failures"]
    assert (failure["file"], failure["line"]) == (str(folder / "twice.h"), 2)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "code"), [("true", 3), ("false", 1)])
def test_a_run_that_did_not_pass_is_no_success_in_sarif(command, code):
    run("run", "--sarif", "out.sarif", command, expect=code, env={})
    (invocation,) = sarif_run()["invocations"]
    assert not invocation["executionSuccessful"] and invocation["toolExecutionNotifications"]


TEXTS = st.text("a%0A:,=\n\r\x1b é", min_size=1)


@given(TEXTS, TEXTS, TEXTS)
def test_text_cannot_end_a_workflow_command_or_start_another(title, file, message):
    command = workflow_command(Annotation("error", "race", "k", title, message, [Line(file, 3)]))
    parts = re.fullmatch(
        r"::error title=([^:,\r\n]*),file=([^:,\r\n]*),line=3::([^\r\n]*)", command
    )
    assert list(map(unquote, parts.groups())) == list(map(printable, (title, file, message)))
