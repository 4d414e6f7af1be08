"""Matches a Numba kernel with its `kernel.yaml`, and compiles it for the types that this gives."""

import importlib
import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gputool.devices.numba.arguments import array_words, number_words
from gputool.devices.signatures import check_order, mismatch
from gputool.devices.status import KernelFault, Status
from gputool.messages.errors import DeviceError, UsageError
from gputool.spec.languages.numba import with_constants
from gputool.spec.languages.triton.loading import load_kernel
from gputool.spec.languages.triton.statements import unmarked
from gputool.spec.plan import Array, Launch, Program

_COLOURS = re.compile(r"\x1b\[[\d;]*m")


def import_numba() -> Any:
    try:
        importlib.import_module("numba.cuda")
    except ImportError as error:
        problem = f"Numba cannot be imported ({error}). Install `numba`"
        raise KernelFault(Status.MACHINE_FAILED, problem) from None
    return importlib.import_module("numba")


def _strides_of(array: Array) -> tuple[int, ...]:
    itemsize = np.dtype(array.dtype).itemsize
    steps = np.cumprod([itemsize, *array.shape[:0:-1]])[::-1]
    return array.byte_strides or tuple(steps.tolist()[: len(array.shape)])


class NumbaKernel:
    def __init__(self, program: Program, entry: str) -> None:
        self._numba, self._entry = import_numba(), entry
        try:
            text = with_constants(unmarked(program.text), program.constants)
            self._dispatcher = load_kernel(text, program.path, program.imports, entry)
        except (DeviceError, UsageError) as error:
            status = (
                Status.MACHINE_FAILED if isinstance(error, DeviceError) else Status.BUILD_FAILED
            )
            raise KernelFault(status, str(error).rstrip(".")) from None
        if inspect.isfunction(self._dispatcher):
            self._dispatcher = self._numba.cuda.jit(self._dispatcher)
        code = self._dispatcher.py_func.__code__
        names = list(code.co_varnames[: code.co_argcount])
        listed = [formal.name for formal in dict(program.entries)[entry]]
        declared = f"{entry}({', '.join(names)})"
        if len(listed) != len(names):
            raise mismatch(f"{len(listed)} are listed, but {declared} takes {len(names)}")
        check_order(names, listed, declared)
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def prepare(
        self,
        launch: Launch,
        arguments: Sequence[Any],
        compiling: Callable[[], AbstractContextManager[object]],
    ) -> tuple[Any, list[Any], tuple[str, ...]]:
        """Its build for these, the words that this takes, and the argument that each is from.

        A new build is made within `compiling()`.
        """
        arrays, kinds, words, names = {array.name: array for array in launch.layouts}, [], [], []
        for name, argument in zip(launch.arguments, arguments, strict=True):
            if array := arrays.get(name):
                element = self._numba.from_dtype(np.dtype(array.dtype))
                kinds.append(
                    self._numba.types.Array(element, len(array.shape), "CA"[bool(array.strides)])
                )
                itemsize = np.dtype(array.dtype).itemsize
                added = array_words(argument, array.shape, _strides_of(array), itemsize)
            else:
                number = np.asarray(argument)[()]
                kinds.append(self._numba.from_dtype(number.dtype))
                added = number_words(number)
            words += added
            names += [name if word is argument else "" for word in added]
        if (signature := tuple(kinds)) not in self._compiled:
            with compiling():
                self._compiled[signature] = self._compile(signature)
        return self._compiled[signature], words, tuple(names)

    def _compile(self, kinds: tuple[Any, ...]) -> Any:
        """A kernel with a signature of its own gets another dispatcher, which may still compile."""
        written = self._dispatcher
        try:
            return type(written)(written.py_func, targetoptions=written.targetoptions).compile(
                kinds
            )
        except Exception as error:
            cause = _COLOURS.sub("", str(error)).strip()
            raise KernelFault(Status.BUILD_FAILED, f"Numba does not compile it: {cause}") from None


def cubin_of(compiled: Any) -> bytes:
    """numba-cuda wraps the bytes in an object."""
    cubin = compiled.library.get_cubin()
    return bytes(getattr(cubin, "code", cubin))
