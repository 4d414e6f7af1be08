"""cuBLASLt's product, with its bias and its activation."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gputool.hosting.server.calls.operands import Library, Matrix, Operands, dtype_of, matrix
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import require
from gputool.hosting.server.process import Process

# The bits of an epilogue.
RELU, BIAS, GELU = 2, 4, 32


@dataclass
class Description:
    scale: np.dtype[Any]
    # By their names, as they follow CUBLASLT_MATMUL_DESC_.
    attributes: dict[str, int] = field(default_factory=dict)


class Layout(NamedTuple):
    dtype: np.dtype[Any]
    rows: int
    columns: int
    step: int

    def at(self, name: str, address: int, operation: int = 0) -> Matrix:
        return matrix(name, address, self.dtype, (self.rows, self.columns), self.step)._replace(
            operation=operation
        )


class Preference:
    """There is one method, and it needs no workspace."""


@handles("cublasLtMatmulDescCreate")
def create(process: Process, result: int, compute_type: int, scale_type: int) -> None:
    process.host.put_word(result, process.handle_for(Description(dtype_of(process, scale_type))))


@handles("cublasLtMatmulDescSetAttribute")
def set_attribute(process: Process, handle: int, attribute: int, value: int, nbytes: int) -> None:
    name = process.interface.name_of("cublasLtMatmulDescAttributes", attribute) or ""
    number = int.from_bytes(process.host.read(value, nbytes).tobytes(), "little")
    process.held(handle, Description, "description").attributes[
        name.removeprefix("CUBLASLT_MATMUL_DESC_")
    ] = number


@handles("cublasLtMatrixLayoutCreate")
def create_layout(
    process: Process, result: int, data_type: int, rows: int, columns: int, step: int
) -> None:
    process.host.put_word(
        result, process.handle_for(Layout(dtype_of(process, data_type), rows, columns, step))
    )


@handles("cublasLtMatmulPreferenceCreate")
def create_preference(process: Process, result: int) -> None:
    process.host.put_word(result, process.handle_for(Preference()))


@handles("cublasLtMatmulPreferenceSetAttribute")
def set_preference(process: Process, handle: int, *value: int) -> None:
    process.held(handle, Preference, "preference")


@handles(
    "cublasLtMatmulDescDestroy", "cublasLtMatrixLayoutDestroy", "cublasLtMatmulPreferenceDestroy"
)
def destroy(process: Process, handle: int) -> None:
    process.destroy(handle, object, "description")


@handles("cublasLtMatmulAlgoGetHeuristic")
def methods(process: Process, *arguments: int) -> None:
    *_, results, count = arguments
    process.host.put(results, "cublasLtMatmulHeuristicResult_t", {"wavesCount": 1})
    process.host.put(count, "int", 1)


def _activated(values: Any, epilogue: int) -> Any:
    if epilogue & GELU:
        return values / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (values + 0.044715 * values**3)))
    return np.maximum(values, 0) if epilogue & RELU else values


@handles("cublasLtMatmul")
def multiply(process: Process, handle: int, description: int, alpha: int, *arguments: int) -> None:
    a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, *_, stream = arguments
    process.held(handle, Library, "handle")
    how, library = process.held(description, Description, "description"), Library(stream)
    layouts = [
        process.held(each, Layout, "layout") for each in (a_layout, b_layout, c_layout, d_layout)
    ]
    left = layouts[0].at("A", a, how.attributes.get("TRANSA", 0))
    right = layouts[1].at("B", b, how.attributes.get("TRANSB", 0))
    addend, result = layouts[2].at("C", c), layouts[3].at("D", d)
    epilogue, bias_address = (
        how.attributes.get("EPILOGUE", 0),
        how.attributes.get("BIAS_POINTER", 0),
    )
    bias = matrix("the bias", bias_address, result.dtype, (result.rows, 1), max(result.rows, 1))
    scale, factor = (
        library.scalar(process, alpha, how.scale),
        library.scalar(process, beta, how.scale),
    )

    def compute(operands: Operands) -> None:
        x, y = operands.read(left), operands.read(right)
        fits = x.shape[1] == y.shape[0] and (x.shape[0], y.shape[1]) == (
            result.rows,
            result.columns,
        )
        require(
            fits, f"the shapes {x.shape} and {y.shape} do not give {(result.rows, result.columns)}"
        )
        values = operands.plus_scaled(scale(operands) * (x @ y), factor(operands), addend)
        operands.write(
            result,
            _activated(operands.plus_scaled(values, int(bool(epilogue & BIAS)), bias), epilogue),
        )

    library.submit(process, compute)
