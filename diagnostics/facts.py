"""Gathers all that is known about a machine. It judges nothing: that is for the rules."""

import dataclasses
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gputool.devices import nvidia
from gputool.devices.discovery import PROBE_LIMIT_S, RuntimeProbe, probe_runtime
from gputool.devices.folders import unwritable_caches
from gputool.devices.protocol import RUNTIMES, DeviceInfo, KernelFault
from gputool.devices.supervisor import call_in_child
from gputool.diagnostics import libraries, system
from gputool.diagnostics.blas import ExtraPaths, labelled_paths, probe_blas
from gputool.diagnostics.icds import Icd, icd_files, registry_without_fatal, try_icd
from gputool.diagnostics.libraries import Library

BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
VARIABLES = (
    *BINDING_VARIABLES,
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "OCL_ICD_VENDORS",
    "POCL_AFFINITY",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
)


@dataclass(frozen=True)
class Facts:
    host: system.Host
    runtimes: Sequence[RuntimeProbe] = ()
    pci_gpus: Sequence[system.PciGpu] = ()
    icds: Sequence[Icd] = ()
    has_linker: bool = True
    nvml: nvidia.Nvml = field(default_factory=nvidia.Nvml)
    nvidia_module_version: str | None = None
    nvidia_library_version: str | None = None
    cupy_packages: Sequence[str] = ()
    cupy: nvidia.Cupy | None = None
    cuda_stub: str | None = None
    kfd_accessible: bool | None = None
    # The major version of each HIP runtime, which is ROCm's.
    rocm_versions: Sequence[int] = ()
    hipcc: str | None = None
    address_space_bytes: int | None = None
    parent_cores: int | None = None
    unwritable_caches: Mapping[str, str] = field(default_factory=dict)
    blas: Sequence[Library] = ()
    libraries: Sequence[Library] = ()
    # Those that are loaded once NumPy and SciPy are.
    openmp: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def devices(self) -> list[DeviceInfo]:
        return [device for runtime in self.runtimes for device in runtime.devices]


def probe_opencl(limit_s: float) -> list[RuntimeProbe]:
    """One driver that crashes takes all of OpenCL with it, so the rest are tried without it."""
    first = probe_runtime("opencl", limit_s)
    if first.status not in ("crashed", "timeout"):
        return [first]
    environment = registry_without_fatal(probe_icds(limit_s))
    return [first, probe_runtime("opencl", limit_s, environment)]


def probe_icds(limit_s: float) -> list[Icd]:
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(lambda file: try_icd(file, limit_s), icd_files()))


def probe_backends(
    backends: Iterable[str], blas: Callable[[], Sequence[Library]], limit_s: float = PROBE_LIMIT_S
) -> list[RuntimeProbe]:
    def probe(backend: str) -> list[RuntimeProbe]:
        if backend == "opencl":
            return probe_opencl(limit_s)
        if backend == "cpu":
            found, labels = probe_runtime("cpu", limit_s), labelled_paths(blas())
            problem = None if labels else "no BLAS library works"
            devices = (
                dataclasses.replace(
                    one,
                    blas=labels,
                    usable=one.usable and not problem,
                    problem=one.problem or problem,
                )
                for one in found.devices
            )
            return [dataclasses.replace(found, devices=tuple(devices))]
        packages = system.read_cupy_packages()
        # Importing CuPy takes a second, and its package's name tells what it is built for.
        other = "rocm" if backend == "cuda" else "cuda"
        if packages and all(other in package for package in packages):
            return [RuntimeProbe(backend, "absent", f"CuPy is built for {other.upper()}")]
        return [probe_runtime(backend, limit_s)]

    with ThreadPoolExecutor(len(RUNTIMES)) as threads:
        return [found for probes in threads.map(probe, backends) for found in probes]


def read_nvml(limit_s: float = PROBE_LIMIT_S) -> nvidia.Nvml:
    try:
        return call_in_child(limit_s, nvidia.read_nvml)
    except KernelFault as fault:
        return nvidia.Nvml(error=fault.message)


def _read_cupy(limit_s: float) -> nvidia.Cupy | None:
    try:
        return call_in_child(limit_s, nvidia.read_cupy)
    except KernelFault:
        # The probe of the back end meets the same fault, and reports it.
        return None


def gather(extra_blas: ExtraPaths = (), limit_s: float = PROBE_LIMIT_S) -> Facts:
    packages = system.read_cupy_packages()
    with ThreadPoolExecutor(8) as threads:
        blas = threads.submit(probe_blas, extra_blas, limit_s)
        runtimes = threads.submit(probe_backends, RUNTIMES, lambda: blas.result()[0], limit_s)
        drivers = threads.submit(probe_icds, limit_s)
        nvml = threads.submit(read_nvml, limit_s)
        cupy = threads.submit(_read_cupy, limit_s) if packages else None
        versions = map(libraries.version_in_name, libraries.installed_files()["NVIDIA driver"])
        full_versions = [version for version in versions if version and "." in version]
        hip = map(libraries.version_in_name, libraries.installed_files()["HIP runtime"])
        module = system.read_nvidia_module_version()
        return Facts(
            host=system.read_host(),
            runtimes=runtimes.result(),
            pci_gpus=system.read_pci_gpus(),
            icds=drivers.result(),
            has_linker=shutil.which("ld") is not None,
            nvml=nvml.result(),
            nvidia_module_version=module,
            # A forward-compatibility library may stand beside the one that matches.
            nvidia_library_version=module
            if module in full_versions
            else next(iter(full_versions), None),
            cupy_packages=packages,
            cupy=cupy.result() if cupy else None,
            cuda_stub=system.read_cuda_stub(),
            kfd_accessible=system.read_kfd_access(),
            rocm_versions=sorted({int(version.partition(".")[0]) for version in hip if version}),
            hipcc=shutil.which("hipcc"),
            address_space_bytes=system.read_address_space_limit(),
            parent_cores=system.read_parent_cores(),
            unwritable_caches=unwritable_caches(),
            blas=blas.result()[0],
            libraries=libraries.other_libraries(),
            openmp=blas.result()[1],
            environment={name: os.environ[name] for name in VARIABLES if name in os.environ},
        )
