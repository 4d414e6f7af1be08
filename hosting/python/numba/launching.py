"""Launches what Numba has compiled, on the arrays that it is given."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda, types
from numba.np.numpy_support import as_dtype

from gputool.devices.numba import compiler
from gputool.devices.numba.arguments import number_words
from gputool.emulator.cuda import clang
from gputool.hosting.nvcc.image import Image
from gputool.hosting.python.arrays import card
from gputool.hosting.python.arrays.launching import (
    Argument,
    Geometry,
    LaunchFailed,
    NamedArray,
    launch,
    loaded,
    report_argument,
    symbol_in,
)
from gputool.hosting.python.arrays.storages import array_at
from gputool.hosting.python.cupy.arrays import ndarray
from gputool.hosting.python.numba.device import driver_module, pointer_value, stream_of
from gputool.hosting.python.outbox import settings
from gputool.hosting.python.session import installation, session
from gputool.hosting.report import Severity
from gputool.hosting.server.failures import CallFailed
from gputool.hosting.server.kernels import CudaKernel

INVALID_VALUE, LAUNCH_FAILED = 1, 719
# The emulator has no registers to count, and reports so many.
REGISTERS = 32
_WORDING = {
    **{f"__{name}": f"cuda.{name}" for name in ("syncthreads", "syncwarp", "threadfence")},
    **{"<<<": "[", ">>>": "]", "third parameter": "fourth number"},
}
_OPTING_IN = " For more, first call"


class Function:
    """One signature of a kernel, on the emulator."""

    def __init__(self, compiled: Any) -> None:
        self._compiled, function = compiled, compiled.py_func
        self._names = function.__code__.co_varnames[: len(compiled.argument_types)]
        architecture = card.architecture()
        with session().turn(keeps_order=True):
            self.ir = compiler.ir_of(installation().toolchain, architecture, compiled)
            capabilities = (architecture.capability,) * 2
            file, libraries = function.__code__.co_filename, list(compiler.libraries())
            image = Image(file, self.ir, *capabilities, [], fuses=True, libraries=libraries)
            self.kernel = loaded(symbol_in(image, compiler.symbol_of(compiled)))
        self.kernel.is_described_by_its_types, self.kernel.wording = False, _WORDING
        built = self.kernel.built
        self.attrs = SimpleNamespace(
            regs=REGISTERS,
            const=0,
            local=0,
            shared=built.shared.static_bytes,
            maxthreads=built.max_block,
        )

    def ptx(self) -> str:
        return clang.remembered_ptx(
            installation().toolchain, card.architecture(), self.ir, True, True
        )

    def launch(
        self, given: Sequence[Any], grid: Any, block: Any, stream: Any, shared_bytes: int
    ) -> None:
        compiled, passing = self._compiled, _Passing(self.kernel, self._compiled.extensions, stream)
        for name, kind, value in zip(self._names, compiled.argument_types, given, strict=True):
            passing.add(name, kind, value)
        watcher = None
        if settings().capture:
            from gputool.hosting.python.numba.recorder import recorder_of

            described = dict(
                zip(self._names, zip(compiled.argument_types, given, strict=True), strict=True)
            )
            watcher = functools.partial(
                recorder_of(session()).watching, compiled.py_func, described
            )
        geometry = Geometry(grid, block, shared_bytes, compiled.cooperative)
        try:
            launch(self.kernel, geometry, passing.arguments, stream_of(stream), watcher)
        except CallFailed as error:
            reason = str(error).partition(_OPTING_IN)[0]
            raise driver_module().CudaAPIError(
                INVALID_VALUE,
                f"Call to cuLaunchKernel results in CUDA_ERROR_INVALID_VALUE: {reason}",
            ) from None
        except LaunchFailed as error:
            raise driver_module().CudaAPIError(LAUNCH_FAILED, str(error)) from None
        if compiled.debug:
            self._raise_what_a_thread_did()
        for write_back in passing.write_backs:
            write_back()

    def _raise_what_a_thread_did(self) -> None:
        """With `debug=True`, the first thread to raise leaves a code and its place in variables."""
        symbol = self.kernel.symbol
        for module in symbol.unit.modules:

            def variable(name: str, module: Any = module) -> Any:
                return module.variable(f"{symbol.name}__{name}__").data.view(np.int32)

            with contextlib.suppress(KeyError):
                if code := int(variable("errcode")[0]):
                    variable("errcode")[0] = 0
                    thread, block = (
                        [int(variable(f"{name}{axis}")[0]) for axis in "zyx"]
                        for name in ("tid", "ctaid")
                    )
                    kind, details, _ = self._compiled.call_helper.get_exception(code)
                    raise kind(": ".join([f"tid={thread} ctaid={block}", *map(str, details or ())]))


class _Passing:
    """What one launch is given."""

    def __init__(self, kernel: CudaKernel, extensions: Sequence[Any], stream: Any) -> None:
        self._kernel, self._extensions, self._stream = kernel, extensions, stream
        self.arguments: list[Argument] = []
        self.write_backs: list[Callable[[], object]] = []

    def add(self, name: str, kind: Any, value: Any) -> None:
        for extension in reversed(self._extensions):
            kind, value = extension.prepare_args(
                kind, value, stream=self._stream, retr=self.write_backs
            )
        if isinstance(kind, types.Array):
            array = self._on_the_device(value)
            self._check(name, kind, array)
            self.arguments += [0, 0, array.size, array.itemsize, NamedArray(name, array)]
            self.arguments += [
                word.to_bytes(8, "little", signed=True) for word in (*array.shape, *array.strides)
            ]
        elif isinstance(kind, types.Record):
            self.arguments.append(NamedArray(name, self._on_the_device(value)))
        elif isinstance(kind, types.BaseTuple):
            for place, (item_kind, item) in enumerate(zip(kind, value, strict=True)):
                self.add(f"{name}[{place}]", item_kind, item)
        elif isinstance(kind, types.EnumMember):
            self.add(name, kind.dtype, value.value)
        elif isinstance(kind, types.CPointer):
            self.arguments.append(int(value))
        else:
            number = np.asarray(value).astype(as_dtype(kind))
            self.arguments += [word.tobytes() for word in number_words(number)]

    def _check(self, name: str, kind: Any, array: Any) -> None:
        """Numba does not hold an array to the signature that a kernel was given."""
        if array.ndim != kind.ndim:
            problem = f"`{name}` is declared with {kind.ndim} axes, and its array has {array.ndim}"
            report_argument(self._kernel, problem, Severity.FAULT)
            raise driver_module().CudaAPIError(INVALID_VALUE, problem)
        if isinstance(kind.dtype, types.Number) and not _is_alike(
            as_dtype(kind.dtype), array.dtype
        ):
            problem = (
                f"`{name}` is declared with {kind.dtype}, and is given an array of {array.dtype}. "
                "The kernel takes its bytes for the other type. Convert it with `astype`"
            )
        elif array.size and not {"C": array.flags.c_contiguous, "F": array.flags.f_contiguous}.get(
            kind.layout, True
        ):
            problem = f"`{name}` is declared as {kind.layout}-contiguous, and its array is not"
        else:
            return
        report_argument(self._kernel, problem, Severity.FAULT)

    def _on_the_device(self, value: Any) -> Any:
        """NumPy's array over its bytes. A host's array is copied there, and back."""
        if isinstance(value, ndarray):
            return value._host
        direction = type(value) if isinstance(value, cuda.In | cuda.Out | cuda.InOut) else None
        value = value.value if direction else value
        if hasattr(value, "data_ptr") and "torch" in sys.modules:
            return importlib.import_module("cupy").asarray(value)._host
        is_read = direction is not cuda.Out
        array, is_copy = cuda.devicearray.auto_device(value, self._stream, copy=is_read)
        if is_copy and direction is not cuda.In:
            self.write_backs.append(functools.partial(array.copy_to_host, value, self._stream))
        address = pointer_value(array.device_ctypes_pointer)
        return array_at(address, array.shape, array.dtype, array.strides, array)


def _is_alike(declared: Any, given: Any) -> bool:
    are_integers = declared.kind in "biu" and given.kind in "biu"
    return bool(declared.itemsize == given.itemsize if are_integers else declared == given)


def function_of(compiled: Any) -> Function:
    if "on_the_emulator" not in vars(compiled):
        compiled.on_the_emulator = Function(compiled)
    return compiled.on_the_emulator  # type: ignore[no-any-return]
