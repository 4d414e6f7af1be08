"""Gathers all that is known about a machine. It judges nothing: that is for the rules."""

import dataclasses
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gputool.devices import nvidia
from gputool.devices.discovery import DRIVER_LIMIT_S, Listing, try_runtime
from gputool.devices.icds import Icd, try_icds
from gputool.devices.pocl import unwritable_caches
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES, Runtime, cupy_packages
from gputool.devices.status import KernelFault
from gputool.devices.worker.supervisor import call_in_child
from gputool.diagnostics import libraries, system
from gputool.diagnostics.blas import ExtraPaths, inspect_blas, labelled_paths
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
    runtimes: Sequence[Listing] = ()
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


def try_runtimes(
    names: Iterable[str],
    blas: Callable[[], Sequence[Library]],
    limit_s: float = DRIVER_LIMIT_S,
    only: tuple[str, ...] = (),
) -> list[Listing]:
    def with_libraries(device: DeviceInfo) -> DeviceInfo:
        labels = labelled_paths(blas())
        problem = device.problem or (None if labels else "no BLAS library works")
        return dataclasses.replace(device, blas=labels, usable=not problem, problem=problem)

    def listings(runtime: Runtime) -> list[Listing]:
        found = try_runtime(
            runtime, limit_s, tuple(one for one in only if one.startswith(f"{runtime.name}:"))
        )
        if runtime.is_host:
            return [
                dataclasses.replace(x, devices=tuple(map(with_libraries, x.devices))) for x in found
            ]
        return found

    with ThreadPoolExecutor(len(RUNTIMES)) as threads:
        return [
            one for own in threads.map(listings, map(RUNTIMES.__getitem__, names)) for one in own
        ]


def read_nvml(limit_s: float = DRIVER_LIMIT_S) -> nvidia.Nvml:
    try:
        return call_in_child(limit_s, nvidia.read_nvml)
    except KernelFault as fault:
        return nvidia.Nvml(error=fault.message)


def _read_cupy(limit_s: float) -> nvidia.Cupy | None:
    try:
        return call_in_child(limit_s, nvidia.read_cupy)
    except KernelFault:
        # Listing the back end meets the same fault, and reports it.
        return None


def gather(extra_blas: ExtraPaths = (), limit_s: float = DRIVER_LIMIT_S) -> Facts:
    packages = cupy_packages()
    with ThreadPoolExecutor(8) as threads:
        blas = threads.submit(inspect_blas, extra_blas, limit_s)
        runtimes = threads.submit(try_runtimes, RUNTIMES, lambda: blas.result()[0], limit_s)
        drivers = threads.submit(try_icds, limit_s)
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
