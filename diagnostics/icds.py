"""OpenCL's driver registry. The loader passes over a broken entry in silence; this does not."""

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.devices.folders import private_folder
from gputool.devices.protocol import KernelFault
from gputool.devices.supervisor import call_in_child
from gputool.spec.model import digest


@dataclass(frozen=True)
class Icd:
    file: str
    library: str
    error: str | None = None
    # Whether loading it crashes or hangs the process, and so every OpenCL program.
    fatal: bool = False
    # The file that the name leads to, which is the same for two entries of one driver.
    loaded_from: str | None = None


def icd_files() -> list[Path]:
    chosen = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH")
    if chosen:
        return [Path(chosen)] if chosen.endswith(".icd") else sorted(Path(chosen).glob("*.icd"))
    folders = (Path("/etc/OpenCL/vendors"), Path(sys.prefix, "etc/OpenCL/vendors"))
    return sorted({file.resolve() for folder in folders for file in folder.glob("*.icd")})


def try_icd(file: Path, limit_s: float) -> Icd:
    try:
        library = file.read_text(errors="replace").partition("\n")[0]
    except OSError as unreadable:
        return Icd(str(file), "", unreadable.strerror)
    if not library:
        return Icd(str(file), "", "the file is empty")
    try:
        error, loaded_from = call_in_child(limit_s, _load_driver, library)
        return Icd(str(file), library, error, loaded_from=loaded_from)
    except KernelFault as fault:
        return Icd(str(file), library, fault.message, fault.status in ("crashed", "timeout"))


def _load_driver(library: str) -> tuple[str | None, str | None]:
    """What is wrong with it, and the file that it was loaded from."""
    try:
        find = ctypes.CDLL(library).clGetExtensionFunctionAddress
    except OSError as error:
        return str(error), None
    except AttributeError:
        return "it loads, but is not an OpenCL driver", None
    find.restype = ctypes.c_void_p
    if address := find(b"clIcdGetPlatformIDsKHR"):
        count = ctypes.c_uint()
        signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)
        signature(address)(0, None, ctypes.addressof(count))
    # dladdr's record starts with the file's name.
    record = (ctypes.c_char_p * 4)()
    if (
        os.name == "posix"
        and hasattr(libc := ctypes.CDLL(None), "dladdr")
        and libc.dladdr(find, record)
    ):
        library = os.fsdecode(record[0] or library)
    return None, os.path.realpath(library)


def registry_without_fatal(icds: Sequence[Icd]) -> dict[str, str]:
    """An environment in which the loader sees only the drivers that are safe to load."""
    safe = [icd.file for icd in icds if not icd.error]
    # With no culprit known, only the embedded device is left.
    safe = safe if any(icd.fatal for icd in icds) else []
    folder = private_folder() / "opencl" / digest(safe).partition(":")[2]
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for file in safe:
            shutil.copy(file, folder)
    return {"OCL_ICD_VENDORS": str(folder)}
