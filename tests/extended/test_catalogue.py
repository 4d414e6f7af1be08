"""Every variant of every kernel, at its default. `gputool verify all` goes much further."""

import numpy as np
import pytest
from conftest import at_offset, suited_problem
from scipy.special import expit, ndtr

import gputool
from gputool.devices.protocol import host_device
from gputool.devices.status import Status
from gputool.devices.suitability import default_configuration
from gputool.devices.worker.handle import Worker
from gputool.kernels import find_kernels
from gputool.probes.harness import Harness
from gputool.probes.job_runner import JobRunner
from gputool.probes.plan.cases import Job, Settings
from gputool.probes.plan.sizes import SizeChooser
from gputool.probes.plan.values import Case
from gputool.spec.request import every_problem

SPECS = find_kernels("all")
VARIANTS = [
    (spec, v.name)
    for spec in SPECS
    for v in spec.variants.values()
    if v.language.name in ("opencl", "portable")
]


@pytest.fixture(scope="module")
def worker(device):
    with Worker(device) as opened:
        yield opened


def check(worker, oracle, problem, variant):
    configuration = default_configuration(problem, worker.device, variant)
    shapes = SizeChooser(problem, configuration, worker.device.facts, seed=0)
    runner = JobRunner(Harness(worker, oracle), job := Job(problem, configuration), Settings())
    cases = [Case(one) for one in shapes.small()[::3]]
    patterns = ["normal", "zero", "large", "fenced"] + ["nan", "inf"] * (
        not job.variant.finite_only
    )
    for one in shapes.past_a_tile() + shapes.past_a_tile(aligned=True):
        cases += [Case(one, pattern, one.scalar_choices()[-1]) for pattern in patterns]
    outcomes = list(filter(None, map(runner.run_case, cases)))
    assert len(outcomes) > 10
    assert not [
        (str(one.case.problem), one.message) for one in outcomes if one.status is not Status.RIGHT
    ]


@pytest.mark.parametrize(
    ("spec", "variant"), VARIANTS, ids=lambda item: getattr(item, "name", item)
)
def test_each_variant(worker, oracle, spec, variant):
    check(worker, oracle, suited_problem(spec, variant, worker.device), variant)


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_the_last_dtype_and_options(worker, oracle, spec):
    check(worker, oracle, list(every_problem(spec, spec.dtypes[-1], {}))[-1], None)


@pytest.mark.parametrize("activation", ["gelu", "sigmoid", "tanh"])
def test_activations_keep_their_relative_accuracy_in_the_tails(activation):
    magnitudes = np.concatenate([np.linspace(0, 12, 50_001), np.geomspace(1e-30, 1e30, 601)])
    x = np.concatenate([magnitudes, -magnitudes]).astype("f4")
    wide = x.astype("f8")
    want = {"gelu": wide * ndtr(wide), "sigmoid": expit(wide), "tanh": np.tanh(wide)}[activation]
    got = gputool.load("activation", device="opencl:0", activation=activation)(x=x)
    # One rounding of x is magnified by x squared in GELU's left tail.
    roundings = 8 * (1 + (activation == "gelu") * np.clip(wide, -14, 0) ** 2)
    assert (np.abs(got - want) <= roundings * 2.0**-24 * np.abs(want) + 1e-36).all()


def test_the_baselines_agree_with_the_references(device, oracle):
    with Worker(host_device()) as cpu:
        for spec in SPECS:
            for baseline in (one for one in spec.baselines if one.name in ("NumPy", "SciPy")):
                for base in every_problem(spec, "float32", {}):
                    shapes = SizeChooser(
                        base, default_configuration(base, device), device.facts, seed=0
                    )
                    (problem,) = shapes.past_a_tile(2**12)
                    outcome = Harness(cpu, oracle).run(Case(problem), baseline, 60)
                    assert outcome.status.is_right, outcome


@pytest.mark.parametrize(
    ("name", "variant", "sizes", "reason"),
    [
        ("conv2d", "winograd", {"stride_w": 2}, "stride_w == 1"),
        ("conv2d", "im2col", {"scratch_mib": 1}, "scratch_elements"),
        ("conv_transpose2d", "col2im", {"scratch_mib": 1}, "scratch_mib"),
    ],
)
def test_a_variant_that_does_not_fit_is_left_out_with_the_reason(name, variant, sizes, reason):
    result = gputool.verify(name, variant=variant, sizes=sizes, dtype="float32")
    assert not result.passed and reason in result.skipped[0].reason


@pytest.mark.parametrize(
    ("spec", "variant"), VARIANTS, ids=lambda item: getattr(item, "name", item)
)
def test_arrays_may_start_at_any_element(device, oracle, spec, variant):
    """As `any_alignment` says."""
    base = suited_problem(spec, variant, device)
    chosen = default_configuration(base, device, variant)
    (problem,) = SizeChooser(base, chosen, device.facts, seed=0).past_a_tile(aligned=True)
    how = {"dtype": base.dtype, "variant": variant, "parameters": chosen.parameters, **base.options}
    kernel, inputs = (
        gputool.load(spec, device=device.id, **how),
        oracle.expect(Case(problem)).inputs,
    )
    results = []
    for offset in (0, 1):
        arrays = {
            one.name: at_offset(
                np.array(np.resize(inputs.get(one.name, 0), one.shape), one.dtype),
                offset * one.dtype.itemsize,
            )
            for one in problem.arrays
        }
        results.append(kernel(**arrays, **problem.sizes))
    assert spec.any_alignment and np.allclose(*results, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_a_half_that_is_stored_between_barriers_is_not_lost():
    chosen = {"variant": "few_rows", "parameters": {"TILE_M": 8, "WARPS": 8, "WAVES": 2}}
    sizes = {"m": 4, "n": 8, "k": 4}
    assert gputool.verify("gemm", sizes=sizes, dtype="float16", device="opencl:0", **chosen).passed
