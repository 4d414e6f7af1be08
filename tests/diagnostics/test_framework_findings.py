"""Why a framework sees no GPU. Each test runs `detect` on a stand-in for a broken machine."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import CUDNN, Machine, library, loaded_and_expected, only

from gputool.devices.cuda.libcuda import Libcuda
from gputool.devices.cuda.nvidia import Health, Nvml
from gputool.diagnostics import system
from gputool.diagnostics.builds import runs_on
from gputool.diagnostics.driver import Driver
from gputool.diagnostics.driver_rules import cuda_start
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.init_errors import INIT_ERRORS


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_healthy_machine_has_no_finding(machine):
    machine.torch()
    assert machine.findings() == {}


@pytest.mark.slow
def test_a_cudnn_on_the_search_path_hides_pytorchs(machine):
    """As in pytorch/pytorch#80637."""
    machine.torch()
    old = library(machine.root / "cudnn/libcudnn.so.9", CUDNN % 90100)
    finding = only(machine.findings(first=[old.parent]), "library-shadowed")
    assert finding["severity"] == "error"
    assert loaded_and_expected(finding) == (old, machine.site / "torch/lib/libcudnn.so.9")
    assert machine.findings(first=[old.parent], remedy=finding["remedy"]) == {}


@pytest.mark.slow
def test_one_nccl_wheel_has_overwritten_another(machine):
    """As in pytorch/pytorch#186591."""
    machine.torch()
    machine.nccl("nvidia-nccl-cu12", "2.29.3", source="int ncclOther;")
    finding = only(machine.findings(), "wheel-conflict")
    assert finding["severity"] == "error"
    assert "ncclCommResume" in finding["evidence"]
    assert finding["remedy"].endswith("pip install --no-deps nvidia-nccl-cu13==2.29.7")


@pytest.mark.slow
def test_a_linux_driver_hides_the_one_of_wsl(machine):
    """As in NVIDIA/cuml#6218."""
    wrong = machine.libcuda(machine.root / "linux", "return 100;")
    finding = only(machine.findings(first=[wrong.parent]), "library-shadowed")
    assert loaded_and_expected(finding) == (wrong, machine.driver / "libcuda.so.1")
    assert machine.findings(first=[wrong.parent], remedy=finding["remedy"]) == {}


@pytest.mark.slow
def test_jax_with_no_plugin(tmp_path):
    """As in JeffSHF/ColabDock#28."""
    machine = Machine(tmp_path, cuda=12040)
    machine.package("jax", "0.5.3", ["jaxlib==0.5.3", 'jax-cuda12-plugin; extra == "cuda12"'])
    machine.package("jaxlib", "0.5.3")
    machine.module("jax/__init__.py", "raise AssertionError('the metadata has the answer')")
    finding = only(machine.findings(), "framework-build")
    assert finding["remedy"] == "pip install --upgrade 'jax[cuda12]'"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "card", "torch", "evidence"),
    [
        ("framework-build", {}, {"cuda": None}, "built without CUDA"),
        ("framework-architecture", {"capability": 120}, {}, "sm_80 sm_90"),
        ("cuda-driver-too-old", {"cuda": 12040}, {}, "needs CUDA 13.0"),
        ("wheel-version", {}, {"nccl_version": "2.27.3"}, "==2.29.7, but 2.27.3"),
    ],
)
def test_the_wrong_packages(tmp_path, code, card, torch, evidence):
    machine = Machine(tmp_path, **card)
    machine.torch(**torch)
    finding = only(machine.findings(), code)
    assert evidence in finding["evidence"]
    assert finding["remedy"].startswith("pip install")


@pytest.mark.slow
def test_a_preloaded_nccl_hides_the_wheels(machine):
    machine.torch()
    old = library(machine.root / "other/libnccl.so.2", "int ncclOther;")
    finding = only(machine.findings(LD_PRELOAD=str(old)), "library-shadowed")
    assert finding["remedy"] == "unset LD_PRELOAD"


@pytest.mark.slow
def test_a_compat_libcuda_is_the_one_finding_and_pytorch_is_not_blamed(machine):
    machine.torch()
    compat = machine.libcuda(machine.root / "cuda/compat", "return 803;")
    finding = only(machine.findings(first=[compat.parent]), "library-shadowed")
    assert "forward-compatibility" in finding["message"]
    assert "803" in finding["evidence"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "init"),
    [
        ("cuda-init-failed", "return 802;"),
        ("runtime-crashed", "return *(volatile int *)0;"),
        ("runtime-hung", "return sleep(999);"),
    ],
)
def test_a_driver_that_does_not_start(machine, code, init):
    machine.libcuda(machine.driver, init)
    assert only(machine.findings("--timeout", 8), code)["severity"] == "error"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("framework-crashed", "import ctypes; ctypes.string_at(0)"),
        ("framework-hung", "import time; time.sleep(999)"),
        ("framework-failed", "import sympy_that_is_missing"),
    ],
)
def test_a_framework_that_does_not_start(machine, code, source):
    machine.torch()
    machine.module("torch/__init__.py", source)
    assert "PyTorch 2.12.0" in only(machine.findings("--timeout", 8), code)["message"]


@pytest.mark.slow
def test_an_old_libstdcxx_is_named_and_no_driver_is_blamed(machine):
    """As in inducer/pyopencl#567: an OpenCL driver needs a newer one than is loaded."""
    script = machine.root / "versions"
    script.write_text("GLIBCXX_3.4.99 { global: *; };")
    newer = machine.root / "conda/lib/libstdc++.so.6"
    library(newer, "int newest;", f"-Wl,--version-script={script}")
    source = "extern int newest; int use(void) { return newest; }"
    driver = library(machine.root / "libvendor.so", source, newer)
    (vendors := machine.root / "vendors").mkdir()
    (vendors / "vendor.icd").write_text(f"{driver}\n")
    findings = machine.findings(OCL_ICD_VENDORS=str(vendors), CONDA_PREFIX=str(newer.parents[1]))
    finding = only(findings, "libstdcxx-too-old")
    assert "GLIBCXX_3.4.99" in finding["evidence"]
    assert str(newer) in finding["evidence"]


@pytest.mark.parametrize("result", [*INIT_ERRORS, 12345])
def test_each_error_of_cuinit_has_a_finding_with_a_remedy(result):
    card = Health(**dict.fromkeys(field.name for field in dataclasses.fields(Health)))
    driver = Driver(Libcuda("/lib/libcuda.so.1", result))
    [finding] = cuda_start(Facts(system.read_host(), nvml=Nvml(cards=[card]), driver=driver))
    assert (finding.code, finding.severity) == ("cuda-init-failed", "error")
    assert f"returned {result}" in finding.evidence
    assert finding.remedy


@pytest.mark.parametrize(
    ("code", "card", "runs"),
    [
        ("sm_80", 89, True),
        ("sm_86", 80, False),
        ("sm_90", 120, False),
        ("compute_90", 120, True),
        ("sm_90a", 90, True),
        ("compute_90a", 100, False),
        ("sm_100f", 103, True),
        ("compute_100f", 120, False),
        ("gfx942", 90, False),
    ],
)
def test_which_code_runs_on_which_card(code, card, runs):
    assert runs_on([code], card) is runs


@given(st.sampled_from(["sm", "compute"]), st.integers(50, 130), st.integers(50, 130))
def test_no_code_runs_on_an_older_card(kind, target, card):
    assert runs_on([f"{kind}_{target}"], target)
    assert card >= target or not runs_on([f"{kind}_{target}"], card)
