"""Every GPU variant of the catalogue as CUDA. `verify all --device emu:0` goes much further."""

import contextlib
import functools

import pytest
from conftest import ROOT, suited_problem

import gputool
from gputool.devices.emulated.choice import architecture_for, as_architecture
from gputool.devices.status import Status
from gputool.devices.suitability import default_configuration
from gputool.devices.worker.handle import Worker
from gputool.fleet.selection import Selector
from gputool.kernels import find_kernels
from gputool.probes.harness import Harness
from gputool.probes.job_runner import JobRunner
from gputool.probes.plan.cases import Job, Settings
from gputool.probes.plan.values import Case
from gputool.spec.problem import Problem

VARIANTS = [
    (spec, variant.name)
    for spec in find_kernels("all")
    for variant in spec.variants.values()
    if variant.language.name in ("portable", "cuda") and "gpu" in variant.suits
]


@pytest.fixture(scope="module")
def emulator_for():
    """Gives a worker of the architecture that a variant needs."""
    device = Selector("emu:0").choose()[0]
    with contextlib.ExitStack() as workers:

        @functools.cache
        def opened(architecture):
            return workers.enter_context(Worker(as_architecture(device, architecture)))

        yield lambda variant: opened(architecture_for([[variant]]))


@pytest.mark.parametrize(("spec", "variant"), VARIANTS, ids=lambda one: getattr(one, "name", one))
def test_each_gpu_variant(emulator_for, oracle, spec, variant):
    emulator = emulator_for(spec.variants[variant])
    problem = suited_problem(spec, variant, emulator.device)
    job = Job(problem, default_configuration(problem, emulator.device, variant))
    shapes, runner = (
        job.shapes(emulator.device.facts, 0),
        JobRunner(Harness(emulator, oracle), job, Settings()),
    )
    sizes = shapes.smallest() + shapes.past_a_tile(2**20) + shapes.past_a_tile(2**20, aligned=True)
    outcomes = list(filter(None, (runner.run_case(Case(one, is_optimised=False)) for one in sizes)))
    assert outcomes and [one.message for one in outcomes if one.status is not Status.RIGHT] == []


@pytest.mark.parametrize("kernel", ["gemm", "dense"])
@pytest.mark.parametrize(
    ("dtype", "tf32", "variant"),
    [
        ("bfloat16", 0, "tensor_core"),
        ("float32", 1, "tensor_core_tf32"),
        ("float32", 0, "register_tiled"),
    ],
)
def test_the_main_loop_then_a_short_slab_with_clean_traffic(kernel, dtype, tf32, variant):
    how = {"dtype": dtype, "options": {"tf32": tf32}, "device": "emu:0", "case": "normal"}
    how["options"] |= {"activation": "gelu"} if kernel == "dense" else {}
    parameters = {"BLOCK_M": 128, "BLOCK_N": 128}
    problem = Problem.create(find_kernels(kernel)[0], dtype, how["options"])
    default = default_configuration(problem, Selector("emu:0").choose()[0])
    assert default.variant == variant and parameters.items() <= default.parameters.items()
    sizes = [{"m": 128, "n": 128, "k": 256}, {"m": 136, "n": 264, "k": 200}]
    result = gputool.verify(
        kernel, variant=variant, parameters=default.parameters, sizes=sizes, **how
    )
    assert result and not result.warnings
    lines = result.checks[0].lines
    assert lines and not [one for one in lines if one.bank_conflicts or one.excess_sectors]


def test_the_example():
    assert gputool.verify(ROOT / "examples/cuda_histogram", sizes={"n": 3000}, case="normal")
