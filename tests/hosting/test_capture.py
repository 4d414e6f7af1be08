"""A captured kernel is described from its launch, and `verify` takes that as it is."""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import run, run_json
from running import PROGRAMS, built, gputool_run

pytestmark = pytest.mark.slow


@functools.cache
def capture():
    folder = Path(tempfile.mkdtemp())
    return folder, gputool_run("--capture", folder, built("to_capture"), "all", expect=0)


def described(name):
    keys = yaml.safe_load((capture()[0] / name / "kernel.yaml").read_text())
    return keys, {argument.pop("name"): argument for argument in keys["arguments"]}


def test_types_roles_sizes_geometry_and_inputs_come_from_the_launch():
    keys, arguments = described("axpy")
    assert keys["sizes"] == {"n": {"default": 300, "max": 300}} and "requires" not in keys
    assert keys["grid"] == ["ceil_div(n, THREADS)"] and keys["parameters"]["THREADS"][0] == 128
    roles = {name: (argument["type"], argument.get("role")) for name, argument in arguments.items()}
    assert (
        roles["x"] == ("float32", "in")
        and roles["y"] == ("float32", "inout")
        and arguments["weights"]["symbol"]
    )
    assert np.load(capture()[0] / "axpy/inputs.npz")["x"][:2].tolist() == [-3.5, -2.5]

    keys, arguments = described("transpose")
    assert keys["entry"] == "transpose<float, 8>" and keys["grid"] == [
        "ceil_div(cols, 8)",
        "ceil_div(rows, 8)",
    ]
    assert arguments["out"] == {"type": "float32", "shape": ["rows * cols"], "role": "out"}
    assert keys["requires"] == ["rows % 8 == 0", "cols % 8 == 0"]


def test_integers_that_are_no_indices_and_allocations_that_are_too_large_leave_no_doubt():
    arguments = described("negate")[1]
    assert [(arguments[name]["shape"], arguments[name]["role"]) for name in "xy"] == [
        (["n"], "in"),
        (["n"], "out"),
    ]


def test_in_doubt_sizes_stay_and_what_cannot_be_said_is_named():
    assert "sizes" not in described("gather")[0]
    assert "indices may hold indices" in (capture()[0] / "gather/kernel.yaml").read_text()
    assert "Not captured: follow: table points to pointers" in capture()[1]["stderr"]


@pytest.mark.parametrize(
    "name",
    ["axpy", "transpose", "gather", "shift"],
)
def test_verify_takes_it_as_written(name):
    result = run_json("verify", capture()[0] / name, "--device", "emu:0")
    assert result["passed"] and not result["independent_reference"] and not result["warnings"]


@pytest.mark.parametrize(
    "body",
    [
        "y[threadIdx.x] += *x;",
        "y[threadIdx.x] += 1; __threadfence(); if (atomicAdd(x, 1) == 4) atomicExch(x, 0);",
    ],
)
def test_an_array_that_is_added_to_is_inout_where_the_write_hides_the_read(body):
    Path("a.cu").write_text(f"""
    __global__ void add(int *y, int *x) {{ {body} }}
    int main() {{ int *x; cudaMalloc(&x, 24); cudaMemset(x, 0, 24); add<<<1, 5>>>(x + 1, x); }}
    """)
    gputool_run("--capture", "kernels", "a.cu", expect=0)
    keys = yaml.safe_load(Path("kernels/add/kernel.yaml").read_text())
    assert keys["arguments"][0]["role"] == "inout"


def test_an_allocation_with_no_whole_element_does_not_stop_the_run():
    Path("a.cu").write_text("""
    __global__ void fill(float *y, const float *unused) { y[threadIdx.x] = 1; }
    int main() { float *y, *u; cudaMalloc(&y, 16); cudaMalloc(&u, 1); fill<<<1, 4>>>(y, u); }
    """)
    assert gputool_run("--capture", "kernels", "a.cu", expect=0)["launches"] == 1


def test_an_edit_that_breaks_an_awkward_size_is_then_found():
    for name in ("to_capture.cu", "scenarios.h"):
        shutil.copy(PROGRAMS / name, name)
    for _ in range(2):
        gputool_run("--capture", "kernels", "to_capture.cu", "--", "all", expect=0)
    assert Path("kernels/axpy-2/kernel.yaml").exists()
    Path("to_capture.cu").write_text(
        Path("to_capture.cu").read_text().replace("i < n)", "i < n || i < 2)")
    )
    assert "n=1" in run("verify", "kernels/axpy", "--device", "emu:0", expect=1).stdout
