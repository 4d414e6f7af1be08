"""Findings about NVIDIA and AMD cards, and the software that they need."""

import re

from gputool.diagnostics.builds import UPGRADE_DRIVER, cuda_major, cuda_name, install_cupy
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.finding import Finding, Findings

# The one for which gputool's `rocm` extra is built.
ROCM_FOR_CUPY = 7
_DRIVERS = {
    "NVIDIA": ("nvidia", UPGRADE_DRIVER),
    "AMD": ("amdgpu", "sudo modprobe amdgpu  # or install AMD's amdgpu driver"),
}
_HIDING = {
    "CUDA_VISIBLE_DEVICES": "cuda",
    "HIP_VISIBLE_DEVICES": "hip",
    "ROCR_VISIBLE_DEVICES": "hip",
}


def nvidia_gpus(facts: Facts) -> int:
    on_bus = sum(gpu.vendor == "NVIDIA" for gpu in facts.pci_gpus)
    return max(len(facts.nvml.cards), len(facts.cuda_cards), on_bus)


def _rocm_cupy(facts: Facts) -> list[str]:
    return [package for package in facts.cupy_packages if re.search("rocm|^amd", package)]


def amd_compute_gpus(facts: Facts) -> int:
    """A Radeon that drives a screen is taken to be only for that, unless ROCm is installed.

    /dev/kfd is no sign of ROCm: the kernel's amdgpu driver always makes it.
    """
    has_rocm = bool(facts.rocm_versions and facts.hipcc) or bool(_rocm_cupy(facts))
    return sum(gpu.headless or has_rocm for gpu in facts.pci_gpus if gpu.vendor == "AMD")


def _rocm_obstacle(facts: Facts) -> tuple[str, str, str, str] | None:
    """What CuPy for ROCm needs and lacks: a finding's code, message, evidence and remedy."""
    named = re.search(r"rocm-(\d+)", " ".join(facts.cupy_packages))
    wanted = int(named[1]) if named else ROCM_FOR_CUPY
    if (named or not facts.cupy_packages) and wanted not in facts.rocm_versions:
        found = ", ".join(f"ROCm {version}" for version in facts.rocm_versions)
        remedy = f"sudo apt-get install rocm  # version {wanted}, from AMD's repository"
        evidence = f"found {found or 'no libamdhip64'}"
        return "rocm-version", f"CuPy for AMD GPUs needs ROCm {wanted}.", evidence, remedy
    if not facts.hipcc:
        remedy = 'export PATH="${ROCM_PATH:-/opt/rocm}/bin:$PATH"'
        message = "CuPy for AMD GPUs needs hipcc to find ROCm's headers."
        return "hipcc-missing", message, "there is no `hipcc` on PATH", remedy
    return None


def rocm_explains(facts: Facts, backend: str) -> bool:
    return backend in ("hip", "cuda") and bool(_rocm_cupy(facts) and _rocm_obstacle(facts))


def rocm(facts: Facts) -> Findings:
    if _rocm_cupy(facts) and not has_usable(facts, "hip") and (obstacle := _rocm_obstacle(facts)):
        yield Finding(obstacle[0], "error", *obstacle[1:])


def cuda_stub(facts: Facts) -> Findings:
    if facts.cuda_stub and not has_usable(facts, "cuda"):
        yield Finding(
            "cuda-stub-library",
            "error" if nvidia_gpus(facts) or facts.nvidia_module_version else "warning",
            "The CUDA toolkit's stub of libcuda, which is only for linking, hides the driver's.",
            facts.cuda_stub,
            'export LD_LIBRARY_PATH=$(echo "$LD_LIBRARY_PATH" | sed "s|[^:]*stubs/*:*||g")'
            "  # also remove any link to it, and its folder from /etc/ld.so.conf.d",
        )


def has_nvidia_card(facts: Facts) -> bool:
    listed = any(
        device.kind == "gpu" and device.vendor.startswith("NVIDIA") for device in facts.devices
    )
    return bool(listed or nvidia_gpus(facts) or facts.has_cuda_card or facts.nvidia_module_version)


def has_amd_card(facts: Facts) -> bool:
    makers = (device.vendor for device in facts.devices if device.kind == "gpu")
    listed = any(maker.startswith(("AMD", "Advanced Micro")) for maker in makers)
    return listed or bool(amd_compute_gpus(facts))


def expects_gpu(facts: Facts) -> bool:
    """Whether there is an NVIDIA or AMD compute GPU, working or not."""
    return has_amd_card(facts) or has_nvidia_card(facts)


def has_usable(facts: Facts, backend: str) -> bool:
    return any(device.backend == backend and device.usable for device in facts.devices)


def gpus_without_driver(facts: Facts) -> Findings:
    for gpu in facts.pci_gpus:
        wanted, remedy = _DRIVERS[gpu.vendor]
        message = f"The {gpu.vendor} GPU at {gpu.address} has no compute driver."
        if gpu.vendor == "AMD" and not amd_compute_gpus(facts):
            continue
        if gpu.driver != wanted:
            evidence = f"it is bound to {gpu.driver or 'no kernel driver'}"
            yield Finding("gpu-no-driver", "error", message, evidence, remedy)
        elif gpu.vendor == "NVIDIA" and facts.nvml.error == "LibraryNotFound":
            evidence = "the kernel module is loaded, but libnvidia-ml is not found"
            remedy = "In a container: docker run --gpus all. Else reinstall the NVIDIA driver."
            yield Finding("gpu-no-driver", "error", message, evidence, remedy)


def cupy_packages(facts: Facts) -> Findings:
    packages = facts.cupy_packages
    names = " ".join(package.partition("==")[0] for package in packages)
    remove = f"pip uninstall -y {names} && " if packages else ""
    if len(packages) > 1:
        message = "Several CuPy packages are installed, and overwrite each other's files."
        remedy = remove + install_cupy(cuda_major(facts))
        yield Finding("cupy-conflict", "error", message, ", ".join(packages), remedy)
    installed = ", ".join(packages) or "no CuPy package is installed"
    if (
        nvidia_gpus(facts)
        and len(_rocm_cupy(facts)) == len(packages)
        and not has_usable(facts, "hip")
    ):
        message = "An NVIDIA GPU is present, but CuPy for CUDA is not."
        remedy = remove + install_cupy(cuda_major(facts))
        yield Finding("gpu-no-cupy", "error", message, installed, remedy)
    # One environment can hold only one CuPy.
    if amd_compute_gpus(facts) and not packages and not nvidia_gpus(facts):
        message = "An AMD GPU is present, but CuPy for ROCm is not."
        remedy = f"pip install cupy-rocm-{ROCM_FOR_CUPY}-0  # gputool's rocm extra"
        if obstacle := _rocm_obstacle(facts):
            remedy += f". {obstacle[1]} First: {obstacle[3].replace('  #', ',')}"
        yield Finding("gpu-no-cupy", "error", message, installed, remedy)
    if facts.cupy and not (facts.driver_cuda or facts.has_cuda_card or facts.cuda_stub):
        message = "CuPy is installed, but this machine has no NVIDIA driver or GPU."
        remedy = "Nothing, unless you expected a GPU. In a container: docker run --gpus all"
        yield Finding("cuda-no-driver", "info", message, installed, remedy)


def is_cupy_too_new(facts: Facts) -> bool:
    """Within one major version, CUDA works on an older driver."""
    return bool(facts.cupy and 0 < facts.driver_cuda // 1000 < facts.cupy.runtime_version // 1000)


def has_version_mismatch(facts: Facts) -> bool:
    if facts.nvml.error == "LibRmVersionMismatch":
        return True
    if has_usable(facts, "cuda") or facts.cuda_starts:
        return False
    # No reboot mends a libcuda that is not the driver's.
    driver = facts.driver
    if driver and (driver.shadowing or (driver.is_compat and not driver.others)):
        return False
    module, library = facts.nvidia_module_version, facts.nvidia_library_version
    return bool(module and library and module != library)


def nvidia_versions(facts: Facts) -> Findings:
    driver, cupy = facts.driver_cuda, facts.cupy
    if cupy and is_cupy_too_new(facts):
        names = " ".join(package.partition("==")[0] for package in facts.cupy_packages)
        needed = cuda_name(cupy.runtime_version)
        yield Finding(
            "cuda-driver-too-old",
            "error",
            "The NVIDIA driver is older than CuPy's CUDA runtime.",
            f"the driver supports {cuda_name(driver)}; CuPy needs {needed}",
            f"pip uninstall -y {names} && {install_cupy(12)}"
            if driver >= 12000
            else UPGRADE_DRIVER,
        )
    module, library = facts.nvidia_module_version, facts.nvidia_library_version
    if has_version_mismatch(facts):
        yield Finding(
            "nvidia-version-mismatch",
            "error",
            "NVIDIA's kernel module and libraries differ, as after an upgrade with no reboot.",
            f"module {module or 'unknown'}, libraries {library or 'unknown'}",
            "sudo reboot",
        )
    elif (
        facts.nvml.error not in (None, "LibraryNotFound")
        and (module or nvidia_gpus(facts))
        and not facts.cuda_stub
    ):
        message, remedy = (
            "NVIDIA's management library fails.",
            "nvidia-smi; sudo dmesg | grep -i nvrm",
        )
        yield Finding("nvml-failed", "error", message, str(facts.nvml.error), remedy)


def nvrtc(facts: Facts) -> Findings:
    if not (cupy := facts.cupy):
        return
    if cupy.nvrtc_error:
        severity = "error" if nvidia_gpus(facts) or facts.driver_cuda else "info"
        message = "CuPy cannot find NVRTC, so it cannot compile any kernel."
        remedy = install_cupy(cupy.runtime_version // 1000)
        yield Finding("nvrtc-missing", severity, message, cupy.nvrtc_error, remedy)  # type: ignore[arg-type]
    if cupy.nvrtc_architectures:
        for device in facts.devices:
            wanted = (
                int(device.architecture.removeprefix("sm_")) if device.backend == "cuda" else None
            )
            if wanted and wanted not in cupy.nvrtc_architectures:
                oldest, newest = min(cupy.nvrtc_architectures), max(cupy.nvrtc_architectures)
                yield Finding(
                    "nvrtc-architecture",
                    # For a newer card CuPy makes PTX, which the driver compiles.
                    "warning" if device.usable else "error",
                    f"NVRTC {cupy.nvrtc_version} cannot target sm_{wanted}, as {device} needs.",
                    f"it knows sm_{oldest} to sm_{newest}",
                    f"pip uninstall -y cupy-cuda13x && {install_cupy(12)}"
                    if wanted < oldest
                    else f"pip install -U 'cuda-toolkit[nvrtc]=={cupy.runtime_version // 1000}.*'",
                )


def _visible(value: str, present: int) -> int:
    """The runtime stops reading at the first entry that names no device."""
    entries = [entry.strip() for entry in value.split(",")]
    known = [e.startswith(("GPU-", "MIG-")) or (e.isdigit() and int(e) < present) for e in entries]
    return [*known, False].index(False)


def hides_every_nvidia_gpu(facts: Facts) -> bool:
    value = facts.environment.get("CUDA_VISIBLE_DEVICES")
    return value is not None and not _visible(value, nvidia_gpus(facts))


def hidden_devices(facts: Facts) -> Findings:
    for variable, backend in _HIDING.items():
        if (value := facts.environment.get(variable)) is None:
            continue
        present = nvidia_gpus(facts) if backend == "cuda" else amd_compute_gpus(facts)
        visible = _visible(value, present)
        if visible < present or not visible:
            hidden = f"{present - visible} of {present} GPUs" if visible else "every GPU"
            yield Finding(
                "devices-hidden",
                "warning" if present and not visible else "info",
                f"{variable} hides {hidden}.",
                f"{variable}={value!r}",
                f"unset {variable}  # unless a scheduler set it",
            )


def kfd_permission(facts: Facts) -> Findings:
    if facts.kfd_accessible is False and amd_compute_gpus(facts):
        message = "This user may not open /dev/kfd, so AMD GPUs are invisible to it."
        remedy = 'sudo usermod -aG render,video "$USER"  # then log in again'
        yield Finding("kfd-permission", "error", message, "no read and write access", remedy)


def card_health(facts: Facts) -> Findings:
    for card in facts.nvml.cards:
        name = f"{card.name} at {card.pci_address}" if card.pci_address else card.name
        if card.ecc_uncorrected:
            message = f"{name} has had memory errors that could not be corrected."
            evidence = f"{card.ecc_uncorrected} since the driver was loaded"
            yield Finding("gpu-ecc-errors", "error", message, evidence, "nvidia-smi -q -d ECC")
        # Running at the power cap is how a busy card normally works.
        if reasons := [reason for reason in card.throttling if reason != "power cap"]:
            evidence = f"{', '.join(reasons)}, at {card.temperature_c} C"
            remedy = "nvidia-smi -q -d PERFORMANCE  # then check its cooling and power supply"
            yield Finding("gpu-throttled", "warning", f"{name} is slowed down.", evidence, remedy)
