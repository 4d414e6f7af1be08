"""Launches a built kernel as CuPy would, and reports the arguments that do not fit it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gputool.hosting.capture.parameters import entry_and_types
from gputool.hosting.python.arrays import card
from gputool.hosting.python.arrays.launching import (
    Argument,
    Geometry,
    LaunchFailed,
    NamedArray,
    launch,
    report_argument,
)
from gputool.hosting.python.cupy.argument_types import Parameter, mismatch
from gputool.hosting.python.cupy.arrays import ndarray
from gputool.hosting.python.cupy.errors import CUDADriverError
from gputool.hosting.python.cupy.memory import MemoryPointer
from gputool.hosting.python.cupy.streams import CUDARuntimeError, get_current_stream
from gputool.hosting.report import Severity
from gputool.hosting.server.failures import CallFailed
from gputool.hosting.server.kernels import CudaKernel

_OPTING_IN = "first call cudaFuncSetAttribute with cudaFuncAttributeMaxDynamicSharedMemorySize"


def _passed(parameter: Parameter, value: Any) -> Argument:
    if isinstance(value, ndarray):
        return NamedArray(parameter.name, value._host)
    if value is None or isinstance(value, MemoryPointer):
        return int(value or 0)
    if isinstance(value, int | np.int64 | np.uint64):
        return int(value)
    return np.asarray(value).tobytes()


class Function:
    def __init__(self, kernel: CudaKernel) -> None:
        self.kernel, self.ptr = kernel, self
        kernel.wording = {"its launch's third parameter": "`shared_mem`"}
        spellings, built = entry_and_types(kernel.symbol.signature)[1] or [], kernel.built
        names = [
            name if name.isidentifier() else f"parameter {place}"
            for place, name in enumerate(kernel.parameter_names, 1)
        ]
        sizes = [parameter.nbytes for parameter in built.parameters]
        self._parameters = [Parameter(*each) for each in zip(names, spellings, sizes, strict=True)]

    def allow_dynamic_shared(self, nbytes: int) -> None:
        most = card.architecture().block_shared_bytes - self.kernel.built.shared.static_bytes
        if nbytes > most:
            problem = f"it may have {most:,} bytes of dynamic shared memory, and not {nbytes:,}"
            raise CUDADriverError(f"CUDA_ERROR_INVALID_VALUE: {problem}")
        self.kernel.most_dynamic_bytes, self.kernel.accepted = nbytes, None

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[Any],
        shared_mem: int = 0,
        stream: Any = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        self._check(args)
        # As CuPy does, so an empty grid still runs one block.
        grid, block = (tuple(max(extent, 1) for extent in each) for each in (grid, block))
        arguments = list(map(_passed, self._parameters, args))
        self.run(
            Geometry(grid, block, int(shared_mem), enable_cooperative_groups), arguments, stream
        )

    def run(self, geometry: Geometry, arguments: Sequence[Argument], stream: Any) -> None:
        try:
            launch(self.kernel, geometry, arguments, stream or get_current_stream())
        except CallFailed as error:
            reason = str(error).replace(_OPTING_IN, "set its `max_dynamic_shared_size_bytes`")
            raise CUDADriverError(f"CUDA_ERROR_INVALID_VALUE: {reason}") from None
        except LaunchFailed as error:
            raise CUDARuntimeError(str(error)) from None

    def _check(self, arguments: Sequence[Any]) -> None:
        if (given := len(arguments)) != (taken := len(self._parameters)):
            problem = f"it has {taken} parameters, and is given {given} arguments"
            # A card never looks at those that are left over.
            report_argument(
                self.kernel, problem, Severity.FAULT if given < taken else Severity.WARNING
            )
            if given < taken:
                raise CUDADriverError(f"CUDA_ERROR_INVALID_VALUE: {problem}")
        pairs = zip(self._parameters, arguments, strict=False)
        for place, (parameter, argument) in enumerate(pairs):
            if not (wrong := mismatch(parameter, argument)):
                continue
            if self._uses(place):
                report_argument(self.kernel, wrong, Severity.FAULT)
            else:
                report_argument(self.kernel, f"{wrong}. It is not used now", Severity.WARNING)

    def _uses(self, place: int) -> bool:
        name = self.kernel.symbol.name
        entry = self.kernel.optimised.kernel.globals.module.functions[name]
        return bool(re.search(rf"_param_{place}\b", entry.text or ""))
