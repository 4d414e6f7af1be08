"""Structs that hold pointers, with NVRTC and on the stand-in for CuPy. No card runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, array, run

SOURCE = """
struct Params { int n; const float *x; float *sums, *y; };
__global__ void twice(Params p)
{
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < p.n) p.sums[i] = p.x[i], p.y[i] = p.sums[i] + p.x[i];
}
"""
CALLS = """
import gputool, numpy as np
kernel, x = gputool.load("twice", device="cuda:1"), np.arange(100, dtype=np.float32)
assert kernel(x=x).tolist() == (2 * x).tolist()
# The launch is still queued when the call returns, and its input is not aligned.
assert kernel(x=kernel.to_device(x)[1:]).get().tolist() == (2 * x[1:]).tolist()
"""


@pytest.fixture
def twice(kernel):
    def write(language="cuda", sums="sums", **more_fields):
        fields = {"n": "int32", "x": "pointer", "sums": "pointer", "y": "pointer"}
        value = {"n": "n", "x": "x", "sums": sums, "y": "y"} | dict.fromkeys(more_fields, 0)
        params = {"name": "p", "type": "Params", "value": value}
        return kernel(
            source=SOURCE,
            language=language,
            sizes={"n": {"default": 100, "max": 200}},
            parameters={"BLOCK": [64, 32]},
            structs={"Params": fields | more_fields},
            arguments=[array("x", "in"), array("y", "out"), params],
            scratch=[{"name": "sums", "type": "float32", "shape": ["n"]}] * (sums == "sums"),
        )

    return write


@pytest.fixture
def cards(tmp_path):
    folders = filter(None, [str(ROOT / "tests/two_cards"), os.environ.get("PYTHONPATH")])
    return {"TWO_CARDS": str(tmp_path), "PYTHONPATH": os.pathsep.join(folders)}


def test_tune_and_load_work_and_c_is_refused_hidden_scratch(twice, cards):
    run("tune", folder := twice(), "--device", "cuda:1", "-o", "p.yaml", env=cards)
    subprocess.run([sys.executable, "-P", "-c", CALLS], env=os.environ | cards, check=True)
    said = run("export", "p.yaml", "--format", "c", "--kernel", folder, expect=2).stderr
    assert "the scratch array sums, which only the pointer p.sums names" in " ".join(said.split())


def test_a_c_program_is_told_the_bytes_of_the_struct(twice, cards):
    run("tune", folder := twice(sums="y"), "--device", "cuda:1", "-o", "p.yaml", env=cards)
    run("export", "p.yaml", "--format", "c", "--kernel", folder, "-o", "tuned.h")
    passed = [line for line in Path("tuned.h").read_text().split("\n") if "pass(run, " in line]
    assert passed and all('GPUTOOL_SCALAR, "p", "", 32,' in line for line in passed)


def test_nvrtc_checks_the_size_of_the_struct(twice):
    run("build", twice(), "--arch", "sm_80")
    assert "40 bytes" in run("build", twice(z="pointer"), "--arch", "sm_80", expect=2).stderr
