"""Gathers all that is known about a machine. It judges nothing: that is for the rules."""

import dataclasses
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gputool.devices.cuda import nvidia
from gputool.devices.cuda.libcuda import CudaCard
from gputool.devices.discovery import DRIVER_LIMIT_S, Listing, try_runtime
from gputool.devices.opencl.icds import Icd, try_icds
from gputool.devices.opencl.pocl import unwritable_caches
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES, Runtime, cupy_packages
from gputool.devices.status import KernelFault
from gputool.devices.worker.supervisor import Supervisor, call_in_child
from gputool.diagnostics import libraries, system
from gputool.diagnostics.blas import ExtraPaths, inspect_blas, labelled_paths
from gputool.diagnostics.driver import Driver, examine_driver
from gputool.diagnostics.framework_probes import Probe, probe_framework
from gputool.diagnostics.frameworks import CUPY, UNKNOWN, Framework, read_frameworks
from gputool.diagnostics.libraries import Library
from gputool.diagnostics.libstdcxx import OldLibstdcxx, find_old_libstdcxx
from gputool.diagnostics.packages import Packages, read_packages

BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
VARIABLES = (
    *BINDING_VARIABLES,
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "JAX_PLATFORMS",
    "JAX_PLATFORM_NAME",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "OCL_ICD_VENDORS",
    "POCL_AFFINITY",
    "POCL_DEVICES",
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
    driver: Driver | None = None
    packages: Packages = field(default_factory=dict)
    frameworks: Sequence[Framework] = ()
    # By the framework's name, for those that were started.
    probes: Mapping[str, Probe] = field(default_factory=dict)
    old_libstdcxx: OldLibstdcxx | None = None

    @property
    def devices(self) -> list[DeviceInfo]:
        return [device for runtime in self.runtimes for device in runtime.devices]

    @property
    def probed(self) -> list[tuple[Framework, Probe]]:
        started = (framework for framework in self.frameworks if framework.name in self.probes)
        return [(framework, self.probes[framework.name]) for framework in started]

    @property
    def has_cuda_card(self) -> bool:
        """Whether NVML, the PCI bus or libcuda shows one, working or not."""
        is_on_bus = any(gpu.vendor == "NVIDIA" for gpu in self.pci_gpus)
        return bool(self.nvml.cards or is_on_bus or (self.driver and self.driver.has_card))

    @property
    def cuda_starts(self) -> bool:
        return bool(self.driver and self.driver.libcuda.starts)

    @property
    def cuda_cards(self) -> Sequence[CudaCard]:
        """Those that CUDA shows or, where it shows none, those that NVML does."""
        if self.driver and self.driver.libcuda.cards:
            return self.driver.libcuda.cards
        return [CudaCard(card.name, card.capability) for card in self.nvml.cards if card.capability]

    @property
    def driver_cuda(self) -> int:
        """The newest CUDA that the driver supports, as 12040. 0 where there is no driver."""
        # A forward-compatibility libcuda that works supports more than the driver under it.
        if self.driver and self.cuda_starts and self.driver.libcuda.cuda_version:
            return self.driver.libcuda.cuda_version
        return self.nvml.cuda_version or (self.cupy.driver_version if self.cupy else 0)

    def is_too_new(self, framework: Framework) -> bool:
        """Within one major version, CUDA works on an older driver."""
        return 0 < self.driver_cuda // 1000 < (framework.cuda_version or 0) // 1000


def try_runtimes(
    names: Iterable[str],
    blas: Callable[[], Sequence[Library]],
    limit_s: float = DRIVER_LIMIT_S,
    only: tuple[str, ...] = (),
    trusts_cpus: bool = False,
) -> list[Listing]:
    def with_libraries(device: DeviceInfo) -> DeviceInfo:
        labels = labelled_paths(blas())
        problem = device.problem or (None if labels else "no BLAS library works")
        return dataclasses.replace(device, blas=labels, usable=not problem, problem=problem)

    def listings(runtime: Runtime) -> list[Listing]:
        found = try_runtime(
            runtime,
            limit_s,
            tuple(device_id for device_id in only if device_id.startswith(f"{runtime.name}:")),
            trusts_cpus,
        )
        if runtime.is_host:
            return [
                dataclasses.replace(x, devices=tuple(map(with_libraries, x.devices))) for x in found
            ]
        return found

    with ThreadPoolExecutor(len(RUNTIMES)) as threads:
        return [
            listing
            for listings_of_runtime in threads.map(listings, map(RUNTIMES.__getitem__, names))
            for listing in listings_of_runtime
        ]


def _read_nvidia(limit_s: float) -> tuple[nvidia.Nvml, Driver]:
    """In one child, since starting a process is most of the cost."""
    with Supervisor() as child:
        try:
            nvml = child.call(limit_s, nvidia.read_nvml)
        except KernelFault as fault:
            nvml = nvidia.Nvml(error=fault.message)
        return nvml, examine_driver(child, limit_s)


def _read_cupy(limit_s: float) -> nvidia.Cupy | None:
    try:
        return call_in_child(limit_s, nvidia.read_cupy)
    except KernelFault:
        # Listing the back end meets the same fault, and reports it.
        return None


def gather(
    extra_blas: ExtraPaths = (), limit_s: float = DRIVER_LIMIT_S, only_cupy: bool = False
) -> Facts:
    """With `only_cupy`, it leaves out the frameworks that gputool's own devices do not need."""
    facts = _read_machine(extra_blas, limit_s)
    # After the devices were tried: JAX opens each card, and one in exclusive mode would seem busy.
    facts = _with_frameworks(facts, limit_s, only_cupy)
    errors = [runtime.detail for runtime in facts.runtimes]
    errors += [icd.error or "" for icd in facts.icds]
    errors += [device.problem or "" for device in facts.devices]
    errors += [library.problem or "" for library in facts.blas]
    errors += [probe.start.complaint for probe in facts.probes.values()]
    return dataclasses.replace(facts, old_libstdcxx=find_old_libstdcxx(errors))


def _with_frameworks(facts: Facts, limit_s: float, only_cupy: bool) -> Facts:
    packages = read_packages()
    frameworks = []
    for framework in read_frameworks(packages):
        if framework.name == CUPY and framework.build == UNKNOWN and facts.cupy:
            # A build from source or from conda has no CUDA version in its name.
            build = f"CUDA {facts.cupy.runtime_version // 1000}"
            framework = dataclasses.replace(framework, build=build)
        if framework.name == CUPY or not only_cupy:
            frameworks.append(framework)
    # An import takes seconds, so it is left out where the metadata has the answer.
    worthwhile = [
        framework
        for framework in frameworks
        if facts.has_cuda_card and framework.may_use_cuda and not facts.is_too_new(framework)
    ]
    with ThreadPoolExecutor() as threads:
        started = {
            framework.name: threads.submit(probe_framework, framework, packages, limit_s)
            for framework in worthwhile
        }
    probes = {name: future.result() for name, future in started.items()}
    return dataclasses.replace(facts, packages=packages, frameworks=frameworks, probes=probes)


def _read_machine(extra_blas: ExtraPaths, limit_s: float) -> Facts:
    packages = cupy_packages()
    with ThreadPoolExecutor(8) as threads:
        blas = threads.submit(inspect_blas, extra_blas, limit_s)
        runtimes = threads.submit(try_runtimes, RUNTIMES, lambda: blas.result()[0], limit_s)
        drivers = threads.submit(try_icds, limit_s)
        nvml_and_driver = threads.submit(_read_nvidia, limit_s)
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
            nvml=nvml_and_driver.result()[0],
            driver=nvml_and_driver.result()[1],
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
