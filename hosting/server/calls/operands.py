"""The matrices and vectors of a call to cuBLAS, and how such a call runs in a stream."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputool.emulator.errors import Unsupported
from gputool.hosting.server.failures import Misuse, require
from gputool.hosting.server.graphs import Work
from gputool.hosting.server.process import Process
from gputool.hosting.server.timeline import Stream
from gputool.hosting.server.transfers import Content, Rows, Transfer
from gputool.spec.dtypes import DTYPES

Values = NDArray[Any]
Scalar = Callable[["Operands"], Any]
NO_TRANSPOSE, CONJUGATE = 0, 2
_DATA_TYPES = {
    "R_32F": "float32",
    "R_64F": "float64",
    "R_16F": "float16",
    "R_16BF": "bfloat16",
    "R_8I": "int8",
    "R_32I": "int32",
    "C_32F": "complex64",
    "C_64F": "complex128",
}


def dtype_of(process: Process, data_type: int) -> np.dtype[Any]:
    name = (process.interface.name_of("cudaDataType_t", data_type) or str(data_type)).removeprefix(
        "CUDA_"
    )
    if name not in _DATA_TYPES:
        raise Unsupported(f"cuBLAS on the type {name}")
    return np.dtype(DTYPES[_DATA_TYPES[name]].numpy)


class Matrix(NamedTuple):
    """In columns, each `step` elements after the one before. A vector is one row."""

    name: str
    address: int
    dtype: np.dtype[Any]
    rows: int
    columns: int
    step: int
    # As `cublasOperation_t` has it. The shape above is that in memory.
    operation: int = NO_TRANSPOSE

    @property
    def in_memory(self) -> Rows:
        size = self.dtype.itemsize
        return Rows(self.address, self.rows * size, self.columns, abs(self.step) * size)

    def moved(self, elements: int) -> "Matrix":
        return self._replace(address=self.address + elements * self.dtype.itemsize)


def matrix(
    name: str,
    address: int,
    dtype: np.dtype[Any],
    shape: tuple[int, int],
    step: int,
    operation: int = 0,
) -> Matrix:
    """`shape` is that after the operation."""
    rows, columns = shape[::-1] if operation else shape
    require(min(shape) >= 0, f"{name} has a negative size")
    require(
        step >= max(rows, 1),
        f"the leading dimension of {name} is {step}, and its columns have {rows} elements",
    )
    return Matrix(name, address, dtype, rows, columns, step, operation)


def vector(name: str, address: int, dtype: np.dtype[Any], length: int, step: int) -> Matrix:
    return Matrix(name, address, dtype, 1, max(length, 0), step)


@dataclass
class Operands:
    process: Process
    transfer: Transfer

    def _rows_of(self, operand: Matrix) -> Rows:
        rows = operand.in_memory
        if rows.nbytes and self.process.heap.holding(rows.address, rows.span) is None:
            raise Misuse(
                "wrong_pointer",
                f"{operand.name} is in the host's pageable memory, and must be on the device",
            )
        return rows

    def read(self, operand: Matrix) -> Values:
        """Small floats are widened."""
        rows, shape = self._rows_of(operand), (operand.columns, operand.rows)
        if not rows.nbytes:
            values: Values = np.zeros(shape, operand.dtype).T
        else:
            self.transfer.use(rows, content := self.transfer.read(rows), is_computed_with=True)
            values = (
                np.frombuffer(content.data, operand.dtype)
                .reshape(shape)[:: -1 if operand.step < 0 else 1]
                .T
            )
        if operand.dtype.itemsize < 4:
            values = values.astype(np.int32 if operand.dtype.kind == "i" else np.float32)
        if operand.operation == CONJUGATE:
            values = values.conj()
        return values.T if operand.operation else values

    def write(self, operand: Matrix, values: Any) -> None:
        if (rows := self._rows_of(operand)).nbytes:
            columns = np.broadcast_to(values, (operand.rows, operand.columns)).T[
                :: -1 if operand.step < 0 else 1
            ]
            data = np.array(columns, operand.dtype, order="C").reshape(-1).view(np.uint8)
            self.transfer.write(rows, Content(data))

    def plus_scaled(self, values: Values, factor: Any, operand: Matrix) -> Values:
        """With a factor of zero the operand is not read, so it need not have been written."""
        return values + factor * self.read(operand) if factor != 0 else values


@dataclass
class Library:
    """What a cuBLAS handle stands for."""

    stream: int = 0
    has_device_scalars: bool = False

    def scalar(self, process: Process, address: int, dtype: np.dtype[Any]) -> Scalar:
        """One on the host is read at the call, and one on the device when the work runs."""
        if self.has_device_scalars:
            return lambda operands: operands.read(vector("a scalar", address, dtype, 1, 1))[0, 0]
        value = np.frombuffer(process.host.read(address, dtype.itemsize).tobytes(), dtype)[0]
        return lambda operands: value

    def submit(
        self, process: Process, compute: Callable[[Operands], None], is_waited_for: bool = False
    ) -> None:
        call = process.call

        def run(stream: Stream) -> None:
            with (
                process.transfers.operation(call, stream, is_waited_for) as transfer,
                np.errstate(all="ignore"),
            ):
                compute(Operands(process, transfer))

        stream = process.stream(self.stream)
        if is_waited_for:
            process.check_no_capture(stream)
        process.submit(stream, Work("Kernel", run))

    def reduce(self, process: Process, result: int, dtype: np.dtype[Any], compute: Scalar) -> None:
        def deliver(operands: Operands) -> None:
            if self.has_device_scalars:
                operands.write(vector("the result", result, dtype, 1, 1), compute(operands))
            else:
                process.host.write(result, np.array(compute(operands), dtype).tobytes())

        self.submit(process, deliver, is_waited_for=not self.has_device_scalars)
