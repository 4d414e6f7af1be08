"""Builds small stand-ins for NVIDIA's driver and wheels, and for the frameworks that load them."""

import subprocess
import textwrap
from pathlib import Path

from conftest import run_json

NVML = """
#include <stdio.h>
int nvmlInitWithFlags(int flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, int size) { snprintf(text, size, "580.65"); return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = CUDA; return 0; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = CUDA; return 0; }
int nvmlDeviceGetCount_v2(int *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(int index, void **card) { *card = card; return 0; }
int nvmlDeviceGetName(void *card, char *text, int size) { snprintf(text, size, "Card"); return 0; }
int nvmlDeviceGetCudaComputeCapability(void *card, int *major, int *minor)
{ *major = SM / 10; *minor = SM % 10; return 0; }
"""
TORCH = """
import ctypes
from pathlib import Path
from types import SimpleNamespace

try:
    _library = ctypes.CDLL(Path(__file__).parent / "lib/libtorch_cuda.so")
except OSError as error:
    raise ImportError(error) from None


def _cudnn_version():
    if (version := _library.torch_cudnn_version()) != 91000:
        raise RuntimeError(f"cuDNN version incompatibility: found {version}")


cuda = SimpleNamespace(
    is_available=lambda: ctypes.CDLL("libcuda.so.1").cuInit(0) == 0,
    get_arch_list=lambda: ["sm_80", "sm_90"],
)
backends = SimpleNamespace(cudnn=SimpleNamespace(version=_cudnn_version))
"""
CUDNN = "int cudnnGetVersion(void) { return %d; }"
NCCL = "int ncclCommResume(void) { return 0; }"


def library(file, source, *flags):
    file.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-o", file, f"-Wl,-soname,{file.name}", "-xc", "-"]
    subprocess.run([*command, "-xnone", *flags], input=source.encode(), check=True)
    return file


class Machine:
    """Has one card and a working driver. A test adds packages, and then breaks something."""

    def __init__(self, root, capability=90, cuda=13000):
        self.root, self.site, self.driver = root, root / "site", root / "driver"
        self.libcuda(self.driver, "return 0;")
        library(self.driver / "libnvidia-ml.so.1", NVML, f"-DSM={capability}", f"-DCUDA={cuda}")

    @staticmethod
    def libcuda(folder, init):
        source = f"#include <unistd.h>\nint cuInit(int flags) {{ {init} }}"
        return library(folder / "libcuda.so.1", source)

    def package(self, name, version, requires=(), files=()):
        folder = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
        folder.mkdir(parents=True)
        lines = [f"Name: {name}", f"Version: {version}"]
        lines += [f"Requires-Dist: {requirement}" for requirement in requires]
        (folder / "METADATA").write_text("\n".join(lines))
        (folder / "RECORD").write_text("".join(f"{file},sha256={version},1\n" for file in files))

    def module(self, path, source):
        (self.site / path).parent.mkdir(parents=True, exist_ok=True)
        (self.site / path).write_text(textwrap.dedent(source))

    def nccl(self, name, version, source=NCCL):
        path = "nvidia/nccl/lib/libnccl.so.2"
        self.package(name, version, files=[path])
        return library(self.site / path, source)

    def torch(self, cuda="13.0", nccl_version="2.29.7"):
        """It carries cuDNN itself, and takes NCCL from a wheel."""
        self.package("torch", "2.12.0", ["nvidia-nccl-cu13==2.29.7"] if cuda else [])
        self.module("torch/__init__.py", TORCH)
        self.module("torch/version.py", f"__version__ = '2.12.0'\ncuda = {cuda!r}\n")
        source = """
            int cudnnGetVersion(void), ncclCommResume(void);
            int torch_cudnn_version(void) { return cudnnGetVersion() + ncclCommResume(); }
        """
        library(
            self.site / "torch/lib/libtorch_cuda.so",
            source,
            library(self.site / "torch/lib/libcudnn.so.9", CUDNN % 91000),
            self.nccl("nvidia-nccl-cu13", nccl_version),
            "-Wl,-z,now,--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../nvidia/nccl/lib",
        )

    def findings(self, *words, first=(), remedy="true", **variables):
        """By code. `first` are folders before the driver's, and `remedy` is run beforehand."""
        search_path = ":".join(map(str, [*first, self.driver]))
        environment = {"LD_LIBRARY_PATH": search_path, "PYTHONPATH": str(self.site), **variables}
        shell = ["bash", "-c", f'{remedy}\nexec "$@"', "bash"]
        report = run_json("detect", *words, env=environment, under=shell)
        # These are about CuPy's absence, and the machine that runs the tests.
        unrelated = ("gpu-no-cupy", "openblas-", "blas-", "openmp-")
        findings = [
            found for found in report["findings"] if not found["code"].startswith(unrelated)
        ]
        return {finding["code"]: finding for finding in findings}


def only(findings, code):
    assert list(findings) == [code], findings
    return findings[code]


def loaded_and_expected(finding):
    lines = finding["evidence"].splitlines()
    return Path(lines[0].split()[1].rstrip(",")), Path(lines[1].split()[1])
