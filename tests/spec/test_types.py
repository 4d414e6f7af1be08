"""Small floats, bool, complex numbers, structs and vectors, as arrays and by value."""

import ctypes

import ml_dtypes
import numpy as np
import pytest
from conftest import ROOT, array, defined
from hypothesis import given
from hypothesis import strategies as st

import gputool
from gputool.kernels import find_kernel
from gputool.probes.plan.cases import Sizing
from gputool.spec.structs import Types

X, Y = array("x", "in"), array("y", "out")
FLOATS = "__global float *x, __global float *y"
PAIR = "typedef struct { uchar tag; float v[2]; } Pair;"
PAIRS = {"Pair": {"tag": "uint8", "v": ["float32", 2]}}
TURNED = "y[i].tag = x[i].tag / 2; y[i].v[0] = x[i].v[1]; y[i].v[1] = x[i].v[0] / 3;"


def turned(x):
    return {"tag": x["tag"] // 2, "v": x["v"][:, ::-1] / np.array([1, 3])}


def pairs(body=TURNED, before=PAIR):
    arrays = [array("x", "in", dtype="Pair"), array("y", "out", dtype="Pair")]
    parameters = "__global Pair *x, __global Pair *y"
    return defined(parameters, body, arrays, before, structs=PAIRS, reference=turned)


def negation(dtype, body):
    word = "ushort" if dtype == "bfloat16" else "uchar"
    arrays = [array("x", "in", dtype=dtype), array("y", "out", dtype=dtype)]
    parameters = f"__global {word} *x, __global {word} *y"
    body = f"{word} sign = 1 << (8 * sizeof({word}) - 1); {body}"
    return defined(parameters, body, arrays, reference=lambda x: -x)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats(outcomes, dtype):
    right = negation(dtype, "y[i] = x[i] ^ sign;")
    assert not outcomes(right)
    (off,) = outcomes(negation(dtype, "y[i] = x[i] ^ sign ^ 4;"))
    assert off.status.kind == "wrong_value"
    (past,) = outcomes(negation(dtype, "y[i] = x[i] ^ sign; y[n] = 0;"))
    assert past.message.startswith("y[1] was written")
    (lazy,) = outcomes(negation(dtype, "if (i) y[i] = x[i] ^ sign;"))
    assert lazy.status.kind == "never_written"
    x = np.array([1, -0.5, 3], getattr(ml_dtypes, dtype))
    run = gputool.load(right)
    assert (y := run(x=x)).dtype == x.dtype and y.tolist() == [-1, 0.5, -3]
    assert run(x=run.to_device(x)).get().tolist() == [-1, 0.5, -3]


@pytest.mark.parametrize(("top", "kinds"), [("0x7E", []), ("0x7F", []), ("0x76", ["wrong_value"])])
def test_an_8_bit_float_may_saturate_or_overflow(outcomes, top, kinds):
    arrays = [array("x", "in", range=[500, 900]), array("y", "out", dtype="float8_e4m3fn")]
    parameters = "__global float *x, __global uchar *y"
    spec = defined(parameters, f"y[i] = {top};", arrays, reference=lambda x: x)
    assert [one.status.kind for one in outcomes(spec)] == kinds


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("y[i] = flip != x[i];", []),
        ("y[i] = -(flip != x[i]);", ["wrong_value"]),
        ("if (flip != x[i]) y[i] = 1;", ["never_written"]),
    ],
)
def test_bool(outcomes, body, kinds):
    flip = {"name": "flip", "type": "bool", "value": [True, False]}
    arrays = [flip, array("x", "in", dtype="bool"), array("y", "out", dtype="bool")]
    parameters = "uchar flip, __global bool *x, __global uchar *y"
    spec = defined(parameters, body, arrays, reference=lambda x, flip: x ^ flip)
    assert [one.status.kind for one in outcomes(spec)] == kinds


@pytest.mark.parametrize(("dtype", "pair"), [("complex64", "float2"), ("complex128", "double2")])
def test_complex(outcomes, dtype, pair):
    def product(sign):
        body = f"y[i] = ({pair})(a.x * x[i].x - a.y * x[i].y, a.x * x[i].y {sign} a.y * x[i].x);"
        a = {"name": "a", "type": dtype, "value": [0.3 - 1j, 2]}
        arrays = [a, array("x", "in", dtype=dtype), array("y", "out", dtype=dtype)]
        parameters = f"{pair} a, __global {pair} *x, __global {pair} *y"
        return defined(parameters, body, arrays, reference=lambda a, x: a * x)

    assert not outcomes(product("+"))
    assert outcomes(product("-"))[0].message.startswith("y.imag[0] is")
    assert gputool.load(product("+"))(a=1j, x=np.array([1, 1j], dtype)).tolist() == [1j, -1]


def test_a_range_bounds_both_parts_and_leaves_a_structs_integers_free(outcomes):
    def check(z, w, **_):
        parts = np.concatenate([z.real, z.imag, w["v"].ravel()])
        assert z.dtype == np.complex128 and w["v"].dtype == np.float32
        assert parts.min() >= 1 and parts.max() <= 2
        assert len(w) < 99 or len(set(w["tag"])) < 9 or w["tag"].max() > 200

    z, w = (array(n, "in", dtype=t, range=[1, 2]) for n, t in (("z", "complex64"), ("w", "Pair")))
    parameters = "__global float2 *z, __global Pair *w, __global float *y"
    assert not outcomes(defined(parameters, "", [z, w, Y], PAIR, structs=PAIRS, check=check))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("", None),
        ("y[i].tag = (char)x[i].tag / 2;", "y.tag["),
        ("y[i].v[1] *= 1.001f;", "y.v[0, 1] is"),
        ("y[n].v[1] = 0;", "y[1] was written"),
        ("x[i].v[1] = 0;", "the input x.v[0, 1] was changed"),
    ],
)
def test_arrays_of_structs(outcomes, change, message):
    found = [one.message[: len(message or "")] for one in outcomes(pairs(TURNED + change))]
    assert found == ([message] if message else [])


def test_load_takes_structs_with_any_padding():
    run = gputool.load(pairs())
    packed = np.array([(9, (3, 5))], [("tag", "u1"), ("v", ">f4", 2)])
    y = run(x=packed)
    assert y.dtype == run.structs["Pair"] and y.itemsize == 12
    assert (y["tag"].tolist(), y["v"].tolist()) == ([4], [[5, 1]])
    assert run(x=run.to_device(y)).get()["tag"].tolist() == [2]
    with pytest.raises(gputool.UsageError, match=r"must be {tag: uint8, v: float32\[2\]}"):
        run(x=np.zeros(1, [("v", "f4", 2), ("tag", "u1")]))


def test_a_failure_with_structs_is_saved_whole():
    result = gputool.verify(pairs(TURNED + "y[i].tag++;"), sizes={"n": 3}, case="normal", save="s")
    saved = np.load(result.failures[0].saved)
    assert (saved["got_y"]["tag"] == saved["expected_y"]["tag"] + 1).all()
    assert (saved["expected_y"]["tag"] == saved["x"]["tag"] // 2).all()


def test_structs_and_vectors_by_value(outcomes):
    before = "typedef struct { char on; float4 k; long count; } Box;"
    structs = {"Box": {"on": "int8", "k": "float32x4", "count": "int64"}}
    boxes = [{"on": on, "k": [1, 2, 3, 4], "count": "n"} for on in (1, 0)]
    arguments = [{"name": "box", "type": "Box", "value": boxes}]
    arguments += [{"name": "v", "type": "int32x3", "value": [[1, 2, 3], [4, 5, "n"]]}, X, Y]

    def kernel(lane):
        body = f"y[i] = box.on ? box.k.w * x[i] : box.count - v.{lane};"
        keys = {"structs": structs, "reference": reference}
        return defined(f"Box box, int3 v, {FLOATS}", body, arguments, before, **keys)

    def reference(box, v, x):
        return box["k"][3] * x if box["on"] else np.full(x.size, box["count"] - v[2])

    assert not outcomes(kernel("z"))
    (failure,) = gputool.verify(kernel("y"), case="normal").failures
    assert "'box': '#2'" in failure.reproduce and "It passes with box=#1" in failure.hint
    assert not eval(failure.reproduce, {"gputool": gputool, "kernel": kernel("y")})
    box = {"on": 0, "k": np.zeros(4), "count": 10}
    assert gputool.load(kernel("z"))(x=np.ones(1, "f4"), box=box, v=(0, 0, 3)).tolist() == [7]


@pytest.mark.parametrize(
    ("declared", "listed", "message"),
    [
        ("Big", {"type": "int64", "value": 1}, "has 8 bytes, but Big in the source has 56"),
        ("Big", {"type": "Pair", "value": {"tag": 1, "v": [1, 2]}}, "has 12 bytes, but Big"),
        ("float4", {"type": "float32", "value": 1}, "the source has own.*float4 a"),
        ("float2", {"type": "float64", "value": 1}, "the source has own.*float2 a"),
        ("__global Big *", {"type": "Pair", "shape": [1], "role": "in"}, "has 12 bytes, but Big"),
    ],
)
def test_a_wrong_width_is_a_usage_error(outcomes, declared, listed, message):
    before, arguments = "typedef struct { long v[7]; } Big;", [{"name": "a", **listed}, X, Y]
    keys = {"structs": PAIRS, "reference": lambda x: x}
    with pytest.raises(gputool.UsageError, match=message):
        outcomes(defined(f"{declared} a, {FLOATS}", "y[i] = x[i];", arguments, before, **keys))


@pytest.mark.parametrize(
    ("reference", "rounding", "fails"),
    [
        (lambda x, a: np.clip(np.rint(a * x + 0.5), 0, 255).astype("u1"), "_rte", False),
        (lambda x, a: np.clip(a * x + 0.5, 0, 255), "_rte", False),
        (lambda x, a: np.clip(a * x + 0.5, 0, 255), "_rtz", True),
    ],
)
def test_a_conversion_near_a_tie_does_not_fail(outcomes, reference, rounding, fails):
    a = {"name": "a", "type": "float32", "value": [0.1, 1.6]}
    arrays = [a, array("x", "in", range=[-1000, 1000]), array("y", "out", dtype="uint8")]
    body = f"y[i] = convert_uchar_sat{rounding}(a * x[i] + 0.5f);"
    keys = {"reference": reference, "sizes": {"n": {"default": 9, "max": 70000}}}
    found = outcomes(defined("float a, __global float *x, __global uchar *y", body, arrays, **keys))
    assert any(one.status.is_failure for one in found) == fails


def test_the_example_with_a_struct(outcomes):
    assert not outcomes(find_kernel(ROOT / "examples/opencl_block_dot"), Sizing.SOME_SMALL)


NUMBERS = st.sampled_from(["int8", "uint16", "float32", "int64", "float64"])


@given(
    st.lists(st.lists(st.tuples(NUMBERS, st.integers(1, 5)), min_size=1), min_size=1, max_size=3)
)
def test_layouts_are_those_of_c(declarations):
    structs, inner = {}, []
    for i, fields in enumerate(declarations):
        own = [(f"f{j}", np.ctypeslib.as_ctypes_type(t) * n) for j, (t, n) in enumerate(fields)]
        structs[f"S{i}"] = {f"f{j}": list(field) for j, field in enumerate(fields)}
        structs[f"S{i}"] |= {"inner": [f"S{i - 1}", 2]} if i else {}
        in_c = type("S", (ctypes.Structure,), {"_fields_": own + inner})
        inner = [("inner", in_c * 2)]
    dtype = Types(structs, "", is_opencl=True).structs[f"S{i}"]
    assert dtype.itemsize == ctypes.sizeof(in_c)
    assert all(dtype.fields[name][1] == getattr(in_c, name).offset for name in dtype.names)
