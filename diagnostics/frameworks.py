"""Which of PyTorch, JAX and CuPy are installed, and what each is built for. It imports none."""

import contextlib
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from gputool.diagnostics.packages import CUPY_PACKAGE, JAX_PLUGIN, Package, Packages, conda_builds

PYTORCH, JAX, CUPY = "PyTorch", "JAX", "CuPy"
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Framework:
    name: str
    version: str
    # Such as CPU, CUDA 12.8, CUDA 13 or ROCm 7.0.
    build: str
    path: str = ""
    # Its own packages, the main one first.
    packages: tuple[str, ...] = ()
    from_conda: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def cuda_version(self) -> int | None:
        """12080 for CUDA 12.8, as the driver counts."""
        found = re.match(r"CUDA (\d+)(?:\.(\d+))?", self.build)
        return 1000 * int(found[1]) + 10 * int(found[2] or 0) if found else None

    @property
    def may_use_cuda(self) -> bool:
        return self.build.startswith(("CUDA", UNKNOWN))


def read_frameworks(packages: Packages) -> list[Framework]:
    found = (_torch(packages), _jax(packages), _cupy(packages))
    return [framework for framework in found if framework]


def _folder(module: str, package: Package) -> Path:
    """The copy that `import` would take, which need not lie beside the metadata."""
    with contextlib.suppress(ValueError, ImportError):
        if origin := getattr(importlib.util.find_spec(module), "origin", None):
            return Path(origin).parent
    return Path(package.site, module)


def _is_from_conda(package: Package, conda_name: str) -> bool:
    """pip can install over conda's package, and conda's record then stays."""
    if package.installer:
        return package.installer == "conda"
    return conda_name in conda_builds(package)


def _torch(packages: Packages) -> Framework | None:
    if not (package := packages.get("torch")):
        return None
    folder = _folder("torch", package)
    try:
        text = (folder / "version.py").read_text(errors="replace")
    except OSError:
        text = ""
    # Each line is like: cuda: Optional[str] = '12.8'
    values = dict(re.findall(r"""(?m)^(\w+)(?::[^=\n]+)? *= *['"]?([\w.+-]+)""", text))
    version = values.get("__version__", package.version)
    companions = [name for name in ("torchvision", "torchaudio") if name in packages]
    return Framework(
        PYTORCH,
        version,
        _torch_build(values, version),
        str(folder),
        ("torch", *companions),
        _is_from_conda(package, "pytorch"),
    )


def _torch_build(values: dict[str, str], version: str) -> str:
    for key, platform in (("cuda", "CUDA"), ("hip", "ROCm"), ("xpu", "XPU")):
        if values.get(key, "None") != "None":
            return f"{platform} {'.'.join(values[key].split('.')[:2])}"
    label = version.partition("+")[2]
    if "cuda" in values or label.startswith("cpu"):
        return "CPU"
    if found := re.match(r"cu(\d+)(\d)", label):
        return f"CUDA {found[1]}.{found[2]}"
    return f"ROCm {label.removeprefix('rocm')}" if label.startswith("rocm") else UNKNOWN


def _jax(packages: Packages) -> Framework | None:
    if not (package := packages.get("jax")):
        return None
    plugins = sorted(name for name in packages if JAX_PLUGIN.fullmatch(name))
    jaxlib = packages.get("jaxlib", package)
    from_conda = _is_from_conda(jaxlib, "jaxlib")
    # CUDA is in a plugin, or in jaxlib itself if that is old or is conda's.
    signs = [*reversed(plugins), jaxlib.version]
    signs += [folder.name for folder in Path(jaxlib.site).glob("jax_plugins/xla_*")]
    signs += [conda_builds(jaxlib).get("jaxlib", "")] if from_conda else []
    if cuda := re.search(r"cuda(\d\d)", " ".join(signs)):
        build = f"CUDA {cuda[1]}"
    elif rocm := re.search(r"rocm(\d)", " ".join(signs)):
        build = f"ROCm {rocm[1]}"
    else:
        build = "CUDA" if any(Path(jaxlib.site).glob("jaxlib/cuda/*.so")) else "CPU"
    names = ("jax", *(["jaxlib"] if "jaxlib" in packages else []), *plugins)
    return Framework(JAX, package.version, build, str(_folder("jax", package)), names, from_conda)


def _cupy(packages: Packages) -> Framework | None:
    names = sorted(name for name in packages if CUPY_PACKAGE.fullmatch(name))
    if not names:
        return None
    package = packages[names[0]]
    if cuda := re.search(r"cuda(\d\d)", package.name):
        build = f"CUDA {cuda[1]}"
    elif rocm := re.search(r"rocm-(\d+)-(\d+)", package.name):
        build = f"ROCm {rocm[1]}.{rocm[2]}"
    else:
        build = "ROCm" if package.name.startswith("amd") else UNKNOWN
    folder, from_conda = _folder("cupy", package), _is_from_conda(package, "cupy")
    return Framework(CUPY, package.version, build, str(folder), tuple(names), from_conda)
