"""Findings about cards, from constructed facts."""

import dataclasses
import subprocess

import pynvml
import pytest

from gputool.devices.cuda import nvidia
from gputool.devices.cuda.nvidia import Cupy, Health, Nvml
from gputool.devices.discovery import Listing
from gputool.devices.status import Status
from gputool.diagnostics import system
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.inventory import findings_of, summarize
from gputool.diagnostics.libraries import Library
from gputool.diagnostics.requirements import check_needs, parse_need
from gputool.diagnostics.system import PciGpu

HOST = dataclasses.replace(system.read_host(), simd="AVX2", allowed_cores=4)
NVIDIA = [PciGpu("0000:17:00", "NVIDIA", "nvidia")]
INSTINCT = [PciGpu("0000:03:00", "AMD", "amdgpu", True)]
ROCM = {"cupy_packages": ["cupy-rocm-7-0==14.0"], "rocm_versions": [7], "hipcc": "/bin/hipcc"}
CUDA12, CUDA13 = ["cupy-cuda12x==14.0"], ["cupy-cuda13x==14.0"]


@pytest.fixture
def card(device):
    facts = {
        "kind": "gpu",
        "vendor": "NVIDIA",
        "architecture": "sm_70",
        "pci_address": "0000:17:00",
    }
    return dataclasses.replace(
        device, id="cuda:0", backend="cuda", memory_bytes=16 * 2**30, **facts
    )


@pytest.mark.parametrize(
    ("code", "remedy", "facts"),
    [
        (
            "gpu-no-driver",
            "install",
            {"pci_gpus": [PciGpu("0000:17:00", "NVIDIA", "nouveau")], "cupy_packages": CUDA12},
        ),
        ("gpu-no-cupy", "cuda13", {"pci_gpus": NVIDIA, "nvml": Nvml(cuda_version=13000)}),
        ("gpu-no-cupy", "cuda12", {"pci_gpus": NVIDIA, "nvml": Nvml(cuda_version=12040)}),
        ("gpu-no-cupy", "rocm", {"pci_gpus": [PciGpu("0000:03:00", "AMD", "amdgpu", True)]}),
        (
            "cupy-conflict",
            "uninstall -y cupy-cuda12x cupy-cuda13x",
            {"cupy_packages": CUDA12 + CUDA13},
        ),
        (
            "cuda-driver-too-old",
            "cupy-cuda12x",
            {"cupy_packages": CUDA13, "cupy": Cupy(13000, 12040)},
        ),
        ("cuda-no-driver", "--gpus all", {"cupy_packages": CUDA12, "cupy": Cupy(12090, 0)}),
        (
            "nvidia-version-mismatch",
            "reboot",
            {"nvidia_module_version": "550.1", "nvidia_library_version": "560.2"},
        ),
        ("nvrtc-missing", "[ctk]", {"cupy": Cupy(12090, 12040, nvrtc_error="not found")}),
        (
            "devices-hidden",
            "unset CUDA_",
            {
                "pci_gpus": NVIDIA,
                "cupy_packages": CUDA12,
                "environment": {"CUDA_VISIBLE_DEVICES": ""},
            },
        ),
        ("devices-hidden", "unset HIP_", {"environment": {"HIP_VISIBLE_DEVICES": "-1"}}),
        ("kfd-permission", "usermod", {"kfd_accessible": False, "pci_gpus": INSTINCT, **ROCM}),
        ("openmp-conflict", "GNU", {"openmp": ["/a/libgomp.so.1", "/b/libiomp5.so"]}),
        (
            "blas-threads-over-quota",
            "MKL_NUM_THREADS=4",
            {"blas": [Library("MKL", "/a", threads=64)]},
        ),
        (
            "numpy-reference-blas",
            "numpy",
            {"blas": [Library("reference BLAS", "/a", used_by=("NumPy",))]},
        ),
        (
            "gpu-ecc-errors",
            "ECC",
            {"cupy_packages": CUDA12, "nvml": Nvml(cards=(Health("A", "0", ecc_uncorrected=2),))},
        ),
    ],
)
def test_each_rule_gives_its_one_finding(code, remedy, facts):
    (finding,) = findings_of(Facts(HOST, **facts))
    assert finding.code == code and remedy in finding.remedy


def test_a_healthy_card_seen_twice_is_one_card_with_no_finding(card):
    twin = dataclasses.replace(card, id="opencl:0", backend="opencl")
    runtimes = [Listing(one.backend, devices=(one,)) for one in (card, twin)]
    cupy = Cupy(12090, 12040, "12.9", None, (70, 90))
    facts = Facts(HOST, runtimes, NVIDIA, cupy_packages=CUDA12, cupy=cupy)
    result = summarize(facts)
    assert [one.devices for one in result.cards] == [["cuda:0", "opencl:0"]] and not result.findings
    newer = dataclasses.replace(facts, cupy=dataclasses.replace(cupy, nvrtc_architectures=(75, 90)))
    assert [finding.code for finding in findings_of(newer)] == ["nvrtc-architecture"]


def test_needs_of_a_gpu_are_not_met_by_the_cpu(card, device):
    big_cpu = dataclasses.replace(device, kind="cpu", memory_bytes=2**40)
    facts = Facts(HOST, [Listing("cuda", devices=(card, big_cpu))])
    needs = map(
        parse_need, ["gpu", "memory >= 16GiB", "memory>=17.5GB", "arch=sm_70", "blas=mkl", "gpus>1"]
    )
    assert [one.met for one in check_needs(list(needs), facts)] == [
        True,
        True,
        False,
        True,
        False,
        False,
    ]


def test_a_radeon_that_drives_a_screen_is_not_a_compute_gpu(tmp_path, monkeypatch, card, device):
    (slot := tmp_path / "0000:05:00.0").mkdir()
    (slot / "drm/card1/card1-eDP-1").mkdir(parents=True)
    (slot / "vendor").write_text("0x1002\n")
    (slot / "class").write_text("0x038000\n")
    monkeypatch.setattr(system, "PCI_DEVICES", tmp_path)
    radeon, opencl = system.read_pci_gpus(), [Listing("opencl", devices=(device,))]
    laptop = summarize(Facts(HOST, opencl, radeon, kfd_accessible=False))
    assert laptop.default_device == "opencl:0" and not laptop.findings
    for amd in (radeon, INSTINCT):
        (finding,) = findings_of(Facts(HOST, opencl, amd + NVIDIA, kfd_accessible=True))
        assert "cupy-cuda" in finding.remedy


@pytest.mark.parametrize(
    ("change", "code", "remedy"),
    [
        ({"rocm_versions": [6]}, "rocm-version", "version 7"),
        ({"hipcc": None}, "hipcc-missing", "export PATH"),
    ],
)
def test_what_cupy_for_rocm_lacks_is_the_one_finding(card, change, code, remedy):
    broken = dataclasses.replace(card, backend="hip", usable=False, problem="RuntimeError")
    for probe in (
        Listing("hip", Status.LAUNCH_FAILED, "ImportError"),
        Listing("hip", devices=(broken,)),
    ):
        (finding,) = findings_of(Facts(HOST, [probe], INSTINCT, **ROCM | change))
        assert finding.code == code and remedy in finding.remedy


def test_a_jetson_has_no_pci_address_and_no_fault(card, monkeypatch):
    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    answers = {"SystemGetDriverVersion": "540.4", "SystemGetCudaDriverVersion": 12060, "Init": None}
    answers |= {"DeviceGetCount": 1, "DeviceGetHandleByIndex": 0, "DeviceGetName": "Orin"}
    for name in (name for name in dir(pynvml) if name.startswith("nvmlDevice")):
        monkeypatch.setattr(pynvml, name, unsupported)
    for name, answer in (answers | {"DeviceGetTemperatureV": 41}).items():
        monkeypatch.setattr(pynvml, f"nvml{name}", lambda *_, answer=answer: answer)
    probe = Listing("cuda", devices=(dataclasses.replace(card, integrated=True),))
    result = summarize(Facts(HOST, [probe], nvml=nvidia.read_nvml(), cupy_packages=CUDA12))
    assert not result.findings and [one.health.temperature_c for one in result.cards] == [41]


def test_a_stub_of_libcuda_counts_only_where_it_comes_first(tmp_path, monkeypatch):
    for folder in ("stubs", "driver"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "libcuda.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/driver:{tmp_path}/stubs")
    assert system.read_cuda_stub() is None
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/stubs:{tmp_path}/driver")
    failed = [Listing("cuda", Status.LAUNCH_FAILED, "cudaErrorStubLibrary")]
    facts = Facts(HOST, failed, NVIDIA, cupy_packages=CUDA12, cuda_stub=system.read_cuda_stub())
    (finding,) = findings_of(facts)
    mended = subprocess.check_output(
        f"{finding.remedy}\necho $LD_LIBRARY_PATH", shell=True, text=True
    )
    assert finding.code == "cuda-stub-library" and mended == f"{tmp_path}/driver\n"
