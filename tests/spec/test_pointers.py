"""Structs that are passed by value and hold pointers, on the emulator."""

from pathlib import Path

import numpy as np
import pytest
from conftest import array

import gputool
from gputool.messages.errors import UsageError

X, Y = array("x", "in"), array("y", "out")
PARAMS = "struct Params { float scale; const float *x, *bias; float *y; int n; };"
FIELDS = {"scale": "float32", "x": "pointer", "bias": "pointer", "y": "pointer", "n": "int32"}
VALUE = {"scale": 2.5, "x": "x", "bias": 0, "y": "y", "n": "n"}
INDEX = "int i = blockIdx.x * 32 + threadIdx.x;"
RIGHT = "if (i < p.n) p.y[i] = p.scale * p.x[i] + (p.bias ? p.bias[i] : 0);"
ONE_CASE = {"sizes": {"n": 40}, "case": "normal", "device": "emu:0"}


def struct(value=VALUE, **keys):
    return {"name": "p", "type": "Params", "value": value, **keys}


def reference(x, p):
    assert set(p) == {"scale", "n"} and p["n"] == x.size
    return p["scale"] * x


def scaled(body=RIGHT, **keys):
    usual = {
        "name": "scaled",
        "source": f"{PARAMS}\n__global__ void scaled(Params p) {{ {INDEX}\n{body} }}",
        "language": "cuda",
        "entry": "scaled",
        "sizes": {"n": {"default": 40, "max": 70}},
        "block": [32],
        "grid": ["ceil_div(n, 32)"],
        "structs": {"Params": FIELDS},
        "arguments": [X, Y, struct()],
        "reference": reference,
    }
    return gputool.define(**usual | keys)


def test_verify_passes_with_a_null_pointer():
    values = [VALUE, VALUE | {"scale": -1}]
    assert gputool.verify(scaled(arguments=[X, Y, struct(values)]), **ONE_CASE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("float v = p.x[i]; if (i < p.n) p.y[i] = p.scale * v;", "x[40]"),
        ("if (i < p.n) p.y[i / 2] = p.scale * p.x[i];", "race"),
        ("if (i < p.n) p.y[i] = p.scale * p.x[i] + p.bias[i];", "the address 0x0"),
    ],
)
def test_faults_are_found_through_a_pointer(body, said):
    (failure,) = gputool.verify(scaled(body), **ONE_CASE).failures
    assert said in f"{failure.kind} {failure.message}"


@pytest.mark.slow
def test_the_signature_is_checked():
    longer = {"structs": {"Params": FIELDS | {"z": "pointer"}}}
    with pytest.raises(UsageError, match=r"z: pointer} scalar, 48 bytes.*another type or width"):
        gputool.verify(scaled(arguments=[X, Y, struct(VALUE | {"z": 0})], **longer), **ONE_CASE)


def test_load_takes_the_arrays_by_name():
    kernel, x = gputool.load(scaled(), device="emu:0"), np.arange(50, dtype=np.float32)
    assert kernel(x=x).tolist() == (2.5 * x).tolist()
    assert kernel(x=x[:7] + 1, p={"scale": -1, "n": 7}).tolist() == (-x[1:8]).tolist()
    with pytest.raises(UsageError, match=r"p\.x is a pointer.*Leave it out"):
        kernel(x=x, p={"scale": 1, "n": 50, "x": x})


def test_inner_structs_arrays_of_pointers_scratch_a_symbol_and_two_launches():
    source = f"""
    struct View {{ char step; float *data; }};
    struct Params {{ int n; const float *terms[3]; View sums[2]; }};
    struct Result {{ float *y; }};
    __constant__ Result result;
    __global__ void add(Params p) {{ {INDEX}
        if (i < p.n && !p.terms[2]) p.sums[1].data[i] = p.terms[0][i] - p.terms[1][i];
    }}
    __global__ void finish(const float *sums, Params p) {{ {INDEX}
        if (i < p.n && !p.sums[0].data) result.y[i] = p.sums[1].step * sums[i];
    }}"""
    views = [{"step": 1, "data": 0}, {"step": 3, "data": "sums"}]
    spec = scaled(
        source=source,
        entry="add",
        structs={
            "View": {"step": "int8", "data": "pointer"},
            "Params": {"n": "int32", "terms": ["pointer", 3], "sums": ["View", 2]},
            "Result": {"y": "pointer"},
        },
        arguments=[
            *(X, array("z", "in"), Y),
            struct({"n": "n", "terms": ["x", "z", 0], "sums": views}),
            {"name": "result", "type": "Result", "value": {"y": "y"}, "symbol": True},
        ],
        scratch=[{"name": "sums", "type": "float32", "shape": ["n"]}],
        launches=[{}, {"entry": "finish", "arguments": ["sums", "p"]}],
        reference=lambda x, z, p: p["sums"][1]["step"] * (x - z),
    )
    x = np.arange(40, dtype=np.float32)
    assert gputool.load(spec, device="emu:0")(x=x, z=-x).tolist() == (6 * x).tolist()
    assert gputool.verify(spec, **ONE_CASE)


def test_a_pointer_follows_an_output_that_is_in_place():
    in_place = Y | {"in_place": {"of": "x", "when": 1}}
    kernel = gputool.load(scaled(arguments=[X, in_place, struct()]), device="emu:0")
    assert kernel(x=np.ones(3, np.float32)).tolist() == [2.5] * 3


@pytest.mark.slow
def test_other_languages_take_the_arrays_themselves():
    Path("host.py").write_text("def scaled(x, y, p, **_):\n    y[...] = p['scale'] * x\n")
    in_python = scaled(source=Path("host.py"), language="python", block=None, grid=None)
    on_host = gputool.load(in_python, device="cpu")
    assert on_host(x=np.ones(3, np.float32)).tolist() == [2.5] * 3
    variants = [{"name": "card", "scalars": [struct()]}, {"name": "plain", "language": "opencl"}]
    loaded = scaled(arguments=[X, Y], variants=variants).variants.values()
    assert [variant.launches[0].arguments for variant in loaded] == [("p",), ("x", "y")]


TRITON = "import triton\n@triton.jit\ndef scaled(p):\n    pass\n"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"language": "opencl"}, "p is a struct with a pointer, which opencl source cannot take"),
        ({"language": "portable"}, "portable source cannot take. Only cuda or hip can"),
        ({"language": "triton", "source": TRITON, "block": None}, "triton source cannot take"),
        ({"arguments": [X, Y, array("p", "in", dtype="Params")]}, "but not in an array"),
        ({"scratch": [{"name": "s", "type": "Params", "shape": [1]}]}, "but not in an array"),
        ({"arguments": [X, Y, array("p", "in", dtype="pointer")]}, "only a field of a struct"),
        ({"arguments": [X, Y, struct(VALUE | {"x": "xs"})]}, r"p\.x must name an array.*mean 'x'"),
        ({"arguments": [X, Y, struct(VALUE | {"x": "n"})]}, r"p\.x must name an array"),
        ({"arguments": [X, Y, struct(VALUE | {"x": "x + 1"})]}, "Name an array, or write 0"),
        ({"arguments": [X, Y, struct(VALUE | {"x": 4096})]}, "Name an array, or write 0"),
        ({"arguments": [X, Y, struct({"scale": 1, "n": 1})]}, "no value for its field x"),
        ({"arguments": [X | {"symbol": True}, Y, struct()]}, "cannot name the symbol x"),
        ({"arguments": [X, Y, struct([VALUE, VALUE | {"bias": "x"}])]}, "the same pointers"),
    ],
)
def test_refusals(keys, said):
    with pytest.raises(UsageError, match=said):
        scaled(**keys)


def test_a_struct_may_be_called_pointer():
    structs = {"pointer": {"at": "int16"}, "Params": {"x": "pointer"}}
    spec = scaled(structs=structs, arguments=[X, Y, struct({"x": {"at": 1}})])
    assert spec.structs["Params"].itemsize == 2
