"""Every GPU variant of the catalogue as CUDA. `verify all --device emu:0` goes much further."""

import pytest
from conftest import ROOT

import gputool
from gputool.devices.status import Status
from gputool.devices.suitability import default_configuration
from gputool.devices.worker.handle import Worker
from gputool.fleet.selection import Selector
from gputool.kernels import find_kernels
from gputool.probes.cases import Job, Settings
from gputool.probes.examination import Examiner
from gputool.probes.harness import Harness
from gputool.probes.values import Case
from gputool.spec.problem import Problem

VARIANTS = [
    (spec, variant.name)
    for spec in find_kernels("all")
    for variant in spec.variants.values()
    if variant.language == "portable" and "gpu" in variant.suits
]


@pytest.fixture(scope="module")
def emulator():
    with Worker(Selector("emu:0").choose()[0]) as opened:
        yield opened


@pytest.mark.parametrize(("spec", "variant"), VARIANTS, ids=lambda one: getattr(one, "name", one))
def test_each_gpu_variant(emulator, oracle, spec, variant):
    problem = Problem.create(spec, sizes={"m": 40, "n": 40} if "split_k" in variant else None)
    job = Job(problem, default_configuration(problem, emulator.device, variant))
    shapes, examiner = (
        job.shapes(emulator.device.facts, 0),
        Examiner(Harness(emulator, oracle), job, Settings()),
    )
    sizes = shapes.smallest() + shapes.past_a_tile(2**20) + shapes.past_a_tile(2**20, aligned=True)
    outcomes = list(filter(None, (examiner.run(Case(one, is_optimised=False)) for one in sizes)))
    assert outcomes and [one.message for one in outcomes if one.status is not Status.RIGHT] == []


def test_the_example():
    assert gputool.verify(ROOT / "examples/cuda_histogram", sizes={"n": 3000}, case="normal")
