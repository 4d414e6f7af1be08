"""Facts that can be read from files, without loading any driver."""

import contextlib
import os
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from gputool.devices import machine
from gputool.diagnostics.libraries import linker_cache

PCI_DEVICES = Path("/sys/bus/pci/devices")
KFD = Path("/dev/kfd")
_LIBCUDA = ("libcuda.so.1", "libcuda.so")
_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD"}
# Display controllers and processing accelerators. All but the first may have no screen.
_GPU_CLASSES = ("0x0300", "0x0302", "0x0380", "0x1200")
# Best first, by the flag that /proc/cpuinfo shows.
SIMD_LEVELS = {
    "avx512f": "AVX-512",
    "avx2": "AVX2",
    "avx": "AVX",
    "sse4_2": "SSE4.2",
    "sse2": "SSE2",
    "sve": "SVE",
    "asimd": "NEON",
}


@dataclass(frozen=True)
class Host:
    name: str
    system: str
    python: str
    cpu: str
    simd: str | None
    cache_bytes: dict[str, int]
    cores: int
    affinity_cores: int
    quota_cores: float | None
    allowed_cores: int
    memory_bytes: int


@dataclass(frozen=True)
class PciGpu:
    address: str
    vendor: str
    # The kernel driver that is bound to it.
    driver: str | None
    headless: bool = False


def read_host() -> Host:
    facts = machine.cpu_facts()
    flags = (facts.get("flags") or facts.get("Features") or "").split()
    assumed = "NEON" if platform.machine().lower() in ("arm64", "aarch64") else None
    return Host(
        name=platform.node(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        python=platform.python_version(),
        cpu=machine.cpu_name(),
        simd=next((level for flag, level in SIMD_LEVELS.items() if flag in flags), assumed),
        cache_bytes=machine.cache_sizes(),
        cores=os.cpu_count() or 1,
        affinity_cores=machine.affinity_cores(),
        quota_cores=machine.cpu_quota(),
        allowed_cores=machine.allowed_cores(),
        memory_bytes=psutil.virtual_memory().total,
    )


def read_pci_gpus() -> list[PciGpu]:
    gpus = []
    for folder in sorted(PCI_DEVICES.glob("*")):
        with contextlib.suppress(OSError):
            vendor, kind = ((folder / name).read_text().strip() for name in ("vendor", "class"))
            if vendor in _VENDORS and kind.startswith(_GPU_CLASSES):
                link = folder / "driver"
                driver = link.resolve().name if link.exists() else None
                address = folder.name.rpartition(".")[0]
                # A laptop's second GPU has the class of a compute card, but also a screen.
                has_screen = kind.startswith("0x0300") or any(
                    "Virtual" not in plug.name and "Writeback" not in plug.name
                    for plug in folder.glob("drm/card*/card*-*")
                )
                gpus.append(PciGpu(address, _VENDORS[vendor], driver, not has_screen))
    return gpus


def read_nvidia_module_version() -> str | None:
    with contextlib.suppress(OSError):
        found = re.search(r"\s(\d{3,}\.[\d.]+)\s", Path("/proc/driver/nvidia/version").read_text())
        return found[1] if found else None
    return None


def read_kfd_access() -> bool | None:
    """None where there is no such device."""
    return os.access(KFD, os.R_OK | os.W_OK) if KFD.exists() else None


def read_cuda_stub() -> str | None:
    """The toolkit's stand-in for the driver, if the dynamic linker would load it."""
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    on_path = [Path(folder, name) for folder in folders for name in _LIBCUDA]
    found = [*on_path, *(file for file in linker_cache() if file.name in _LIBCUDA)]
    firsts = (next((f for f in found if f.name == n and f.exists()), None) for n in _LIBCUDA)
    return next(
        (str(f) for f in firsts if f and "stubs" in (f.parent.name, f.resolve().parent.name)), None
    )


def read_address_space_limit() -> int | None:
    if sys.platform != "linux":
        return None
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    return None if limit == psutil.RLIM_INFINITY else limit


def read_parent_cores() -> int | None:
    """What this process had before any library could bind it."""
    with contextlib.suppress(psutil.Error, AttributeError):
        return len(psutil.Process(os.getppid()).cpu_affinity())
    return None


def has_nvidia_driver() -> bool:
    """Also true in sandboxes, under WSL and on Windows, where the PCI bus cannot be read."""
    signs = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so", "C:/Windows/System32/nvml.dll")
    return any(Path(sign).exists() for sign in signs)
