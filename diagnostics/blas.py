"""Loads each CPU BLAS in a child of its own, asks what it is, and checks a GEMM."""

import ctypes
import dataclasses
import importlib
import os
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import psutil
import threadpoolctl

from gputool.devices.cpu.blas import multiplies_correctly, open_blas
from gputool.devices.status import KernelFault
from gputool.devices.worker.supervisor import call_in_child
from gputool.diagnostics.libraries import (
    ACCELERATE,
    Library,
    files_in,
    installed_files,
    version_in_name,
)
from gputool.messages.errors import UsageError

REFERENCE = "reference BLAS"
_NAMES = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS", "flexiblas": "FlexiBLAS"}
# A symbol that only one library has, for files whose names say nothing.
_MARKERS = {
    "openblas_get_config": "OpenBLAS",
    "bli_info_get_version_str": "BLIS",
    "MKL_Get_Version": "MKL",
    "flexiblas_get_version": "FlexiBLAS",
}
# Each package's compiled module that calls a BLAS.
_USERS = {"NumPy": "_core/_multiarray_umath", "SciPy": "linalg/_fblas"}
ExtraPaths = Sequence[str | os.PathLike[str]]


def requested_files(paths: ExtraPaths) -> list[str]:
    files: list[Path] = []
    for path in map(Path, paths):
        found = (
            [path] if path.is_file() else files_in(path, "BLAS") or files_in(path / "lib", "BLAS")
        )
        if not found:
            problem = "this folder holds no BLAS library" if path.is_dir() else "no such file"
            raise UsageError(f"`blas=` {path}: {problem}. Name a shared library or its folder.")
        files += found
    return [str(file.resolve()) for file in files]


def inspect_blas(extra: ExtraPaths, limit_s: float) -> tuple[list[Library], list[str]]:
    """Every CPU BLAS, NumPy's first, and the OpenMP runtimes that NumPy and SciPy load."""
    paths = list(dict.fromkeys([*installed_files()["BLAS"], *requested_files(extra)]))
    with ThreadPoolExecutor(8) as threads:
        asked = threads.submit(call_in_child, limit_s, _libraries_in_use)
        attempts = {path: threads.submit(_try_library, path, limit_s) for path in paths}
        try:
            users, openmp = asked.result()
        except KernelFault:
            users, openmp = {}, []
        for path in set(users.values()) - set(attempts):
            attempts[path] = threads.submit(_try_library, path, limit_s)
    libraries = [
        dataclasses.replace(attempt.result(), used_by=tuple(u for u in users if users[u] == path))
        for path, attempt in attempts.items()
    ]
    order = sorted(libraries, key=lambda x: ("NumPy" not in x.used_by, not x.used_by, x.path))
    return order, openmp


def labelled_paths(libraries: Sequence[Library]) -> dict[str, str]:
    """Labels for a profile, which must not be able to name a file that would then be loaded."""
    labels: dict[str, str] = {}
    for library in libraries:
        if library.works:
            origin = re.search(r"(numpy|scipy)[./]+(dy)?libs", library.path)
            words = (library.name, library.version, origin[1] if origin else library.threading)
            label = "-".join(word.lower().replace(" blas", "") for word in words if word)
            twins = sum(other.startswith(label) for other in labels)
            labels[f"{label}-{twins + 1}" if label in labels else label] = library.path
    return labels


def _try_library(path: str, limit_s: float) -> Library:
    try:
        return call_in_child(limit_s, _inspect, path)
    except KernelFault as fault:
        problem = re.sub(r"^\w+Error: ", "", fault.message)
        return Library(Path(path).name, path, works=False, problem=problem)


def _openmp_runtimes() -> list[str]:
    return [i["filepath"] for i in threadpoolctl.threadpool_info() if i["user_api"] == "openmp"]


def _inspect(path: str) -> Library:
    before = _openmp_runtimes()
    blas = open_blas(path)
    works = multiplies_correctly(blas)
    info: dict[str, Any] = next(iter(blas.controller.info()), {})
    marked = (name for symbol, name in _MARKERS.items() if hasattr(blas.library, symbol))
    plain = "Accelerate" if path == ACCELERATE else REFERENCE if "libblas" in path else "BLAS"
    name = _NAMES.get(info.get("internal_api", "")) or next(marked, plain)
    return Library(
        name=name,
        path=path,
        version=info.get("version") or version_in_name(path),
        threading=info.get("threading_layer"),
        threads=info.get("num_threads", 1 if name == REFERENCE else None),
        core_type=info.get("architecture"),
        openmp=tuple(runtime for runtime in _openmp_runtimes() if runtime not in before),
        works=works,
        problem=None if works else "a GEMM of small integers came out wrong",
    )


def _libraries_in_use() -> tuple[dict[str, str], list[str]]:
    """Imports NumPy and then SciPy, and sees which BLAS each brings in."""
    users: dict[str, str] = {}
    for user, module in _USERS.items():
        # Loaded as a plain library, because importing scipy.linalg takes half a second.
        (folder,) = importlib.import_module(user.lower()).__path__
        files = (Path(folder, module + ending) for ending in EXTENSION_SUFFIXES)
        ctypes.CDLL(str(next(file for file in files if file.exists())))
        loaded = [i["filepath"] for i in threadpoolctl.threadpool_info() if i["user_api"] == "blas"]
        if sys.platform == "linux":
            # threadpoolctl does not know the reference BLAS.
            mapped = [item.path for item in psutil.Process().memory_maps()]
            loaded += [path for path in mapped if path in installed_files()["BLAS"]]
        elif sys.platform == "darwin" and not loaded:
            loaded = [ACCELERATE]
        fresh = [path for path in loaded if path not in users.values()]
        if fresh or loaded:
            users[user] = (fresh or loaded)[0]
    return users, _openmp_runtimes()
