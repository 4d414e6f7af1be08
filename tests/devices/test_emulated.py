"""The emulator as users meet it: `verify`, `detect`, `load`, and when it is chosen."""

import dataclasses

import numpy as np
import pytest
from conftest import ROOT, N, array, run, run_json

import gputool
from gputool.devices.runtimes import RUNTIMES
from gputool.diagnostics import device_rules, gpu_rules, system
from gputool.fleet.selection import Selector
from gputool.messages.errors import DeviceError
from gputool.probes.plan.cases import Job, Settings
from gputool.probes.plan.observed_cases import plan_observed_cases
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem

SOURCE = """__global__ void twice(int n, const float *x, float *y)
{
    int i = blockIdx.x * BLOCK + threadIdx.x;
    BODY
}
"""
ONE_CASE = ("--size", "n=100", "--case", "normal")


@pytest.fixture
def cuda(kernel):
    def write(body="if (i < n) y[i] = 2 * x[i];", before="", **keys):
        keys = {"sizes": {"n": {"default": 256, "max": 999}}} | keys
        return kernel(body, source=before + SOURCE, language="cuda", **keys)

    return write


def test_it_is_the_default_for_cuda_and_says_so(cuda):
    body = 'if (n < 0)\nprintf("never");\n'
    body += "__shared__ float s[64][32]; s[threadIdx.x][0] = i < n ? x[i] : 0;\n"
    folder = cuda(body + "__syncthreads(); if (i < n) y[i] = 2 * s[threadIdx.x][0];")
    said = run("verify", folder, "--sanitize").stdout
    assert "Emulated on the CPU, not run on a GPU" in said and "PASSED" in said
    assert 'kernel.cl:6: printf("never");' in said and "kernel.cl:7: 32-way bank conflicts" in said
    result = run_json("verify", folder, *ONE_CASE)
    assert result["emulated"] == ["emu:0"] and [one["line"] for one in result["unreached"]] == [6]
    lines = {one["line"]: one for one in result["checks"][0]["lines"]}
    assert lines[7]["bank_conflicts"] == 4 * 31 and lines[7]["excess_sectors"] == 0


def test_a_finding_quotes_its_line_and_can_be_allowed(cuda):
    body = "float v = x[i];\nif (i < n) y[i] = 2 * v;"
    (failure,) = run_json("verify", cuda(body), expect=1)["failures"]
    assert failure["kind"] == "bad_access" and failure["sizes"] == {"n": 1}
    assert failure["message"].endswith("kernel.cl:5: float v = x[i];")
    allowed = cuda(body, allow=[{"finding": "out_of_bounds", "line": 5, "reason": "x is padded"}])
    assert "allowed (x is padded)" in run("verify", allowed, *ONE_CASE).stdout
    no_reason = cuda(body, allow=[{"finding": "race", "reason": " "}])
    assert "reason" in run("verify", no_reason, expect=2).stderr


def test_one_configuration_that_is_refused_leaves_the_kernel_unchecked(cuda):
    body = "if (i < n) y[i] = 2 * x[i];\n#if BLOCK == 32\n"
    body += 'asm volatile("wobble;");\n#endif'
    result = run_json("verify", cuda(body, parameters={"BLOCK": [64, 32]}), *ONE_CASE, expect=3)
    assert "wobble" in result["unchecked"][0]["reason"] and not result["failures"]


def test_a_variable_that_is_not_reset_fails_in_one_case(cuda):
    body = "if (i < n) y[i] = 2 * x[i] + (atomicAdd(&count, 1) >= n);"
    folder = cuda(body, before="__device__ int count;")
    (failure,) = run_json("verify", folder, *ONE_CASE, expect=1)["failures"]
    assert "see how it leaves count" in failure["message"]


def test_an_endless_loop_is_stopped_with_its_line(cuda):
    folder = cuda("for (volatile long k = 0; k >= 0; k = k + 1);")
    (failure,) = run_json("verify", folder, *ONE_CASE, "--timeout", "0.5", expect=1)["failures"]
    assert failure["kind"] == "hang" and "kernel.cl:5" in failure["message"]


def test_templates_structs_and_symbols():
    assert gputool.verify(ROOT / "tests/fixtures/cuda_template", sizes={"n": 100}, case="normal")


def test_a_library_too_large_to_paste_is_searched_and_hashed(cuda, tmp_path):
    (library := tmp_path / "library").mkdir()
    for i in range(12):
        (library / f"{i}.h").write_text("#pragma once\n" + f"#include <{i + 1}.h>\n" * 2)
    hashes = set()
    for factor, expect in ((2, 0), (3, 1)):
        (library / "12.h").write_text(f"#define FACTOR {factor}\n")
        folder = cuda(
            "if (i < n) y[i] = FACTOR * x[i];", "#include <0.h>\n", include=[str(library)]
        )
        run("verify", folder, *ONE_CASE, expect=expect)
        hashes.add(gputool.kernels.find_kernel(folder).variants["default"].source_hash)
    assert len(hashes) == 2


def test_it_is_listed_but_is_no_gpu(cuda):
    listed = run_json("detect", "--require", "cuda", expect=1)
    assert [one["simulated"] for one in listed["devices"] if one["id"] == "emu:0"] == [True]
    assert not gputool.detect(require=["gpu"]).passed and listed["default_device"] != "emu:0"
    for command in (["tune", cuda()], ["bench", cuda()], ["stress"]):
        assert "times mean nothing" in run(*command, "--device", "emu:0", expect=2).stderr
    assert "emulator" in run("tune", cuda(), expect=3).stderr


def test_it_does_not_stand_in_for_a_broken_card(monkeypatch):
    monkeypatch.setattr(system, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(gpu_rules, "nvidia_gpus", lambda facts: ["a card"])
    monkeypatch.setattr(device_rules, "RULES", ())
    with pytest.raises(DeviceError, match="not usable"):
        Selector(None).choose({"cuda"})


def test_with_no_card_and_no_extra_the_extra_is_named(monkeypatch):
    absent = dataclasses.replace(RUNTIMES["emu"], missing=lambda: "ziglang is not installed")
    monkeypatch.setitem(RUNTIMES, "emu", absent)
    monkeypatch.setenv("ANOTHER_LISTING", "1")
    with pytest.raises(DeviceError, match="`emulate` extra"):
        Selector(None).choose({"cuda"})


def test_load_runs_on_it_only_when_named():
    keys = {
        "name": "twice",
        "entry": "twice",
        "language": "cuda",
        "sizes": {"n": 64},
        "block": [32],
    }
    keys |= {"grid": ["ceil_div(n, 32)"], "arguments": [N, array("x", "in"), array("y", "out")]}
    source = SOURCE.replace("BLOCK", "32").replace("BODY", "y[i] = 2 * x[i];")
    spec = gputool.define(**keys, source=source, reference=lambda x: 2 * x)
    twice, x = gputool.load(spec, device="emu:0"), np.arange(64, dtype=np.float32)
    assert np.array_equal(twice(x=x), 2 * x)
    with pytest.raises(gputool.GputoolError, match=r"out of bounds at source.txt:4"):
        twice(x=x[:40])
    with pytest.raises(DeviceError, match=r"No usable device can run cuda source"):
        gputool.load(spec)


@pytest.mark.parametrize("n", [256, 2**19])
def test_a_kernel_of_one_size_gets_its_values_and_an_unoptimised_build(cuda, n):
    spec = gputool.kernels.find_kernel(cuda(sizes={"n": {"default": n, "min": n, "max": n}}))
    job = Job(Problem.create(spec), Configuration("default", {"BLOCK": 64}))
    plan = plan_observed_cases(job, {}, Settings())
    assert len({case.name for case in plan.cases if not case.is_optimised}) > 5
    assert plan.counted.is_optimised


def rows_kernel(body, **keys):
    """One block for each row of x. The body doubles it."""
    arrays = [array(name, role, ["n", "cols"]) for name, role in (("x", "in"), ("y", "out"))]
    return gputool.define(
        name="rows",
        source=f"__global__ void rows(int n, int cols, const float *x, float *y) {{ {body} }}",
        language="cuda",
        entry="rows",
        block=[32],
        arguments=[N, {"name": "cols", "type": "int32", "value": "cols"}, *arrays],
        reference=lambda x: 2 * x,
        **keys,
    )


@pytest.mark.slow
def test_the_first_size_past_a_cap_on_the_grid_runs_although_it_is_costly(effort):
    effort(rung_steps=1, minor_rung_steps=1)
    body = "for (int j = threadIdx.x; j < cols; j += 32) y[r * cols + j] = 2 * x[r * cols + j];"
    spec = rows_kernel(
        f"int r = blockIdx.x; {body}", sizes={"n": 9, "cols": 9}, grid=["min(n, 65535)"]
    )
    (failure,) = gputool.verify(spec, case="normal").failures
    assert failure.kind == "never_written" and failure.sizes["n"] > 65535


@pytest.mark.parametrize("cols", [9, {"default": 9, "max": 128}])
@pytest.mark.slow
def test_an_offset_that_passes_through_a_float_is_found(cols, effort):
    effort(shrinking_s=0, hints_s=0)
    body = """long start = (float)blockIdx.x * cols, row = (long)blockIdx.x * cols;
        for (int j = threadIdx.x; j < cols; j += 32) y[row + j] = 2 * x[start + j];"""
    spec = rows_kernel(body, sizes={"n": 9, "cols": cols}, grid=["n"])
    (failure,) = gputool.verify(spec, case="normal").failures
    assert failure.sizes["n"] * failure.sizes["cols"] > 2**24
