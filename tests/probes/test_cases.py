"""The plan of cases, the table of types and the sampler, none of which needs a device."""

import itertools

import numpy as np
import pytest
from conftest import ROOT, array
from hypothesis import given
from hypothesis import strategies as st

from gputool.kernels import find_kernel
from gputool.measuring.sampler import StoppingRule, sample
from gputool.probes.judge import guards
from gputool.probes.plan.cases import Job, Settings, Sizing, plan_cases, plan_sanitized_cases
from gputool.probes.plan.effort import THOROUGH
from gputool.probes.plan.sampling import covering_sample
from gputool.spec.dtypes import DTYPES, bits
from gputool.spec.loader import spec_from_mapping
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.spec.space import Space

FACTS = {
    "device_units": 2,
    "device_vector_bytes": 32,
    "device_shared_bytes": 2**15,
    "device_capability": 0,
}
GEMM = Job(
    Problem.create(find_kernel("gemm")), Configuration("naive", {"BLOCK_M": 8, "BLOCK_N": 32})
)


def planned(sizing=Sizing.ALL, **settings):
    return plan_cases(Job(GEMM.problem, GEMM.configuration, sizing), FACTS, Settings(**settings))


def top(plan):
    return max((ladder.cases[-1].problem.elements for ladder in plan.ladders), default=0)


def test_a_plan_depends_only_on_its_arguments():
    assert planned(seed=3) == planned(seed=3) != planned(seed=4)


def test_every_edge_of_every_tile_is_tried_along_every_size():
    sizes = [case.problem.sizes for case in planned().cases]
    for name, tile, step in itertools.product("mnk", (8, 32), (-1, 0, 1)):
        assert any(one[name] == tile + step for one in sizes)
    assert dict.fromkeys(sizes[0], 1) in sizes and GEMM.problem.sizes in sizes


def test_each_pattern_meets_each_choice_of_scalars():
    met = {(case.name, *case.scalars.values()) for case in planned().cases}
    assert met >= set(itertools.product(("zero", "large", "nan:c", "inf:a"), (1, -1.5), (0, 0.5)))


def test_how_far_each_sizing_goes():
    assert 2**24 < top(planned()) < 2**25 and top(planned(effort=THOROUGH)) > 2**31
    assert 2**16 < top(planned(Sizing.SMALL_AND_LONG)) < 2**24
    assert not top(planned(Sizing.SOME_SMALL)) and planned(Sizing.SOME_SMALL).last_resort
    assert {case.problem for case in planned(Sizing.GIVEN).cases} == {GEMM.problem}


def test_a_chosen_case_and_scalar_are_the_only_ones():
    plan = planned(case="tiny", scalars={"beta": 7})
    every = [*plan.cases, *plan.rungs]
    assert {(case.name, case.scalars["beta"]) for case in every} == {("tiny", 7)}


def test_a_sanitizer_gets_few_and_small_cases():
    cases = plan_sanitized_cases(GEMM, FACTS, Settings()).cases
    assert 5 < len(cases) <= 12 and max(case.problem.work for case in cases) <= 2**14


NUMBERS = [name for name in DTYPES if not name.startswith(("complex", "bool"))]


@pytest.mark.parametrize("name", NUMBERS)
def test_each_types_guards_differ_and_its_poison_is_wrong_everywhere(name):
    rng, row = np.random.default_rng(0), DTYPES[name]
    for with_nan in (False, True):
        guard = row.guard(rng, 999, with_nan)
        # The smaller floats have few NaNs to choose from.
        fewest = {"bfloat16": 60, "float8_e4m3fn": 0, "float8_e5m2": 1}.get(name, 100)
        assert guard.dtype == row.numpy and len(set(bits(guard))) > fewest
        with np.errstate(invalid="ignore"):
            assert np.isnan(guard).all() == (with_nan and row.is_float)
    specials = [np.nan, np.inf, -np.inf] * row.is_float
    want = np.array([0, 1, row.limits[1], *specials], row.widened.numpy)
    guards.poison(output := np.empty(want.size, row.numpy), want, unordered=False)
    with np.errstate(invalid="ignore"):
        assert not ((output == want) | (np.isnan(output) & np.isnan(want))).any()


@given(st.integers(0, 9), st.integers(0, 9))
def test_the_sampler_stays_between_its_counts(least, more):
    assert len(sample(float, StoppingRule(least, least + more))) == least
    assert len(sample(float, StoppingRule(least, least + more, seconds=999))) == least + more


@pytest.mark.slow
@given(st.integers(0, 99))
def test_the_whole_sample_is_spent_and_covers_every_pair_where_they_fit(seed):
    keys = {"name": "wide", "source": "examples/opencl_row_norm/kernel.cl", "entry": "row_norm"}
    keys |= {"sizes": {"n": 9}, "block": [1], "grid": [1], "reference": lambda: 0}
    keys |= {
        "arguments": [array("y", "out")],
        "parameters": {name: [1, 2, 3] for name in "ABCDEFG"},
    }
    problem = Problem.create(spec_from_mapping(keys, ROOT / "wide.yaml", ()))
    (variant,) = problem.spec.variants.values()
    default = Configuration(variant.name, variant.first_values)
    chosen = covering_sample(Space(problem, variant, FACTS), default, seed, 24).configurations
    assert len(set(chosen)) == 24 and chosen[0] == default
    for left, right in itertools.combinations(variant.parameters, 2):
        assert len({(one.parameters[left], one.parameters[right]) for one in chosen}) == 9
