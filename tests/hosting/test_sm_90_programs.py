"""Tensor maps, clusters and dependent launches, as a program asks for them."""

from pathlib import Path

import pytest
from running import built, gputool_run

pytestmark = pytest.mark.slow


def run(scenario, expect):
    return gputool_run(built("sm_90", "-arch=sm_90"), scenario, expect=expect)


@pytest.mark.parametrize(
    ("scenario", "printed"),
    [
        ("dependent", "0 1 2 3 4 5 6 7 "),
        ("cluster", "0 1 0 1 2 3 2 3 "),
        ("map", "16 17 18 19 20 21 22 23 "),
    ],
)
def test_a_right_program_runs_as_the_architecture_that_its_flags_name(scenario, printed):
    result = run(scenario, expect=0)
    assert (result["stdout"], result["findings"]) == (printed, [])
    assert result["programs"][0]["architecture"] == "sm_90"


@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("dependent with no wait", "missing_wait", "cudaGridDependencySynchronize"),
        ("cluster that does not divide", "failed_call", "not a whole number of clusters"),
        ("odd stride", "failed_call", "strides that are multiples of 16 bytes"),
    ],
)
def test_a_mistake_of_the_hosts_is_named(scenario, kind, words):
    findings = run(scenario, expect=1)["findings"]
    assert any(each["kind"] == kind and words in each["message"] for each in findings), findings


def test_wgmma_needs_the_specific_target():
    kernel = '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'
    Path("k.cu").write_text(kernel + "int main() { k<<<1, 128>>>(); }")
    refused = gputool_run("nvcc", "-arch=sm_90", "k.cu", expect=1)
    assert "`wgmma.fence` is not supported on sm_90. It needs sm_90a" in refused["stderr"]
    assert "It needs sm_90a" in gputool_run("k.cu", expect=1)["findings"][0]["message"]
    gputool_run("--arch", "sm_90", "k.cu", expect=0)
