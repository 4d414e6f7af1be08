"""Asks the dynamic linker where a function came from."""

import ctypes
import os


def file_of(function: object) -> str | None:
    """The library that holds a ctypes function. None on a system that has no dladdr."""
    if os.name != "posix" or not hasattr(libc := ctypes.CDLL(None), "dladdr"):
        return None
    # dladdr's record starts with the file's name.
    record = (ctypes.c_char_p * 4)()
    libc.dladdr(function, record)
    return os.fsdecode(record[0]) if record[0] else None
