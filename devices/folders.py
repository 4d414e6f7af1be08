"""Finds folders to work in, also where the home folder is read-only or full."""

import os
import shutil
import tempfile
from pathlib import Path

from gputool.messages.errors import DeviceError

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
