import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import ROOT, N, array
from guides import GUIDES, blocks, follow, shell, sides

import gputool


@pytest.mark.parametrize(
    "name", ["cuda-program.md", "verify-a-kernel.md", "tune-a-range.md", "mend-a-machine.md"]
)
def test_a_guide_can_be_followed(name):
    follow(name)


def workflows():
    found = (yaml.safe_load(text) for _, text in blocks((GUIDES / "ci.md").read_text()))
    return [workflow for workflow in found if "jobs" in workflow]


def commands(job):
    return [step["run"] for step in job["steps"] if step.get("run", "").startswith("gputool")]


def test_the_workflow_for_a_free_runner():
    shutil.copytree(ROOT / "examples/cuda_project", ".", dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples/cuda_centre", "my_kernel")
    for command in commands(workflows()[0]["jobs"]["emulated"]):
        assert "PASSED" in shell(command)
    assert json.loads(Path("run.sarif").read_text())["runs"][0]["results"] == []


def test_the_workflow_for_a_gpu_on_the_embedded_device(kernel, monkeypatch):
    workflow = workflows()[1]
    # YAML reads the key `on` as true.
    assert list(workflow[True]) == ["push"]
    kernel(folder="my_kernel")
    shell("gputool tune my_kernel -o tuned.yaml")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    *steps, compare = commands(workflow["jobs"]["gpu"])
    for command in steps:
        shell(command.replace("cuda", "opencl"))
    shutil.copy("new.json", "bench.json")
    # So short a kernel may be too noisy to judge.
    shell(compare.replace("--strict", ""))
    assert "twice" in Path("summary.md").read_text()


def snippets(section):
    page = (ROOT / "docs/faults.md").read_text()
    (text,) = (part for part in page.split("\n## ") if part.startswith(section))
    found = re.findall(r"(?s)### (.*?)\n.*?```diff\n(.*?)```", text)
    return [pytest.param(name, *sides(diff), id=name) for name, diff in found]


RIGHT_KERNEL = """
__global__ void k(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
"""
PROGRAM = """
#include <cstdio>
KERNEL
int main() {
    const int n = 100;
    float *x, *y, host[n];
    for (int i = 0; i < n; i++) host[i] = i + 1;
    cudaMalloc(&x, sizeof host), cudaMalloc(&y, sizeof host);
    cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
    k<<<2, 64>>>(x, y, n);
    cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
    HOST
}
"""


def check_both(name, file, faulty, mended, runner=""):
    Path(file).write_text(faulty)
    assert f"FAIL {name}  " in shell(f"gputool run {runner} {file}", expect=1)
    Path(file).write_text(mended)
    shell(f"gputool run --strict {runner} {file}")


@pytest.mark.parametrize(("name", "faulty", "mended"), snippets("In a kernel"))
def test_a_fault_in_a_kernel_and_its_fix(name, faulty, mended):
    program = PROGRAM.replace("HOST", "")
    check_both(name, "a.cu", *(program.replace("KERNEL", text) for text in (faulty, mended)))


@pytest.mark.parametrize(("name", "faulty", "mended"), snippets("In the host"))
def test_a_fault_of_the_host_and_its_fix(name, faulty, mended):
    program = PROGRAM.replace("KERNEL", RIGHT_KERNEL)
    check_both(name, "a.cu", *(program.replace("HOST", text) for text in (faulty, mended)))


@pytest.mark.parametrize(("name", "faulty", "mended"), snippets("In Python"))
def test_a_fault_in_python_and_its_fix(name, faulty, mended):
    start = "import cupy\nn = 100\ny = cupy.empty(n, 'float32')\n"
    check_both(name, "a.py", start + faulty, start + mended, runner="python")


@pytest.mark.parametrize(("name", "faulty", "mended"), snippets("In the results"))
def test_a_wrong_result_and_its_fix(name, faulty, mended):
    def verified(source):
        kernel = gputool.define(
            name="k",
            source=source,
            language="cuda",
            entry="k",
            sizes={"n": {"default": 100, "max": 999}},
            block=[64],
            grid=["ceil_div(n, 64)"],
            arguments=[array("x", "in"), array("y", "out"), N],
            reference=lambda x: np.tanh(x) if "tanh" in mended else 2 * x,
        )
        return gputool.verify(kernel, device="emu:0")

    assert verified(faulty).failures[0].details[0].startswith(f"{name}: ")
    assert verified(mended)
