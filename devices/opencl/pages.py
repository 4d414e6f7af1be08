"""Huge pages for a CPU device's buffers, so that a kernel is timed on memory like NumPy's."""

import ctypes
import mmap
import sys

# From this size, NumPy asks for them.
LEAST_FOR_HUGE_PAGES = 2**22


def ask_for_huge_pages(address: int, nbytes: int) -> None:
    if sys.platform == "linux":
        skipped = -address % mmap.PAGESIZE
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(nbytes - skipped)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
