"""`gputool init`, for a kernel that takes a struct with pointers."""

from pathlib import Path

import pytest
import yaml
from conftest import array, run, run_json

import gputool


@pytest.mark.slow
def test_a_draft_verifies():
    Path("mix.cu").write_text("""
    struct View { float *data; int stride; };
    struct Params { const float *terms[2]; View out, total; int n, unused; };
    __global__ void mix(Params p) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= p.n) return;
        p.out.data[i] = p.terms[0][i] - p.terms[1][i];
        p.total.data[i] += p.out.stride;
    }""")
    run("init", "mix.cu")
    keys = yaml.safe_load(Path("kernel.yaml").read_text())
    params, *arrays = keys["arguments"]
    assert keys["structs"]["Params"]["terms"] == ["pointer", 2] and list(keys["sizes"]) == ["n"]
    assert params["value"]["out"] == {"data": "out_data", "stride": 1}
    roles = {"terms_0": "in", "terms_1": "in", "out_data": "out", "total_data": "inout"}
    assert arrays == [array(name, role) for name, role in roles.items()]
    body = "return {'out_data': terms_0 - terms_1, 'total_data': total_data + 1}"
    drafted = Path("reference.py")
    drafted.write_text(drafted.read_text().replace("raise NotImplementedError", body))
    assert gputool.verify(
        ".", parameters={"BLOCK": 64}, sizes={"n": 40}, case="normal", device="emu:0"
    )


@pytest.mark.parametrize(
    ("file", "fields"),
    [("k.cl", "__global float *x;"), ("k.cu", "float *x[100000];"), ("k.cu", "P p; float *x;")],
)
def test_a_struct_that_cannot_be_passed_is_left_out(file, fields):
    kernel = "__kernel void k(P p, __global float *y)"
    if file.endswith(".cu"):
        kernel = "__global__ void k(P p, float *y)"
    Path(file).write_text(f"typedef struct P {{ {fields} }} P;\n{kernel} {{ y[0] = 1; }}")
    assert run_json("init", file)["left_out"] == ["the type P of p, which stands as uint8"]
