"""OpenCL's driver registry. The loader passes over a broken entry in silence; this does not."""

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.devices.protocol import KernelFault
from gputool.devices.supervisor import call_in_child
from gputool.profiles.storage import home
from gputool.spec.model import digest


@dataclass(frozen=True)
class Icd:
    file: str
    library: str
    error: str | None = None
    # Whether loading it crashes or hangs the process, and so every OpenCL program.
    fatal: bool = False


def icd_files() -> list[Path]:
    chosen = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH")
    if chosen:
        return [Path(chosen)] if chosen.endswith(".icd") else sorted(Path(chosen).glob("*.icd"))
    folders = (Path("/etc/OpenCL/vendors"), Path(sys.prefix, "etc/OpenCL/vendors"))
    return sorted({file.resolve() for folder in folders for file in folder.glob("*.icd")})


def try_icd(file: Path, limit_s: float) -> Icd:
    try:
        library = file.read_text(errors="replace").partition("\n")[0]
    except OSError as error:
        return Icd(str(file), "", error.strerror)
    if not library:
        return Icd(str(file), "", "the file is empty")
    try:
        return Icd(str(file), library, call_in_child(limit_s, _load_driver, library))
    except KernelFault as fault:
        return Icd(str(file), library, fault.message, fault.status in ("crashed", "timeout"))


def _load_driver(library: str) -> str | None:
    try:
        find = ctypes.CDLL(library).clGetExtensionFunctionAddress
    except OSError as error:
        return str(error)
    except AttributeError:
        return "it loads, but is not an OpenCL driver"
    find.restype = ctypes.c_void_p
    if address := find(b"clIcdGetPlatformIDsKHR"):
        count = ctypes.c_uint()
        signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)
        signature(address)(0, None, ctypes.addressof(count))
    return None


def registry_without_fatal(icds: Sequence[Icd]) -> dict[str, str]:
    """An environment in which the loader sees only the drivers that are safe to load."""
    safe = [icd.file for icd in icds if not icd.error]
    # With no culprit known, only the embedded device is left.
    safe = safe if any(icd.fatal for icd in icds) else []
    folder = home() / "opencl" / digest(safe).partition(":")[2]
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for file in safe:
            shutil.copy(file, folder)
    return {"OCL_ICD_VENDORS": str(folder)}
