"""Local arrays, images, lasting scratch, literals, macros, and answers that are not unique."""

import numpy as np
import pytest
from conftest import ROOT, N, array, defined

import gputool
from gputool.kernels import find_kernel
from gputool.spec.model import Configuration
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

X, Y = array("x", "in"), array("y", "out")
FLOATS = "__global float *x, __global float *y"


def staged(length):
    body = "int t = get_local_id(0); a[t] = x[i]; b[t] = a[t]; y[i] = b[t];"
    arrays = [array("a", "local", 32), X, array("b", "local", length), Y]
    parameters = "__local float *a, __global float *x, __local float *b, __global float *y"
    return defined(parameters, body, arrays, reference=lambda x, n: x)


def test_local_arrays_stand_anywhere_and_have_their_exact_size(outcomes):
    assert not outcomes(staged(32))
    assert gputool.load(staged(32))(x=np.arange(3, dtype="f4")).tolist() == [0, 1, 2]
    (failure,) = gputool.verify(staged(31), device="oclgrind:0", case="normal").failures
    assert failure.kind == "bad_access"
    assert "shared memory" in gputool.verify(staged(2**26), case="normal").skipped[0].reason


def mirror(dtype, kind, image, mirrored="n - 1 - i"):
    body = f"for (int r = 0; r < 2; r++) write_image{kind}(y, (int2)({mirrored}, r), "
    body += f"read_image{kind}(x, (int2)(i, r)));"
    arrays = [array(n, r, [2, "n", 4], dtype, image=image) for n, r in (("x", "in"), ("y", "out"))]
    keys = {"reference": lambda x: x[:, ::-1], "sizes": {"n": {"default": 9, "max": 70000}}}
    return defined("read_only image2d_t x, write_only image2d_t y", body, arrays, **keys)


@pytest.mark.parametrize(
    "form", [("float32", "f", True), ("uint8", "ui", True), ("uint8", "f", "normalized")]
)
def test_images(outcomes, form):
    assert not outcomes(mirror(*form))
    assert outcomes(mirror(*form, mirrored="i"))[0].status.kind == "wrong_value"
    x = np.arange(24, dtype=form[0]).reshape(2, 3, 4)
    assert (gputool.load(mirror(*form))(x=x) == x[:, ::-1]).all()


@pytest.mark.parametrize(("flags", "outside"), [(18, 3), (20, 0)])
def test_a_sampler_is_the_sum_of_its_flags(flags, outside):
    arguments = [array("x", "in", [1, "n"], image=True), {"name": "s", "type": "uint32"}, Y]
    arguments[1]["value"] = flags
    body = "y[i] = read_imagef(x, s, (int2)(i + 1, 0)).x;"
    spec = defined("image2d_t x, sampler_t s, __global float *y", body, arguments, reference=abs)
    assert gputool.load(spec)(x=np.array([[2, 3]], "f4")).tolist() == [3, outside]


def test_a_size_that_no_image_has_is_skipped_and_images_are_tuned():
    (sweep,) = gputool.tune(mirror("float32", "f", True), max_trials=1).results
    assert "past an image's limit" in sweep.verified.skipped[0]


def counter(reset):
    body = f"if (!i) {{ y[0] = x[0] + state[0]; state[0] = {reset}; }}"
    keys = {"scratch": [{"name": "state", "type": "int32", "shape": [1], "initial": 7}]}
    keys["reference"] = lambda x: x[:1] + 7
    return defined(f"{FLOATS}, __global int *state", body, [X, array("y", "out", 1)], **keys)


def test_scratch_starts_at_its_initial_value_and_lasts(outcomes):
    assert gputool.tune(counter("7"), max_trials=1, profile="tuned.yaml").passed
    assert "This is launch 2" in outcomes(counter("state[0] + 1"))[0].message
    run = gputool.load(counter("state[0] + 1"))
    assert [run(x=np.zeros(1, "f4"))[0] for _ in range(3)] == [7, 8, 9]


def test_launches_take_numbers_and_macros_of_their_own(outcomes):
    def kernel(last):
        launches = [
            {"arguments": ["n", 0, 0, 0.5, "x", "y"], "defines": {"STEP": "'='"}},
            {"arguments": ["n", "x", last, 1, "x", "y"], "defines": {"STEP": "'+='"}},
        ]
        body = "T more = extra ? extra[i] : 0; y[i] STEP scale * x[i] + more + shift;"
        keys = {"launches": launches, "defines": {"T": "'float'"}, "finite_only": True}
        parameters = f"__global float *extra, long shift, float scale, {FLOATS}"
        return defined(parameters, body, [X, Y], reference=lambda x: 2.5 * x - 3, **keys)

    assert not outcomes(kernel(-3))
    with pytest.raises(gputool.UsageError, match=r"argument 3 is the number 1\.5"):
        outcomes(kernel(1.5))


def partial_sums(last):
    body = (
        f"if (i % BLOCK == 0) {{ float s = 0; for (int j = i; j < min(n, {last}); j++) s += x[j];"
    )
    return defined(
        FLOATS,
        body + "y[i / BLOCK] = s; }",
        [X, array("y", "out", "groups")],
        parameters={"BLOCK": [4, 16]},
        derived={"groups": "ceil_div(n, BLOCK)"},
        constraints=["groups <= 50"],
        reference=lambda x, n, BLOCK, groups: np.bincount(np.arange(n) // BLOCK, x, groups),
    )


def test_a_shape_may_use_a_parameter(outcomes):
    assert not outcomes(partial_sums("i + 4")) and outcomes(partial_sums("i + 4"), BLOCK=16)
    (sweep,) = gputool.tune(right := partial_sums("i + BLOCK"), strategy="exhaustive").results
    assert [trial.status for trial in sweep.trials] == ["ok", "ok"] and sweep.verified
    x = np.ones(20, "f4")
    assert gputool.load(right, parameters={"BLOCK": 16})(x=x).tolist() == [16, 4]
    with pytest.raises(gputool.UsageError, match=r"y has shape \[2\], not \[groups\] = \[5\]"):
        gputool.load(right, parameters={"BLOCK": 4})(x=x, y=x[:2].copy())
    with pytest.raises(gputool.UsageError, match="'groups <= 50' does not hold"):
        gputool.load(right, parameters={"BLOCK": 4})(x=np.ones(300, "f4"))


@pytest.mark.parametrize(
    ("dtype", "body", "kinds"),
    [
        ("float", "y[n - 1 - i] = x[i];", []),
        ("float", "y[i] = x[i / 2];", ["wrong_value"]),
        ("float", "if (!isnan(x[i])) y[i] = x[i];", ["never_written"]),
        # A poison that depends on the place would be a permutation of these.
        ("int", "", ["never_written"]),
    ],
)
def test_unordered(outcomes, dtype, body, kinds):
    arrays = [X, array("y", "out", dtype=f"{dtype}32", unordered=True)]
    keys = {"reference": lambda x: x}
    if dtype == "int":
        keys = {"reference": lambda: np.arange(128), "sizes": {"n": 128}, "requires": "n == 128"}
    spec = defined(f"__global float *x, __global {dtype} *y", body, arrays, **keys)
    assert [one.status.kind for one in outcomes(spec)] == kinds


def checked(body, check):
    return defined(FLOATS, body, [array("x", "inout"), Y], check=check, finite_only=True)


def test_a_check_judges_and_the_guards_still_do(outcomes):
    def check(x_before, x, y, n):
        assert x.dtype == y.dtype == np.float64 and y.shape == (n,)
        return None if (x == -x_before).all() else "not negated"

    assert not outcomes(checked("x[i] = -x[i];", check))
    assert outcomes(checked("", check))[0].message == "not negated"
    assert outcomes(checked("x[i] = -x[i]; y[n] = 0;", check))[0].status.kind == "out_of_bounds"
    asserting = checked("", lambda x, y: np.testing.assert_array_equal(y, x))
    assert "Arrays are not equal" in outcomes(asserting)[0].message
    for unclear, message in ((lambda: True, "returned True"), (lambda: 1 / 0, "ZeroDivisionError")):
        with pytest.raises(gputool.UsageError, match=message):
            outcomes(checked("", unclear))


def test_the_example_with_a_check_is_tuned():
    assert gputool.tune(ROOT / "examples/opencl_any_peak", max_trials=2).passed


def test_a_templates_own_parameter_gets_no_macro():
    spec = find_kernel(ROOT / "tests/fixtures/cuda_template")
    configuration = Configuration("default", {"BLOCK": 64, "REACH": 2})
    plan = make_plan(Problem.create(spec), configuration, {})
    assert plan.launches[0].entry == "filters::smooth<Brain, 64>"
    assert "#define BLOCK" not in plan.program.text and "#define REACH 2" in plan.program.text
    assert [symbol.name for symbol in plan.program.symbols] == ["taps", "bias"]
    assert not {"taps", "bias"} & set(plan.launches[0].arguments)


def test_sources_may_be_several_with_any_ending(kernel, outcomes):
    folder = kernel("if (i < n) y[i] = TWO * x[i];")
    (folder / "first.opencl").write_text('R"(\n#define TWO 2\n)"\n')
    (folder / "kernel.cl").rename(folder / "kernel.inc")
    spec = folder / "kernel.yaml"
    spec.write_text(spec.read_text().replace("kernel.cl", "[first.opencl, kernel.inc]"))
    with pytest.raises(gputool.UsageError, match="Or add `language`"):
        find_kernel(folder)
    spec.write_text(spec.read_text() + "language: opencl\n")
    assert not outcomes(find_kernel(folder))


def by_value(dtype, value):
    return {"arguments": [N, {"name": "a", "type": dtype, "value": value}, Y]}


def with_array(role="in", **keys):
    return {"arguments": [N, array("x", role, **keys), Y]}


HALF_SET = {"name": "s", "type": "int32", "shape": [1], "initial": 1.5}
BOX = {"structs": {"Box": {"width": "float32", "ends": ["int8", 2]}}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"structs": {"S": {"a": "flaot32"}}}, r"structs.S.a: .*Did you mean 'float32'"),
        ({"structs": {"S": {"a": ["int8", 0]}}}, r"structs.S.a: .*as in \[uint8, 16\]"),
        ({"structs": {"S": {"a": "S"}}}, "structs.S.a: S is not declared yet"),
        ({"structs": {"S": {"a": ["int8", 2**40]}}}, "structs.S.a: past the limit"),
        ({"structs": {"int8": {"a": "int8"}}}, "structs.int8: a type has this name"),
        (BOX | by_value("Box", {"width": 1}), r"\[1\].value: .* its field ends"),
        (BOX | by_value("Box", {"with": 1}), r"\[1\].value: .*Did you mean 'width'"),
        (BOX | by_value("Box", {"width": 1, "ends": [1, 300]}), r"ends\[1\]=300 does not fit"),
        (BOX | by_value("Box", 3), r"\[1\].value: .*Write it as {width"),
        (by_value("float32x2", [1, 2]), r"\[1\].value: .* as \[\[1, 2\]\]"),
        (by_value("float32x2", [[1, 2, 3]]), r"\[1\].value: a has 2 elements"),
        (by_value("complex64", {"re": 1}), r"\[1\].value: .*Did you mean 'real'"),
        (by_value("float32", {"real": 1}), r"\[1\].value: a is float32"),
        (with_array(dtype="float32x4"), r"\[1\].type: .*add 4 to its shape"),
        (with_array(unordered=True), r"\[1\]: `unordered` is for an output"),
        (with_array(symbol=True), r"\[1\].symbol: only cuda or hip"),
        (with_array(image=True) | {"language": "cuda"}, r"\[1\].image: only opencl"),
        (with_array("local") | {"language": "cuda"}, r"\[1\].role: .*`shared_memory`"),
        (with_array("local", range=[0, 1]), r"\[1\]: a local array has only"),
        (with_array(dtype="float64", image=True), r"\[1\].type: .*for a.* image"),
        (with_array(image=True, shape=["n", 3, 3]), "but an image2d_t|source has"),
        ({"scratch": [HALF_SET]}, r"scratch\[0\].initial: s is int32"),
        ({"entry": "own<float>"}, "entry: opencl has no templates"),
        ({"defines": {"T": "float"}}, "defines.T: .*quote it twice"),
        ({"grid": ["next_pow2(n, 2)"]}, r"grid\[0\]: .*needs one argument"),
        ({"check": lambda: None}, "check: it takes the place of `reference`"),
        ({"reference": None}, "reference: this key is required"),
        ({"language": None}, "language: text needs one"),
        ({"source": "kernel.cl"}, "For a file, give a Path"),
    ],
)
def test_a_wrong_use_names_the_field_and_the_remedy(outcomes, keys, message):
    keys = {"reference": lambda x: np.zeros(len(x)), "arguments": [N, X, Y]} | keys
    with pytest.raises(gputool.UsageError, match=f"^gputool.define: .*({message})"):
        outcomes(defined(FLOATS, "", keys.pop("arguments")[1:], **keys))
