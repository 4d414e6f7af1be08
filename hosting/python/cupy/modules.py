"""Makes the modules that `import cupy` and `import cupyx` give."""

import contextlib
import importlib
import importlib.util
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from gputool.hosting.python.arrays.lacking import lacking
from gputool.hosting.python.cupy import cuda, errors, extras, functions, memory, randomness
from gputool.hosting.python.cupy.elementwise import ElementwiseKernel
from gputool.hosting.python.cupy.raw import RawKernel, RawModule
from gputool.hosting.python.cupy.reduction import ReductionKernel
from gputool.hosting.python.cupy.type_names import get_typename

# That of the CuPy which it follows.
VERSION = "14.0.0"
_POOL, _PINNED_POOL = memory.MemoryPool(), memory.PinnedMemoryPool()
_KERNELS = {
    kind.__name__: kind for kind in (RawKernel, RawModule, ElementwiseKernel, ReductionKernel)
}
_OWN: dict[str, Mapping[str, Any]] = {
    "cupy": {
        **functions.OWN,
        **_KERNELS,
        **{"__version__": VERSION, "is_available": lambda: True},
        "get_default_memory_pool": lambda: _POOL,
        "get_default_pinned_memory_pool": lambda: _PINNED_POOL,
        "show_config": lambda: print("gputool's stand-in for CuPy"),  # noqa: T201
    },
    "cupy._core": {**_KERNELS, **extras.CORE, "ndarray": functions.OWN["ndarray"]},
    "cupy._core.core": {"ndarray": functions.OWN["ndarray"]},
    "cupy._core._routines_indexing": extras.INDEXING,
    "cupy._core._scalar": {"get_typename": get_typename},
    "cupy._core.internal": extras.INTERNAL,
    "cupy._util": {"memoize": functions.memoize, "PerformanceWarning": extras.PerformanceWarning},
    "cupy.cublas": extras.CUBLAS,
    "cupy.cuda": cuda.OWN,
    "cupy.cuda.compiler": {"CompileException": errors.CompileException},
    "cupy.cuda.device": cuda.DEVICE,
    "cupy.cuda.memory": cuda.MEMORY,
    "cupy.cuda.nvtx": cuda.NVTX,
    "cupy.cuda.pinned_memory": cuda.MEMORY,
    "cupy.cuda.stream": cuda.STREAMS,
    **dict.fromkeys(("cupy.cuda.driver", "cupy_backends.cuda.api.driver"), cuda.DRIVER),
    **dict.fromkeys(("cupy.cuda.runtime", "cupy_backends.cuda.api.runtime"), cuda.RUNTIME),
    "cupy.random": randomness.OWN,
    "cupy.typing": {"NDArray": functions.OWN["ndarray"], "ArrayLike": Any, "DTypeLike": Any},
    "cupyx": extras.CUPYX,
    "cupyx.profiler": extras.PROFILER,
    "cupyx.scipy": extras.SCIPY,
}
# These take long to import. Each is a module here, with an `OWN`.
_LATER = {"cupy.testing": "testing", "cupyx.scipy.sparse": "sparse"}
_FROM_NUMPY = ("exceptions", "fft", "lib", "linalg", "polynomial")
_IN_CUPY = (*_FROM_NUMPY, "_core", "_util", "cublas", "cuda", "random", "testing", "typing")
_IN_SCIPY = "fft fftpack interpolate linalg ndimage signal sparse spatial special stats"


def _hosts_module(name: str) -> str | None:
    """The module of NumPy's or SciPy's that does the work of this one."""
    top, second, third, *_ = *name.split("."), "", ""
    if top == "cupy" and second in _FROM_NUMPY:
        return name.replace("cupy", "numpy", 1)
    is_scipys = (top, second) == ("cupyx", "scipy") and third in _IN_SCIPY.split()
    return name.removeprefix("cupyx.") if is_scipys else None


def _is_submodule(name: str) -> bool:
    if host := _hosts_module(name):
        with contextlib.suppress(ImportError):
            return importlib.util.find_spec(host) is not None
        return False
    return name in _OWN or name in _LATER


def _member(module: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if _is_submodule(full := f"{module}.{name}"):
        return importlib.import_module(full)
    if module == "cupy":
        return functions.from_numpy(name)
    with contextlib.suppress(AttributeError):
        if module.endswith(".runtime"):
            return cuda.runtime_constant(name)
        if module == "cupy.random":
            return getattr(randomness.GLOBAL, name)
        if host := _hosts_module(module):
            member = getattr(importlib.import_module(host), name)
            return functions.in_place_of(member, f"{host}.{name}".removeprefix("numpy."))
    return lacking(full)


def _getter_for(module: ModuleType) -> Callable[[str], Any]:
    def get(name: str) -> Any:
        setattr(module, name, member := _member(module.__name__, name))
        return member

    return get


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: ModuleType) -> None:
        name, members = module.__name__, vars(module)
        if name in _LATER:
            members.update(importlib.import_module(f"{__package__}.{_LATER[name]}").OWN)
        members.update(_OWN.get(name, {}), __getattr__=_getter_for(module), __file__=__file__)
        if name == "cupy":
            names = {*np.__all__, *_OWN[name], *_IN_CUPY} - functions.NUMPY_ONLY
            members["__all__"] = sorted(each for each in names if each[0] != "_")
            members["__dir__"] = lambda: names


def spec_of(name: str) -> ModuleSpec | None:
    """Below the top, a module that is not here is imported all the same, and has nothing."""
    top, second, *_ = *name.split("."), ""
    if top == "cupy" and second not in ("", *_IN_CUPY):
        return None
    return ModuleSpec(name, _Loader(), origin=__file__, is_package=True)  # type: ignore[arg-type]
