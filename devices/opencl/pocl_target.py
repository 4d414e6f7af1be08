"""Lets PoCL compile for a processor that is newer than its LLVM.

LLVM calls such a processor "generic", which clang then refuses as a target, so that no kernel
builds. Or it takes it for an older one with no AVX-512, while PoCL links built-in functions that
have it, and calls to them crash or go wrong. The embedded PoCL has LLVM 14, and meets the first on
Zen 5 and the second on Zen 4. It has no setting for the name, so that is replaced in its record of
the device.
"""

import contextlib
import ctypes
import functools
import os
import struct
from pathlib import Path
from typing import Any

from gputool.devices.machine import cpu_facts

UNKNOWN, WITHOUT_AVX512 = "generic", ("znver1", "znver2", "znver3")
# PoCL picks its library of built-in functions by the same flags, and vectors must pass alike.
_TARGETS = {"avx512f": "skylake-avx512", "avx2": "haswell", "avx": "sandybridge"}
# The name is the 80th word in PoCL 3.0.
_RECORD_WORDS = 128


@functools.cache
def name_unknown_processor(device: Any) -> None:
    named, known = device.version.rpartition("-")[2], known_target()
    is_mistaken = named in WITHOUT_AVX512 and known == _TARGETS["avx512f"]
    if "-x86_64-" in device.version and (named == UNKNOWN or is_mistaken):
        rename_target(device, named, known)


def known_target() -> str:
    flags = cpu_facts().get("flags", "").split()
    return next((name for flag, name in _TARGETS.items() if flag in flags), "x86-64")


def rename_target(device: Any, old: str, new: str) -> None:
    """The record is read through /proc, where a word that is no address cannot cause a crash."""
    wanted, copy = old.encode() + b"\0", ctypes.CDLL(None).strdup
    copy.restype = ctypes.c_void_p
    with contextlib.suppress(OSError), Path("/proc/self/mem").open("rb", buffering=0) as memory:
        words = os.pread(memory.fileno(), 8 * _RECORD_WORDS, device.int_ptr)
        for i, (word,) in enumerate(struct.iter_unpack("q", words)):
            with contextlib.suppress(OSError):
                if os.pread(memory.fileno(), len(wanted), word) == wanted:
                    ctypes.c_void_p.from_address(device.int_ptr + 8 * i).value = copy(new.encode())
                    return
