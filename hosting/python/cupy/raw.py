"""`RawKernel` and `RawModule`."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gputool.emulator.architectures import EMULATED_UNITS
from gputool.hosting.python.arrays import card
from gputool.hosting.python.arrays.lacking import refuse
from gputool.hosting.python.arrays.storages import address_of
from gputool.hosting.python.cupy.arrays import ndarray
from gputool.hosting.python.cupy.memory import MemoryPointer, UnownedMemory
from gputool.hosting.python.cupy.places import Origin

if TYPE_CHECKING:
    from gputool.hosting.python.cupy.compiler import Program
    from gputool.hosting.python.cupy.launching import Function

# The emulator has no registers to count, and reports so many.
REGISTERS = 32


class RawModule:
    def __init__(
        self,
        *,
        code: str | None = None,
        path: Any = None,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Sequence[str] | None = None,
        jitify: bool = False,
    ) -> None:
        if (code is None) == (path is None):
            raise TypeError("Exactly one of `code` and `path` must be given.")
        if not isinstance(options, tuple):
            raise TypeError(f"`options` must be a tuple, and is a {type(options).__name__}")
        self.code, self.file_path, self.options, self.backend = code, path, options, backend
        self.enable_cooperative_groups = enable_cooperative_groups
        self.name_expressions = tuple(name_expressions or ())
        self.translate_cucomplex, self.jitify = translate_cucomplex, jitify
        self._origin, self._file_name = Origin.here(), "module.cu"
        self._functions: dict[str, Function] = {}

    @functools.cached_property
    def _program(self) -> "Program":
        from gputool.hosting.python.cupy.compiler import Program

        if self.code is None:
            refuse(f"a way to run {self.file_path}, which NVIDIA's compiler built. Pass `code=`")
        if self.translate_cucomplex:
            refuse("CuPy's translate_cucomplex")
        mark = self._origin.mark_for(self.code, self._file_name)
        implied = "#include <cupy/cuda_workaround.h>\n" * self.jitify
        return Program(f"{implied}{mark}{self.code}\n", self.options, self.backend)

    def _function(self, name: str) -> "Function":
        from gputool.hosting.python.cupy.launching import Function

        if name not in self._functions:
            kernel = self._program.kernel(name, name in self.name_expressions)
            self._functions[name] = Function(kernel)
        return self._functions[name]

    def compile(self, log_stream: object = None) -> None:
        """Each kernel is built once it is asked for."""
        for name in self.name_expressions:
            self._function(name)

    def get_function(self, name: str) -> "RawKernel":
        kernel = object.__new__(RawKernel)
        kernel._module, kernel.name = self, name
        kernel.compile()
        return kernel

    def get_global(self, name: str) -> MemoryPointer:
        data = self._program.variable(name)
        return MemoryPointer(UnownedMemory(address_of(data), data.size, data), 0)


class RawKernel:
    def __init__(
        self,
        code: str,
        name: str,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        **keywords: Any,
    ) -> None:
        self.name = name
        self._module = RawModule(code=code, options=options, backend=backend, **keywords)
        self._module._file_name = f"{name}.cu" if name.isidentifier() else "kernel.cu"

    def __getattr__(self, name: str) -> Any:
        if name in ("code", "options", "backend", "file_path", "enable_cooperative_groups"):
            return getattr(self._module, name)
        if name[0] == "_" or name not in (attributes := self.attributes):
            raise AttributeError(name)
        return attributes[name]

    @property
    def kernel(self) -> "Function":
        return self._module._function(self.name)

    def compile(self, log_stream: object = None) -> None:
        self._module._function(self.name)

    @property
    def attributes(self) -> dict[str, int]:
        kernel, capability = self.kernel.kernel, card.architecture().capability
        return {
            "max_threads_per_block": kernel.built.max_block,
            "shared_size_bytes": kernel.built.shared.static_bytes,
            "max_dynamic_shared_size_bytes": kernel.most_dynamic_bytes,
            **{"const_size_bytes": 0, "local_size_bytes": 0, "num_regs": REGISTERS},
            **{"ptx_version": capability, "binary_version": capability, "cache_mode_ca": 0},
            "preferred_shared_memory_carveout": -1,
        }

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        return self.kernel.kernel.most_dynamic_bytes

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, nbytes: int) -> None:
        self.kernel.allow_dynamic_shared(nbytes)

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[Any],
        shared_mem: int = 0,
        stream: Any = None,
    ) -> None:
        function, is_cooperative = self.kernel, self._module.enable_cooperative_groups
        if not (isinstance(grid, tuple) and isinstance(block, tuple)):
            raise TypeError("`grid` and `block` must be tuples")
        if is_cooperative:
            grid = self._resident(grid, math.prod(block), shared_mem)
        function(grid, block, list(map(_checked, args)), shared_mem, stream, is_cooperative)

    def _resident(self, grid: tuple[int, ...], threads: int, shared_bytes: int) -> tuple[int, ...]:
        """CuPy cuts a cooperative grid to what a card holds."""
        units = card.architecture().multiprocessors or EMULATED_UNITS
        most = units * card.resident_blocks(self.kernel.kernel, threads, shared_bytes)
        if grid[0] <= most or math.prod(grid) > grid[0]:
            return grid
        warnings.warn(f"The grid is cut from {grid[0]} blocks to {most}.", stacklevel=3)
        return (most,)


def _checked(argument: Any) -> Any:
    if isinstance(argument, np.ndarray) and argument.size != 1:
        raise TypeError(
            f"A numpy.ndarray of shape {argument.shape} cannot be a kernel's argument. Only one "
            "with a single element is passed by value. For a pointer, pass a cupy.ndarray."
        )
    known = ndarray | MemoryPointer | np.ndarray | np.generic | int | float | complex | None
    if isinstance(argument, known):
        return argument
    if hasattr(argument, "__cuda_array_interface__") or hasattr(argument, "data_ptr"):
        from gputool.hosting.python.cupy.functions import asarray

        return asarray(argument)
    raise TypeError(f"Unsupported type {type(argument)}")
