"""The bound must admit every honest rounding, and no dropped term."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from gputool.kernels import find_kernel
from gputool.probes.judge.tolerance import Judge
from gputool.probes.plan.values import Case
from gputool.spec.problem import Problem
from gputool.spec.schema import Tolerance

REDUCE, GEMM = find_kernel("reduce"), find_kernel("gemm")
seeds = st.integers(0, 2**20)
dtypes = st.sampled_from(["float32", "float64"])
patterns = st.sampled_from(
    ["normal", "wide", "large", "negative", "tiny", "half-zero", "nan", "inf"]
)


def row_sums(oracle, cols, dtype, pattern, seed):
    problem = Problem.create(REDUCE, dtype, {"axis": 1}, {"rows": 3, "cols": cols})
    expectation = oracle.expect(Case(problem, pattern, seed=seed))
    return expectation.inputs["x"], Judge(expectation, "y", Tolerance())


@given(st.integers(1, 5000), dtypes, patterns, seeds)
def test_a_sum_in_any_order_passes(oracle, cols, dtype, pattern, seed):
    x, judge = row_sums(oracle, cols, dtype, pattern, seed)
    for got in (x.sum(axis=1), x.cumsum(axis=1)[:, -1], np.sort(x).cumsum(axis=1)[:, -1]):
        miss = judge.compare(got.copy())
        assert miss is None or miss.is_warning
    assert judge.compare(x[:, ::-1].cumsum(axis=1)[:, -1].copy()) is None


@given(st.integers(4, 200_000), dtypes, seeds)
def test_a_dropped_last_term_fails_however_long_the_sum(oracle, cols, dtype, seed):
    x, judge = row_sums(oracle, cols, dtype, "sparse", seed)
    assert not judge.compare(x[:, :-1].sum(axis=1)).is_warning


@given(st.integers(1, 2048), seeds)
def test_gemm_passes_in_its_own_precision_and_fails_in_a_lower_one(oracle, k, seed):
    for dtype, lower in (("float32", np.float16), ("float64", np.float32)):
        problem = Problem.create(
            GEMM, dtype, sizes={"m": 9, "n": 9, "k": min(k, 64) if lower is np.float16 else k}
        )
        expectation = oracle.expect(Case(problem, seed=seed))
        a, b = expectation.inputs["a"], expectation.inputs["b"]
        judge = Judge(expectation, "c", Tolerance())
        assert judge.compare((a @ b).ravel()) is None
        assert not judge.compare((a.astype(lower).astype(dtype) @ b).ravel()).is_warning


@given(st.sampled_from(["nan", "inf"]), st.sampled_from([0.0, -np.inf, 3e38]), seeds)
def test_nan_and_infinity_must_match(oracle, pattern, substitute, seed):
    x, judge = row_sums(oracle, 5, "float32", pattern, seed)
    got = x.sum(axis=1)
    got[~np.isfinite(got)] = substitute
    assert judge.compare(got).excess == np.inf


@pytest.mark.slow
@given(seeds)
def test_results_too_small_to_square_keep_their_sensitivity(oracle, seed):
    problem = Problem.create(
        find_kernel("activation"), "float64", {"activation": "gelu"}, {"n": 999}
    )
    expectation = oracle.expect(Case(problem, "large", seed=seed))
    # One rounding of the argument, which the far tail magnifies a thousand times.
    x = np.nextafter(expectation.inputs["x"], 0)
    assert Judge(expectation, "out", Tolerance()).compare(x * scipy.special.ndtr(x)) is None
