"""What PoCL needs of its environment."""

import contextlib
import os
from pathlib import Path

from gputool.devices import machine
from gputool.devices.folders import private_folder, why_unwritable
from gputool.messages.errors import DeviceError


def environment() -> dict[str, str]:
    # pyopencl's database of argument wrappers costs more than it saves, and needs a home.
    return {"PYOPENCL_NO_CACHE": "1", **pocl_pinning(), **pocl_cache_elsewhere()}


def pocl_pinning() -> dict[str, str]:
    """Unpinned, PoCL's threads often wake on one core, which halves the speed of short kernels.

    PoCL pins thread i to core i, so it is only asked to when it has a thread for every core and
    this process may use them all.
    """
    settings = ("POCL_AFFINITY", "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")
    if machine.allowed_cores() != os.cpu_count() or any(name in os.environ for name in settings):
        return {}
    return {"POCL_AFFINITY": "1"}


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
        # PoCL takes an empty variable for a folder.
        return {"POCL_CACHE_DIR": str(pocl_cache())} if "POCL_CACHE_DIR" in os.environ else {}
    with contextlib.suppress(DeviceError):
        return {"POCL_CACHE_DIR": str(private_folder() / "pocl")}
    return {}


def unwritable_caches() -> dict[str, str]:
    """Each folder that was tried for PoCL's cache and would not do, with the reason."""
    if os.name != "posix" or not (reason := why_unwritable(cache := pocl_cache())):
        return {}
    try:
        other_reason = why_unwritable(other := private_folder() / "pocl")
    except DeviceError as error:
        return {str(cache): reason, "the temporary folder": str(error)}
    return {str(cache): reason} | ({str(other): other_reason} if other_reason else {})
