"""Finds folders to work in, also where the home folder is read-only or full."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from gputool.spec.errors import DeviceError

# A compiler's intermediate files for one large kernel.
ROOM_BYTES = 2**24


def why_unwritable(folder: Path) -> str | None:
    """Makes the folder, if need be."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return None if shutil.disk_usage(folder).free >= ROOM_BYTES else "its disk is full"
    except OSError as error:
        return error.strerror or str(error)


def private_folder() -> Path:
    """This user's own, in the temporary folder. Drivers load code from it."""
    user = os.getuid() if hasattr(os, "getuid") else ""
    try:
        folder = Path(tempfile.gettempdir(), f"gputool-{user}")
        folder.mkdir(0o700, exist_ok=True)
        if user != "" and folder.lstat().st_uid != user:
            raise PermissionError(f"{folder} belongs to another user")
    except OSError as error:
        raise DeviceError(f"There is no folder to work in: {error}. Set TMPDIR.") from None
    return folder


def pocl_cache() -> Path:
    """Where PoCL builds kernels. Without it, PoCL lists no device and gives no reason."""
    if chosen := os.environ.get("POCL_CACHE_DIR"):
        return Path(chosen)
    home = os.environ.get("HOME")
    caches = os.environ.get("XDG_CACHE_HOME") or (Path(home, ".cache") if home else "/tmp")
    return Path(caches, "pocl", "kcache")


def pocl_cache_elsewhere() -> dict[str, str]:
    """The environment that moves PoCL's cache, where its own folder will not do."""
    if os.name != "posix" or not why_unwritable(pocl_cache()):
        return {}
    with contextlib.suppress(DeviceError):
        return {"POCL_CACHE_DIR": str(private_folder() / "pocl")}
    return {}


def unwritable_caches() -> dict[str, str]:
    """Each folder that was tried for PoCL's cache and would not do, with the reason."""
    if os.name != "posix" or not (reason := why_unwritable(own := pocl_cache())):
        return {}
    try:
        other_reason = why_unwritable(other := private_folder() / "pocl")
    except DeviceError as error:
        return {str(own): reason, "the temporary folder": str(error)}
    return {str(own): reason} | ({str(other): other_reason} if other_reason else {})
