"""Calls any CPU BLAS through its Fortran interface, which is the one that they all have."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

# The copies inside NumPy and SciPy rename their symbols.
_SPELLINGS = ("{}_", "scipy_{}_64_", "scipy_{}_", "{}_64_", "{}")
_loaded_for_others: dict[Path, ctypes.CDLL] = {}
_LETTERS = {"float32": ("s", ctypes.c_float), "float64": ("d", ctypes.c_double)}


def _load(path: Path) -> ctypes.CDLL:
    """Some wheels leave it to their Python modules to find the libraries that lie beside this."""
    while True:
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            missing = str(error).partition(": cannot open shared object file")[0]
            beside = path.parent / missing
            if beside == path or beside in _loaded_for_others or not os.path.isfile(beside):  # noqa: PTH113
                raise
            _loaded_for_others[beside] = _load(beside)


class Blas:
    def __init__(self, path: str) -> None:
        self.library = _load(Path(path))
        loaded = ThreadpoolController()
        matching = [i["filepath"] for i in loaded.info() if i["filepath"] == os.path.realpath(path)]
        self.controller = loaded.select(filepath=matching)

    @contextlib.contextmanager
    def threads(self, count: int) -> Iterator[None]:
        """The controller's own `limit` takes as long as a small GEMM."""
        before = {pool: pool.get_num_threads() for pool in self.controller.lib_controllers}
        for pool in before:
            pool.set_num_threads(count)
        try:
            yield
        finally:
            for pool, threads in before.items():
                pool.set_num_threads(threads)

    def routine(self, name: str) -> Any:
        for spelling in _SPELLINGS:
            if hasattr(self.library, spelling.format(name)):
                return getattr(self.library, spelling.format(name))
        raise NotImplementedError(f"it has no {name}, so it is not a BLAS")

    def gemm(
        self, alpha: float, a: NDArray[Any], b: NDArray[Any], beta: float, c: NDArray[Any]
    ) -> None:
        """C = alpha A B + beta C, for C-contiguous matrices."""
        (m, k), n = a.shape, b.shape[1]
        if max(m, n, k) >= 2**31:
            raise NotImplementedError("a size does not fit the 32-bit integers of BLAS")
        letter, real = _LETTERS[c.dtype.name]
        # By reference on a little-endian machine, 64-bit integers suit 32-bit libraries too.
        rows, cols, depth = (ctypes.byref(ctypes.c_int64(size)) for size in (n, m, k))
        first, second, result = (ctypes.c_void_p(array.ctypes.data) for array in (b, a, c))
        # Fortran sees each matrix transposed, so it is asked for B'A'.
        self.routine(f"{letter}gemm")(
            *(b"N", b"N", rows, cols, depth, ctypes.byref(real(alpha))),
            *(first, rows, second, depth, ctypes.byref(real(beta)), result, rows),
            *(ctypes.c_size_t(1), ctypes.c_size_t(1)),
        )


open_blas = functools.cache(Blas)


def multiplies_correctly(blas: Blas) -> bool:
    """Small integers make every sum exact, in any order. The sizes reach the threaded code."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (131, 97)), rng.integers(-4, 5, (97, 203))
    for dtype in _LETTERS:
        c = np.ones((131, 203), dtype)
        blas.gemm(2, a.astype(dtype), b.astype(dtype), 3, c)
        if not np.array_equal(c, 2 * (a @ b) + 3):
            return False
    return True
