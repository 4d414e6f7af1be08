"""Triton kernels on the emulator. Nothing here is skipped where Triton is missing."""

import importlib.metadata
import os
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
import yaml
from conftest import ROOT, N, array, run, run_json

import gputool
from gputool.devices.triton.compiler import Target
from gputool.devices.triton.kernels import TritonKernel
from gputool.kernels import find_kernel
from gputool.spec.model import Configuration
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem
from gputool.spec.space import Space

EXAMPLE = ROOT / "examples/triton_rms_norm"
FILE = """import torch_that_is_not_installed as torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

def configs():
    assert triton.runtime.driver.active.get_current_target().backend == "cuda"
    return [triton.Config({"BLOCK": 64}, num_warps=2), triton.Config({"BLOCK": 128}, num_warps=4)]

@triton.autotune(configs=configs(), key=["n"])
@triton.heuristics({"EVEN": lambda given: given["n"] % given["BLOCK"] == 0})
@triton.jit
def twice(n, x, y, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = LOAD
    tl.store(y + at, libdevice.ldexp(value, 1), mask=at < n)

x = torch.rand(8, device="cuda")
twice[(1,)](8, x, x)
"""
MASKED = "tl.load(x + at) if EVEN else tl.load(x + at, mask=at < n)"
ONE_CASE = ("--size", "n=100", "--case", "normal")


def folder(load=MASKED, **keys):
    spec = {"name": "twice", "source": "kernel.py", "language": "triton", "entry": "twice"}
    spec |= {"sizes": {"n": 256}, "grid": ["ceil_div(n, BLOCK)"], "reference": "reference.py:twice"}
    spec["arguments"] = [N, array("x", "in"), array("y", "out")]
    Path("kernel.yaml").write_text(yaml.safe_dump(spec | keys))
    Path("kernel.py").write_text(FILE.replace("LOAD", load))
    Path("reference.py").write_text("def twice(x):\n    return 2 * x\n")
    return Path.cwd()


def test_the_test_in_the_docs():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/triton.md").read_text(), re.DOTALL)[1]
    Path("docs_test.py").write_text(code)
    runpy.run_path("docs_test.py")["test_scale"]()


def test_the_example():
    assert gputool.verify(EXAMPLE, sizes={"rows": 3, "cols": 300}, case="normal")


def test_a_file_that_needs_a_gpu_gives_its_autotuned_configurations():
    checks = run_json("verify", folder(), *ONE_CASE)["checks"]
    found = {(one["parameters"]["BLOCK"], one["parameters"]["num_warps"]) for one in checks}
    assert found == {(64, 2), (128, 4)}
    problem = Problem.create(spec := find_kernel(folder()))
    assert (
        Space(problem, spec.variants["default"], {}).point_of(
            {"BLOCK": 64, "num_warps": 4, "num_stages": 3}
        )
        is None
    )


def test_a_missing_mask_is_found_on_its_line_though_the_output_is_right():
    (failure,) = run_json("verify", folder("tl.load(x + at)"), *ONE_CASE, expect=1)["failures"]
    assert failure["kind"] == "bad_access"
    assert "kernel.py:15: value = tl.load(x + at)" in failure["message"]


def test_mistakes_are_named():
    (failure,) = run_json("verify", folder("tl.load(x + typo)"), *ONE_CASE, expect=1)["failures"]
    assert failure["kind"] == "build_failure" and re.search(
        "kernel.py:15.*typo", failure["message"]
    )
    swapped = folder(arguments=[array("x", "in"), N, array("y", "out")])
    assert "the order is twice(n, x, y)" in run("verify", swapped, *ONE_CASE, expect=2).stderr
    assert "num_warps" in run("verify", folder(block=[64]), expect=2).stderr


def test_it_is_specialised_as_by_its_own_launcher_and_builds_for_a_card():
    configuration = Configuration("default", {"BLOCK": 64, "num_warps": 2, "num_stages": 3})
    plan = make_plan(Problem.create(find_kernel(folder())), configuration, {})
    kernel = TritonKernel(plan.program, "twice", Target(90))
    kinds = {1: ("constexpr", 1), 48: ("i32", "D"), 50: ("i32", ""), 2**31: ("i64", "D")}
    for n, kind in kinds.items():
        specialisation, passed = kernel.specialise([np.int64(n), "x", "y"], [0, 256, 260])
        assert specialisation[:3] == (kind, ("*fp32", "D"), ("*fp32", ""))
        assert len(passed) == 2 + (n != 1)
    compiled = kernel.compile(specialisation)
    assert compiled.cubin.startswith(b"\x7fELF") and ".target sm_90" in compiled.ptx
    assert len(compiled.with_scratch(passed)) == compiled.ptx.count("\t.param ")
    emulated = TritonKernel(plan.program, "twice", Target(80, is_emulated=True))
    assert re.search(r"call\.uni \(retval0\),\s+__nv_ldexpf", emulated.compile(specialisation).ptx)


def built(target, **parameters):
    configuration = Configuration("default", {"BLOCK": 64} | parameters)
    spec = find_kernel(folder(parameters=configuration.parameters))
    kernel = TritonKernel(
        make_plan(Problem.create(spec), configuration, {}).program, "twice", target
    )
    return kernel.compile(kernel.specialise([np.int32(50), "x", "y"])[0])


def test_the_assembler_is_no_newer_than_the_driver():
    assembler = built(Target(90, driver_major=12)).assembler
    assert "release 12." in subprocess.check_output([assembler, "--version"], text=True)
    with pytest.raises(gputool.KernelFault, match="the driver loads only CUDA 11") as caught:
        built(Target(90, driver_major=11))
    assert not caught.value.status.is_checked


def test_launch_options_reach_the_compiler():
    assert ".maxnreg 48" in built(Target(80), maxnreg=48).ptx
    assert ".maxnreg" not in built(Target(80), maxnreg="None").ptx
    clustered = folder(parameters={"BLOCK": [64], "num_ctas": [2]})
    assert "num_ctas" in run("verify", clustered, *ONE_CASE, expect=3).stdout


def test_tf32_is_named_as_the_cause_and_can_be_allowed():
    side = tl.constexpr(32)

    @triton.jit
    def square(x, y):
        at = tl.arange(0, side)[:, None] * side + tl.arange(0, side)[None, :]
        tl.store(y + at, tl.dot(tl.load(x + at), tl.load(x + at)))

    def verified(**keys):
        arrays = [array("x", "in", [32, 32]), array("y", "out", [32, 32])]
        keys = {"grid": [1], "depth": 32, "reference": lambda x: x @ x} | keys
        return gputool.verify(
            gputool.define(source=square, arguments=arrays, **keys), case="normal"
        )

    assert "tolerance: {tf32: true}" in verified().failures[0].message
    assert verified(tolerance={"tf32": True})
    wrong = verified(tolerance={"tf32": True}, reference=lambda x: 1.05 * x @ x)
    assert not wrong and "TF32" not in str(wrong)


def test_init_drafts_a_kernel_that_verifies():
    run("init", EXAMPLE / "kernel.py", "-o", "draft")
    roles = [
        one.get("role")
        for one in yaml.safe_load(Path("draft/kernel.yaml").read_text())["arguments"]
    ]
    assert roles == ["in", "in", "out", None]
    folder()
    run("init", "kernel.py", "-o", "twice")
    Path("twice/reference.py").write_text("def twice(x):\n    return 2 * x\n")
    run("verify", "twice", *ONE_CASE)


def test_init_tells_a_factor_from_a_size_and_bounds_a_row():
    Path("mean.py").write_text(
        "import triton\nimport triton.language as tl\n@triton.jit\n"
        "def mean(x, y, gain, cols, BLOCK: tl.constexpr):\n"
        "    row, at = tl.program_id(0), tl.arange(0, BLOCK)\n"
        "    total = tl.sum(tl.load(x + row * cols + at, mask=at < cols, other=0))\n"
        "    tl.store(y + row, total * gain.to(tl.float32) / cols.to(tl.float32))\n"
    )
    run("init", "mean.py")
    spec = find_kernel(Path("kernel.yaml"))
    assert {name: rule.max for name, rule in spec.sizes.items()} == {"rows": None, "cols": 8192}
    assert [one.type for one in spec.scalars] == ["float32", "int32"]


def test_exported_configurations_are_chosen_by_size():
    profile = yaml.safe_load((ROOT / "tests/fixtures/format-1/profile.yaml").read_text())
    first = profile["entries"][0] | {"kernel": "it's"}
    profile["entries"] = [
        first | {"sizes": {"n": n}, "parameters": {"BLOCK": n // 8, "num_warps": 8}}
        for n in (256, 8192)
    ]
    Path("tuned.yaml").write_text(yaml.safe_dump(profile))
    run("export", "tuned.yaml", "--format", "triton", "-o", "tuned.py")
    select = runpy.run_path("tuned.py")["select"]
    assert [select("it's", n=n).kwargs for n in (1, 5000)] == [{"BLOCK": 32}, {"BLOCK": 1024}]
    assert select("it's", n=1).all_kwargs()["num_warps"] == 8
    for wrong in ({"dtype": "int8", "n": 1}, {"N": 1}):
        with pytest.raises(LookupError):
            select("it's", **wrong)


def test_exported_constants_are_what_they_spell():
    profile = yaml.safe_load((ROOT / "tests/fixtures/format-1/profile.yaml").read_text())
    spelt = {"A": "False", "B": "None", "C": "tl.float16", "D": "tl.x; y", "num_ctas": 2}
    profile["entries"][0]["parameters"] = spelt | {"maxnreg": "None"}
    Path("tuned.yaml").write_text(yaml.safe_dump(profile))
    run("export", "tuned.yaml", "--format", "triton", "-o", "tuned.py")
    config = runpy.run_path("tuned.py")["select"]("gemm")
    assert config.kwargs == {"A": False, "B": None, "C": tl.float16, "D": "tl.x; y"}
    assert (config.num_ctas, config.maxnreg) == (2, None)


def test_another_version_is_tried_with_a_warning(tmp_path):
    (metadata := tmp_path / "later/triton-4.1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: triton\nVersion: 4.1.0\n")
    entry_points = importlib.metadata.distribution("triton").read_text("entry_points.txt")
    (metadata / "entry_points.txt").write_text(entry_points)
    path = os.pathsep.join([str(metadata.parent), *filter(None, [os.getenv("PYTHONPATH")])])
    words = ("verify", folder(parameters={"BLOCK": [64]}), *ONE_CASE)
    done = run(*words, env={"PYTHONPATH": path})
    assert "Warning: Triton 4.1.0 is installed, and gputool is tested on 3.4 to 3.9" in done.stderr
    (metadata.parent / "sitecustomize.py").write_text(
        "import triton.runtime.jit, sys\n"
        "del sys.modules['triton.runtime.jit'].create_function_from_signature"
    )
    refused = run(*words, env={"PYTHONPATH": path}, expect=3).stdout
    assert "lacks what gputool calls" in refused and "create_function_from_signature" in refused


def test_a_sum_in_which_threads_differ_by_a_rounding_is_no_race():
    body = "tl.load(x + at, mask=at < n, other=0.0); value += 0 * tl.sum(value * value)"
    run("verify", folder(body, parameters={"BLOCK": [64]}), "--size", "n=50", "--case", "normal")


def test_an_import_that_a_missing_library_would_choose():
    plain = "from triton.language.extra import libdevice"
    choice = f"if torch.is_new():\n    {plain}\nelse:\n    import old as libdevice"
    source = folder(parameters={"BLOCK": [64]}) / "kernel.py"
    source.write_text(source.read_text().replace(plain, choice))
    run("verify", ".", *ONE_CASE)
    source.write_text(source.read_text().replace("value = ", "value = torch.one * "))
    assert "kernel.py:1: twice needs this" in run("verify", ".", *ONE_CASE, expect=3).stdout
