"""cuBLAS's products and its routines on vectors, computed by NumPy."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gputool.hosting.server.calls import copies
from gputool.hosting.server.calls.operands import (
    Library,
    Matrix,
    Operands,
    Scalar,
    dtype_of,
    matrix,
    vector,
)
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import require
from gputool.hosting.server.process import Process
from gputool.hosting.server.transfers import Rows

VERSION = 120400
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
_BY_LETTER = {"S": "float32", "D": "float64", "C": "complex64", "Z": "complex128", "H": "float16"}
# The type of alpha and beta, by how the name of a type to compute in starts.
_SCALES = {"16F": "float16", "32F": "float32", "64F": "float64", "32I": "int32"}
Product = tuple[Matrix, Matrix, Matrix]


def _each(letters: str, routine: str) -> list[str]:
    return [f"cublas{letter}{routine}" for letter in letters]


def _opened(process: Process, handle: int) -> tuple[Library, np.dtype[Any]]:
    """Also the type that the letter in the routine's name stands for."""
    letter = process.call.name.removeprefix("cublas").removeprefix("I")[0].upper()
    return process.held(handle, Library, "handle"), np.dtype(_BY_LETTER[letter])


@handles("cublasCreate", "cublasLtCreate")
def create(process: Process, result: int) -> None:
    process.host.put_word(result, process.handle_for(Library()))


@handles("cublasDestroy", "cublasLtDestroy")
def destroy(process: Process, handle: int) -> None:
    process.destroy(handle, Library, "handle")
    if process.call.name == "cublasDestroy":
        process.timeline.wait_for_all()


@handles("cublasGetVersion")
def version(process: Process, handle: int, result: int) -> None:
    process.host.put(result, "int", VERSION)


@handles("cublasSetStream")
def set_stream(process: Process, handle: int, stream: int) -> None:
    process.held(handle, Library, "handle").stream = stream


@handles("cublasGetStream")
def get_stream(process: Process, handle: int, result: int) -> None:
    process.host.put_word(result, process.held(handle, Library, "handle").stream)


@handles("cublasSetPointerMode")
def set_pointer_mode(process: Process, handle: int, mode: int) -> None:
    process.held(handle, Library, "handle").has_device_scalars = bool(mode)


@handles("cublasGetPointerMode")
def get_pointer_mode(process: Process, handle: int, result: int) -> None:
    process.host.put(result, "int", process.held(handle, Library, "handle").has_device_scalars)


@handles("cublasSetMathMode", "cublasSetWorkspace")
def set_hint(process: Process, handle: int, *values: int) -> None:
    """A card may be less exact for them, and need not be."""
    process.held(handle, Library, "handle")


@handles("cublasSetMatrix", "cublasGetMatrix")
def move_matrix(
    process: Process,
    rows: int,
    columns: int,
    size: int,
    source: int,
    source_step: int,
    target: int,
    target_step: int,
) -> None:
    require(
        min(rows, columns) >= 0 and min(size, source_step, target_step) > 0,
        "a size or a step is not positive",
    )
    sides = (
        Rows(at, rows * size, columns, step * size)
        for at, step in ((target, target_step), (source, source_step))
    )
    kind = HOST_TO_DEVICE if "Set" in process.call.name else DEVICE_TO_HOST
    process.submit(
        process.stream(0),
        copies.copying(process, next(sides), next(sides), kind, is_synchronous=True),
    )


@handles("cublasSetVector", "cublasGetVector")
def move_vector(process: Process, length: int, *rest: int) -> None:
    move_matrix(process, 1, length, *rest)


# ---- Products
def _multiply(
    process: Process,
    library: Library,
    alpha: Scalar,
    beta: Scalar,
    products: Callable[[Operands], Iterable[Product]],
) -> None:
    def compute(operands: Operands) -> None:
        scale, factor = alpha(operands), beta(operands)
        for a, b, c in products(operands):
            product = (
                scale * (operands.read(a) @ operands.read(b))
                if scale != 0
                else np.zeros((c.rows, c.columns))
            )
            operands.write(c, operands.plus_scaled(product, factor, c))

    library.submit(process, compute)


@handles("cublasGemmStridedBatchedEx")
def general_product(process: Process, *arguments: int) -> None:
    handle, a_op, b_op, m, n, k, alpha, *sides, batches, compute_type, _ = arguments
    a, a_type, lda, a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride = sides
    types = [dtype_of(process, each) for each in (a_type, b_type, c_type)]
    if name := process.interface.name_of("cublasComputeType", compute_type):
        scale = np.dtype(_SCALES[name.removeprefix("CUBLAS_COMPUTE_")[:3]])
    else:
        scale = dtype_of(process, compute_type)
    first = (
        matrix("A", a, types[0], (m, k), lda, a_op),
        matrix("B", b, types[1], (k, n), ldb, b_op),
        matrix("C", c, types[2], (m, n), ldc),
    )
    scale = types[2] if types[2].kind == "c" else scale
    _strided(
        process,
        process.held(handle, Library, "handle"),
        scale,
        alpha,
        beta,
        first,
        (a_stride, b_stride, c_stride),
        batches,
    )


def _strided(
    process: Process,
    library: Library,
    scale: np.dtype[Any],
    alpha: int,
    beta: int,
    first: Product,
    strides: tuple[int, ...],
    batches: int,
) -> None:
    def products(operands: Operands) -> Iterable[Product]:
        for i in range(batches):
            a, b, c = (each.moved(i * stride) for each, stride in zip(first, strides, strict=True))
            yield a, b, c

    _multiply(
        process,
        library,
        library.scalar(process, alpha, scale),
        library.scalar(process, beta, scale),
        products,
    )


@handles("cublasGemmEx")
def one_general_product(process: Process, *arguments: int) -> None:
    general_product(
        process, *arguments[:10], 0, *arguments[10:13], 0, *arguments[13:17], 0, 1, *arguments[17:]
    )


def _product_of(dtype: np.dtype[Any], shape: tuple[int, ...], sides: tuple[int, ...]) -> Product:
    (a_op, b_op, m, n, k), (a, lda, b, ldb, c, ldc) = shape, sides
    return (
        matrix("A", a, dtype, (m, k), lda, a_op),
        matrix("B", b, dtype, (k, n), ldb, b_op),
        matrix("C", c, dtype, (m, n), ldc),
    )


@handles(*_each("SDCZH", "gemmStridedBatched"))
def strided_products(process: Process, handle: int, *arguments: int) -> None:
    alpha, a, lda, a_stride, b, ldb, b_stride, beta, c, ldc, c_stride, batches = arguments[5:]
    library, dtype = _opened(process, handle)
    first = _product_of(dtype, arguments[:5], (a, lda, b, ldb, c, ldc))
    _strided(process, library, dtype, alpha, beta, first, (a_stride, b_stride, c_stride), batches)


@handles(*_each("SDCZH", "gemm"))
def product(process: Process, *arguments: int) -> None:
    strided_products(process, *arguments[:9], 0, *arguments[9:11], 0, *arguments[11:], 0, 1)


@handles(*_each("SDCZH", "gemmBatched"))
def listed_products(process: Process, handle: int, *arguments: int) -> None:
    alpha, a, lda, b, ldb, beta, c, ldc, batches = arguments[5:]
    library, dtype = _opened(process, handle)

    def products(operands: Operands) -> Iterable[Product]:
        tables = (
            vector("a list of matrices", table, np.dtype(np.uint64), batches, 1)
            for table in (a, b, c)
        )
        for x, y, z in zip(*(operands.read(table)[0].tolist() for table in tables), strict=True):
            yield _product_of(dtype, arguments[:5], (x, lda, y, ldb, z, ldc))

    _multiply(
        process,
        library,
        library.scalar(process, alpha, dtype),
        library.scalar(process, beta, dtype),
        products,
    )


@handles(*_each("SDCZ", "gemv"))
def matrix_times_vector(
    process: Process, handle: int, operation: int, m: int, n: int, *arguments: int
) -> None:
    alpha, a, lda, x, incx, beta, y, incy = arguments
    library, dtype = _opened(process, handle)
    require(incx and incy, "a vector's step is 0")
    shape = (n, m) if operation else (m, n)
    left, right = (
        matrix("A", a, dtype, shape, lda, operation),
        vector("x", x, dtype, shape[1], incx),
    )
    result = vector("y", y, dtype, shape[0], incy)
    scale, factor = library.scalar(process, alpha, dtype), library.scalar(process, beta, dtype)

    def compute(operands: Operands) -> None:
        row = scale(operands) * (operands.read(right) @ operands.read(left).T)
        operands.write(result, operands.plus_scaled(row, factor(operands), result))

    library.submit(process, compute)


@handles(*_each("SD", "ger"))
def outer_product(
    process: Process, handle: int, m: int, n: int, alpha: int, *arguments: int
) -> None:
    x, incx, y, incy, a, lda = arguments
    library, dtype = _opened(process, handle)
    column, row = vector("x", x, dtype, m, incx), vector("y", y, dtype, n, incy)
    result, scale = matrix("A", a, dtype, (m, n), lda), library.scalar(process, alpha, dtype)
    library.submit(
        process,
        lambda on: on.write(
            result, on.read(result) + scale(on) * (on.read(column).T @ on.read(row))
        ),
    )


@handles(*_each("SDCZ", "geam"))
def matrix_sum(
    process: Process, handle: int, a_op: int, b_op: int, m: int, n: int, *arguments: int
) -> None:
    alpha, a, lda, beta, b, ldb, c, ldc = arguments
    library, dtype = _opened(process, handle)
    first, second = (
        matrix("A", a, dtype, (m, n), lda, a_op),
        matrix("B", b, dtype, (m, n), ldb, b_op),
    )
    result = matrix("C", c, dtype, (m, n), ldc)
    scale, factor = library.scalar(process, alpha, dtype), library.scalar(process, beta, dtype)

    def compute(operands: Operands) -> None:
        part = operands.plus_scaled(np.zeros((m, n), dtype), scale(operands), first)
        operands.write(result, operands.plus_scaled(part, factor(operands), second))

    library.submit(process, compute)


# ---- Vectors
def _pair(
    dtype: np.dtype[Any], n: int, x: int, incx: int, y: int, incy: int
) -> tuple[Matrix, Matrix]:
    return vector("x", x, dtype, n, incx), vector("y", y, dtype, n, incy)


@handles(*_each("SDCZ", "axpy"))
def add_scaled(process: Process, handle: int, n: int, alpha: int, *vectors: int) -> None:
    library, dtype = _opened(process, handle)
    (x, y), scale = _pair(dtype, n, *vectors), library.scalar(process, alpha, dtype)
    library.submit(process, lambda on: on.write(y, on.plus_scaled(on.read(y), scale(on), x)))


@handles(*_each("SDCZ", "scal"))
def scale(process: Process, handle: int, n: int, alpha: int, address: int, step: int) -> None:
    library, dtype = _opened(process, handle)
    x, factor = (
        vector("x", address, dtype, n if step > 0 else 0, step),
        library.scalar(process, alpha, dtype),
    )
    library.submit(process, lambda on: on.write(x, factor(on) * on.read(x)))


@handles(*_each("SDCZ", "copy"))
def copy(process: Process, handle: int, n: int, *vectors: int) -> None:
    library, dtype = _opened(process, handle)
    x, y = _pair(dtype, n, *vectors)
    library.submit(process, lambda on: on.write(y, on.read(x)))


@handles(*_each("SDCZ", "swap"))
def swap(process: Process, handle: int, n: int, *vectors: int) -> None:
    library, dtype = _opened(process, handle)
    x, y = _pair(dtype, n, *vectors)

    def compute(operands: Operands) -> None:
        first = operands.read(x).copy()
        operands.write(x, operands.read(y))
        operands.write(y, first)

    library.submit(process, compute)


@handles(*_each("SD", "rot"))
def rotate(process: Process, handle: int, n: int, *arguments: int) -> None:
    library, dtype = _opened(process, handle)
    x, y = _pair(dtype, n, *arguments[:4])
    cosine, sine = (library.scalar(process, address, dtype) for address in arguments[4:])

    def compute(operands: Operands) -> None:
        first, second, c, s = (
            operands.read(x).copy(),
            operands.read(y),
            cosine(operands),
            sine(operands),
        )
        operands.write(x, c * first + s * second)
        operands.write(y, c * second - s * first)

    library.submit(process, compute)


@handles(*_each("SD", "dot"))
def dot(process: Process, handle: int, n: int, *arguments: int) -> None:
    library, dtype = _opened(process, handle)
    x, y = _pair(dtype, n, *arguments[:4])
    library.reduce(process, arguments[4], dtype, lambda on: on.read(x)[0] @ on.read(y)[0])


def _place_of(find: Callable[[Any], Any]) -> Callable[[Any], int]:
    """BLAS counts from 1, and has 0 for an empty vector."""
    return lambda x: int(find(abs(x.real) + abs(x.imag))) + 1 if x.size else 0


_REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "nrm2": lambda x: np.linalg.norm(x.astype(np.float64)),
    "asum": lambda x: abs(x).sum(),
    "amax": _place_of(np.argmax),
    "amin": _place_of(np.argmin),
}


@handles(*_each("SD", "nrm2"), *_each("SD", "asum"))
@handles(*(f"cublasI{letter}{routine}" for letter in "sdcz" for routine in ("amax", "amin")))
def reduce(process: Process, handle: int, n: int, address: int, step: int, result: int) -> None:
    library, dtype = _opened(process, handle)
    x, routine = vector("x", address, dtype, n if step > 0 else 0, step), process.call.name[-4:]
    result_type = np.dtype(np.int32) if routine in ("amax", "amin") else dtype
    library.reduce(process, result, result_type, lambda on: _REDUCTIONS[routine](on.read(x)[0]))
