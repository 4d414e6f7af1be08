"""Prepares each library as the program imports it. Every Python of a run loads this."""

import copy
import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each module, ours whose `prepare` is given it.
_PREPARED_BY = {
    "torch": "pytorch.preparing",
    "torch.utils.cpp_extension": "pytorch.extensions",
    "torch.utils.checkpoint": "pytorch.checkpoints",
    "torch._dynamo": "pytorch.compiling",
    "triton": "triton.driver",
    "numba.cuda": "numba.preparing",
}
_OF_CUPY = ("cupy", "cupyx", "cupy_backends")
# A project's conftest.py may ask for Numba's simulator, which would take the place of every check.
_FOR_NUMBA = dict.fromkeys(
    ("NUMBA_ENABLE_CUDASIM", "NUMBA_DISABLE_CUDA", "NUMBA_CUDA_USE_NVIDIA_BINDING"), "0"
)


def _prepare(module: ModuleType, name: str) -> None:
    importlib.import_module(f"{__package__}.{_PREPARED_BY[name]}").prepare(module)


class _Finder:
    def __init__(self) -> None:
        self._sought: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in _OF_CUPY:
            return importlib.import_module(f"{__package__}.cupy.modules").spec_of(name)  # type: ignore[no-any-return]
        if name in ("numba", "numba.cuda"):
            os.environ.update(_FOR_NUMBA)
            if config := sys.modules.get("numba.core.config"):
                config.reload_config()
        if name not in _PREPARED_BY or name in self._sought:
            return None
        self._sought.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._sought.remove(name)
        if spec is None and name == "torch":
            # The import then fails as it would have, which the program may expect.
            sys.stderr.write(f"gputool: {sys.executable} has no PyTorch. Install `torch` there.\n")
        if spec and spec.loader:
            # pytest has one loader for all modules.
            spec.loader = copy.copy(spec.loader)
            execute = spec.loader.exec_module

            def execute_and_prepare(module: ModuleType) -> None:
                execute(module)
                _prepare(module, name)

            spec.loader.exec_module = execute_and_prepare  # type: ignore[method-assign]
        return spec


def install() -> None:
    # pytest puts a finder first, which takes every module if `python_files` is *.py.
    sys.meta_path.sort(key=lambda finder: not isinstance(finder, _Finder))
    if isinstance(sys.meta_path[0], _Finder):
        return
    imported = [name for name in _PREPARED_BY if name in sys.modules]
    sys.meta_path.insert(0, _Finder())
    for name in imported:
        _prepare(sys.modules[name], name)
