"""A guess at a cause fits the types, and survives the experiments that could refute it."""

import numpy as np
import pytest
from conftest import array, defined

import gputool

pytestmark = pytest.mark.slow
# Rounds to float16, on a device that has no such arithmetic.
TO_HALF = """float to_half(float v)
{ ushort bits; vstore_half(v, 0, (half *)&bits); return vload_half(0, (half *)&bits); }"""
C_TYPES = {"float16": "half", "float32": "float", "int32": "int"}
SIZES = {"n": {"default": 200, "min": 200, "max": 200}}


def hint(body, reference, case, dtype="float32", outputs="n", **keys):
    signature = f"__global {C_TYPES[dtype]} *x, __global {C_TYPES[dtype]} *y"
    arrays = [array("x", "in", dtype=dtype), array("y", "out", outputs, dtype)]
    spec = defined(signature, body, arrays, TO_HALF, reference=reference, sizes=SIZES, **keys)
    (failure,) = gputool.verify(spec, case=case, device="opencl:0").failures
    return failure.hint


def folded(start, step, result="y[0] = s"):
    return f"if (!i) {{ float s = {start}; for (int j = 0; j < n; j++) {step}; {result}; }}"


def test_a_maximum_from_zero_is_named():
    body = folded(0, "s = fmax(s, x[j])")
    assert "starts from 0" in hint(body, lambda x: x.max(), "negative", outputs=1)


def test_a_float16_overflow_on_negative_values_is_not_called_a_maximum():
    body = folded(
        0, "s += vload_half(j, x)", "vstore_half(isinf(to_half(s)) ? s / 0 : s / n, 0, y)"
    )
    said = hint(body, lambda x: x.mean(), "negative", "float16", outputs=1)
    assert "float16 intermediate (past 65,504)" in said and "maximum" not in said


def test_an_exponential_that_overflows_on_one_side_is_not_called_a_maximum_from_zero():
    body = "y[i] = exp(-x[i]) / (1 + exp(-x[i]));"
    said = hint(body, lambda x: 1 / (1 + np.exp(x)), "negative")
    assert "look for overflow" in said and "starts from 0" not in said


def test_a_clamp_is_not_called_an_overflow():
    said = hint("y[i] = clamp(x[i], -50.f, 50.f);", lambda x: x, "large")
    assert "clamp" in said and "overflow" not in said


def test_integers_are_not_told_of_an_approximation():
    said = hint("y[i] = (short)(x[i] * x[i]);", lambda x: x * x, "wide", "int32")
    assert said.endswith("look for an intermediate that overflows, or a narrower type.")


@pytest.mark.parametrize(
    ("product", "cause"),
    [("x[i] * (char)k[i]", "narrower type"), ("clamp(x[i], -6.f, 6.f) * k[i]", "clamp")],
)
def test_among_floats_and_integers_the_type_that_matters_decides(product, cause):
    spec = defined(
        "__global float *x, __global int *k, __global float *y",
        f"y[i] = {product};",
        [array("x", "in"), array("k", "in", dtype="int32"), array("y", "out")],
        reference=lambda x, k: x * k,
        sizes=SIZES,
    )
    (failure,) = gputool.verify(spec, case="wide", device="opencl:0").failures
    assert cause in failure.hint


def squares_less_one(square):
    return f"float v = vload_half(i, x); vstore_half({square} - 1, i, y);"


def test_a_float16_intermediate_is_told_of_the_accumulator_that_admits_it():
    body, how = squares_less_one("to_half(v * v)"), {"reference": lambda x: x * x - 1}
    how |= {"sizes": SIZES, "dtypes": ["float16"]}
    arrays = [array("x", "in", dtype="real"), array("y", "out", dtype="real")]

    def verdict(**keys):
        spec = defined("__global half *x, __global half *y", body, arrays, TO_HALF, **how, **keys)
        return gputool.verify(spec, case="normal", device="opencl:0")

    assert verdict().failures[0].hint.endswith("`tolerance: {accumulator: real}`.")
    assert verdict(tolerance={"accumulator": "real"})


def test_a_float16_fault_that_no_accumulator_admits_is_not_told_of_one():
    body = squares_less_one("1.1f * v * v")
    assert "accumulator" not in hint(body, lambda x: x * x - 1, "normal", "float16")


def test_finite_only_is_not_offered_for_an_element_that_is_missed():
    body = folded("x[0]", "if (j < n - 1) s = fmax(s, x[j])")
    said = hint(body, lambda x: x.max(), "inf", outputs=1)
    assert "an element that is missed" in said and "finite_only" not in said


def test_finite_only_is_not_offered_where_a_finite_answer_is_lost():
    body = "y[i] = 0 * x[i] + 1;"
    said = hint(body, lambda x: np.ones_like(x), "nan")
    assert "The right answer is finite" in said and "finite_only" not in said


@pytest.mark.parametrize(("factor", "is_offered"), [("1", True), ("(1 + 0 * x[i])", False)])
def test_finite_only_is_offered_only_if_it_hides_no_other_case(factor, is_offered):
    # Both drop a NaN. The second also makes NaN of -inf, whose answer is 0.
    body = f"y[i] = isnan(x[i]) ? 0 : x[i] < 0 ? 0 * {factor} : x[i];"
    said = hint(body, lambda x: np.maximum(x, 0), None)
    assert "drops it" in said and ("finite_only" in said) == is_offered
