"""Finds the numerical libraries that are installed, whether or not anything has loaded them."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_ENDING = r"([-_.][\w.-]*)?\.(so(\.\d+)*|dylib|dll)"
# By file name. What a CPU BLAS really is gets settled by loading it.
FAMILIES = {
    "BLAS": r"(scipy_)?openblas\w*|mkl_rt|blis(64|-mt)?|blas(64)?",
    "oneDNN": r"dnnl|mkldnn",
    "cuBLAS": r"cublas(64)?",
    "cuDNN": r"cudnn(64)?(?![_a-z]{2})",
    "hipBLAS": r"hipblas",
    "rocBLAS": r"rocblas",
    "CLBlast": r"clblast",
    "HIP runtime": r"amdhip64",
    "NVIDIA driver": r"cuda(?=\.so)",
}
_PATTERNS = {name: re.compile(f"(lib)?({stem}){_ENDING}") for name, stem in FAMILIES.items()}
_SYSTEM_FOLDERS = (
    "usr/lib*/*-linux-*/*bl[ai]s*",
    "usr/local/lib*",
    "usr/local/cuda*/lib64",
    "usr/local/opt/openblas/lib",
    "opt/OpenBLAS/lib",
    "opt/homebrew/opt/*bl[ai]s/lib",
    "opt/intel/oneapi/*/latest/lib",
    "opt/intel/oneapi/*/latest/lib/intel64",
    "opt/rocm*/lib",
)
_PACKAGE_FOLDERS = (
    "*.libs",
    "*/.dylibs",
    "nvidia/*/lib",
    "nvidia/*/bin",
    "scipy_openblas*/lib",
    "torch/lib",
)


@dataclass(frozen=True)
class Library:
    name: str
    path: str
    version: str | None = None
    threading: str | None = None
    threads: int | None = None
    core_type: str | None = None
    # The OpenMP runtimes that it brings into a process.
    openmp: tuple[str, ...] = ()
    # Which of NumPy and SciPy call it.
    used_by: tuple[str, ...] = ()
    # Whether a real GEMM came out right. None for a library that is not a CPU BLAS.
    works: bool | None = None
    problem: str | None = None


def _folders() -> Iterator[Path]:
    prefixes = (
        sys.prefix,
        *map(os.environ.get, ("CONDA_PREFIX", "MKLROOT", "CUDA_PATH", "ROCM_PATH")),
    )
    for prefix in filter(None, prefixes):
        yield from (Path(prefix, part) for part in ("lib", "lib64", "Library/bin"))
    for variable in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
        yield from map(Path, filter(None, os.environ.get(variable, "").split(os.pathsep)))
    for entry in filter(None, sys.path):
        yield from (folder for pattern in _PACKAGE_FOLDERS for folder in Path(entry).glob(pattern))
    yield from (folder for pattern in _SYSTEM_FOLDERS for folder in Path("/").glob(pattern))


@functools.cache
def linker_cache() -> list[Path]:
    tool = shutil.which("ldconfig", path="/sbin:/usr/sbin")
    if tool is None or sys.platform != "linux":
        return []
    listing = subprocess.run([tool, "-p"], capture_output=True, check=False).stdout
    # The cache also lists 32-bit copies, whose tag has no architecture.
    return [
        Path(os.fsdecode(path)) for path in re.findall(rb"\(libc6,\w*[-\w]*64.*=> (.*)", listing)
    ]


def files_in(folder: Path, family: str | None = None) -> list[Path]:
    with contextlib.suppress(OSError):
        return [file for file in sorted(folder.iterdir()) if not family or _family(file) == family]
    return []


def _family(file: Path) -> str | None:
    return next((name for name, pattern in _PATTERNS.items() if pattern.fullmatch(file.name)), None)


@functools.cache
def installed_files() -> dict[str, list[str]]:
    """The real paths of each family's files."""
    found: dict[str, dict[str, None]] = {name: {} for name in FAMILIES}
    for file in [*(file for folder in _folders() for file in files_in(folder)), *linker_cache()]:
        if (family := _family(file)) and file.exists() and "stubs" not in file.parts:
            real = file.resolve()
            # Debian puts a libblas.so.3 beside OpenBLAS and BLIS that is the same code again.
            if not (
                real.name.startswith("libblas") and re.match("openblas|blis", real.parent.name)
            ):
                found[family][str(real)] = None
    if sys.platform == "darwin":
        found["BLAS"][ACCELERATE] = None
    return {family: list(paths) for family, paths in found.items()}


def version_in_name(path: str) -> str | None:
    found = re.search(r"\.so\.(\d[\d.]*)$|[._](\d[\d.]*)\.(?:dylib|dll)$", path)
    return found[1] or found[2] if found else None


def _package_version(path: Path) -> str | None:
    """NVIDIA's wheels ship libcublas.so.12, and say the rest only in their metadata."""
    import importlib.metadata

    if "nvidia" not in path.parts:
        return None
    stem = re.sub(r"^lib|(64)?[._].*", "", path.name)
    for name in (
        f"nvidia-{stem}-cu{(version_in_name(str(path)) or '')[:2]}",
        *(f"nvidia-{stem}{s}" for s in ("", "-cu13", "-cu12")),
    ):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(name)
    return None


def other_libraries() -> list[Library]:
    """They are not loaded: some take seconds and a gigabyte, and need a GPU to say more."""
    return [
        Library(family, path, _package_version(Path(path)) or version_in_name(path))
        for family, paths in installed_files().items()
        if family not in ("BLAS", "HIP runtime", "NVIDIA driver")
        for path in paths
    ]
