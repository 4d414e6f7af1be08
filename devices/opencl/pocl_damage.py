"""Removes damaged builds from PoCL's cache. PoCL loads them unchecked, and crashes every time."""

import contextlib
import math
import shutil
import struct
import threading
import time
from pathlib import Path

from gputool.devices.opencl import pocl

_ELF_MAGIC, _BITCODE_MAGIC = b"\x7fELF\x02\x01", b"BC\xc0\xde"
_lock = threading.Lock()
_last_removal = -math.inf


def _is_whole_library(file: Path) -> bool:
    """The table of sections comes last in an ELF file."""
    with file.open("rb") as stream:
        header = stream.read(64)
    if len(header) < 64 or not any(header):
        return False
    if not header.startswith(_ELF_MAGIC):
        # Another platform's format, which is not judged.
        return True
    table_offset, entry_bytes, entry_count = struct.unpack_from("<Q10xHH", header, 40)
    return bool(table_offset + entry_bytes * entry_count <= file.stat().st_size)


def _is_whole_bitcode(file: Path) -> bool:
    """LLVM's bitcode is a row of blocks. The second word of each is its length in words."""
    with file.open("rb") as stream:
        if (magic := stream.read(4)) != _BITCODE_MAGIC:
            return any(magic)
        while len(header := stream.read(8)) == 8:
            stream.seek(4 * int.from_bytes(header[4:], "little"), 1)
        return 4 < stream.tell() <= file.stat().st_size


def mend_cache(since: float) -> bool:
    """Whether any thread has removed a build since this time of the monotonic clock."""
    global _last_removal
    cache = Path(pocl.pocl_cache_elsewhere().get("POCL_CACHE_DIR", pocl.pocl_cache()))
    with _lock:
        for bitcode in list(cache.glob("??/*/program.bc")):
            with contextlib.suppress(OSError):
                libraries = bitcode.parent.glob("*/*/*.so")
                if not (_is_whole_bitcode(bitcode) and all(map(_is_whole_library, libraries))):
                    shutil.rmtree(bitcode.parent)
                    _last_removal = time.monotonic()
        return _last_removal >= since
