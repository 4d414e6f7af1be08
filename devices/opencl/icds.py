"""OpenCL's driver registry. The loader passes over a broken entry in silence; this does not."""

import contextlib
import ctypes
import os
import shutil
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gputool.devices.folders import private_folder
from gputool.devices.status import KernelFault, Status
from gputool.devices.symbols import file_of
from gputool.devices.worker.supervisor import call_in_child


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
        return Icd(
            str(file), library, fault.message, fault.status in (Status.CRASHED, Status.STALLED)
        )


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
    return None, os.path.realpath(file_of(find) or library)


def try_icds(limit_s: float) -> list[Icd]:
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(lambda file: try_icd(file, limit_s), icd_files()))


def registry_without_fatal(limit_s: float) -> dict[str, str]:
    """An environment in which the loader sees only the drivers that are safe to load."""
    icds = try_icds(limit_s)
    safe = [icd.file for icd in icds if not icd.error]
    # With no culprit known, only the embedded device is left.
    safe = safe if any(icd.fatal for icd in icds) else []
    folder = private_folder() / "opencl" / f"{zlib.crc32(str(safe).encode()):x}"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for file in safe:
            shutil.copyfile(file, folder / Path(file).name)
    return {"OCL_ICD_VENDORS": str(folder)}
