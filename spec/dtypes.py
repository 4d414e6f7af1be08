"""The table of data types. A new one is a row here."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gputool.messages.errors import UsageError


@dataclass(frozen=True)
class DType:
    # Also its name in the module that defines it.
    name: str
    # How each language spells it.
    opencl: str
    cuda: str
    portable: str
    # For a float, the type in which kernels compute on it, and a NaN that no arithmetic produces.
    arithmetic: str | None = None
    poison: int = 0x5A
    # The flag of a device that can store it, unless all can.
    needs: str | None = None
    # Where HIP's spelling is not CUDA's.
    hip: str | None = None
    # Imported only for a kernel that has the type.
    module: str = "numpy"

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        found: np.dtype[Any] = np.dtype(getattr(importlib.import_module(self.module), self.name))
        return found

    @property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    @property
    def is_float(self) -> bool:
        """Whether it is one real number that rounds. A complex number is two of those."""
        return self.arithmetic is not None

    @property
    def computed_in(self) -> "DType":
        return DTYPES[self.arithmetic or self.name]

    @property
    def is_storage(self) -> bool:
        return self.computed_in is not self

    @property
    def widened(self) -> "DType":
        """As a reference gets it."""
        wide = "complex128" if self.numpy.kind == "c" else "float64" if self.is_float else self.name
        return DTYPES[wide]

    @functools.cached_property
    def info(self) -> Any:
        library = importlib.import_module(self.module)
        return (library.finfo if self.is_float else library.iinfo)(self.numpy)

    @functools.cached_property
    def limits(self) -> tuple[Any, Any]:
        """The lowest and the highest finite value."""
        if self.numpy.kind == "b":
            return 0, 1
        number = float if self.is_float else int
        return number(self.info.min), number(self.info.max)

    @property
    def roundoff(self) -> float:
        return float(self.info.eps) / 2 if self.is_float else 0.0

    @functools.cached_property
    def has_infinity(self) -> bool:
        return self.is_float and bool(np.isinf(np.array(np.inf).astype(self.numpy)))

    def guard(self, rng: np.random.Generator, count: int, with_nan: bool) -> NDArray[Any]:
        """Values that differ from place to place, so that a copy from guard to guard shows."""
        if not self.is_float:
            return rng.integers(1, 128, count * self.itemsize, np.uint8).view(self.numpy)
        if with_nan:
            payloads = rng.integers(1, 256, count).astype(f"u{self.itemsize}")
            return np.asarray(bits(np.full(count, np.nan, self.numpy)) | payloads).view(self.numpy)
        magnitudes = rng.uniform(300, 900, count) * min(1, self.limits[1] / 1000)
        return np.asarray(magnitudes * rng.choice([-1, 1], count), self.numpy)


def _small_float(name: str, bits_as: str, cuda: str, hip: str, poison: int) -> DType:
    """OpenCL has no such type, so its kernels take the bits."""
    portable = f"unsigned {bits_as}"
    return DType(name, f"u{bits_as}", cuda, portable, "float32", poison, None, hip, "ml_dtypes")


_TABLE = (
    DType("float16", "half", "half", "half", "float32", 0x7EAD),
    DType("float32", "float", "float", "float", "float32", 0x7FDEADBE),
    DType("float64", "double", "double", "double", "float64", 0x7FFDEADBEEFDEADB, needs="fp64"),
    DType("int8", "char", "signed char", "signed char"),
    DType("int16", "short", "short", "short"),
    DType("int32", "int", "int", "int"),
    DType("int64", "long", "long long", "int64"),
    DType("uint8", "uchar", "unsigned char", "unsigned char"),
    DType("uint16", "ushort", "unsigned short", "unsigned short"),
    DType("uint32", "uint", "unsigned int", "unsigned int"),
    DType("uint64", "ulong", "unsigned long long", "uint64"),
    DType("bool", "bool", "bool", "bool"),
    DType("complex64", "float2", "float2", "float2"),
    DType("complex128", "double2", "double2", "double2"),
    _small_float("bfloat16", "short", "__nv_bfloat16", "__hip_bfloat16", 0x7FDE),
    _small_float("float8_e4m3fn", "char", "__nv_fp8_e4m3", "__hip_fp8_e4m3", 0xFF),
    _small_float("float8_e5m2", "char", "__nv_fp8_e5m2", "__hip_fp8_e5m2", 0xFD),
)
DTYPES = {row.name: row for row in _TABLE}
# The type of an argument: a row's NumPy type, or a structured one. NumPy's own may be named.
Element = str | np.dtype[Any]


def type_of(array: Any) -> DType:
    """Of anything with a `dtype` that is not a struct."""
    return _row(array.dtype)


@functools.cache
def _row(dtype: Element) -> DType:
    return DTYPES[dtype if isinstance(dtype, str) else dtype.name]


def fields_of(array: NDArray[Any], name: str = "") -> dict[str, NDArray[Any]]:
    """Views of the real numbers in an array, by names such as `y`, `z.imag` and `w.scale`."""
    if array.dtype.kind == "c":
        return {f"{name}.real": array.real, f"{name}.imag": array.imag}
    if array.dtype.names is None:
        return {name: array}
    parts = (fields_of(array[field], f"{name}.{field}") for field in array.dtype.names)
    return {path: view for part in parts for path, view in part.items()}


@functools.cache
def rows_of(dtype: Element) -> tuple[DType, ...]:
    """The type of each field."""
    return tuple(map(type_of, fields_of(np.empty(0, dtype)).values()))


@functools.cache
def grain_of(dtype: Element) -> DType:
    """What the memory around such an array is made of. A struct's size need not divide it."""
    return DTYPES["uint8"] if np.dtype(dtype).names else rows_of(dtype)[0]


def has_floats(dtype: Element) -> bool:
    return any(row.is_float for row in rows_of(dtype))


def dtype_name(dtype: DTypeLike | None) -> str | None:
    try:
        return dtype if dtype is None or isinstance(dtype, str) else np.dtype(dtype).name
    except TypeError:
        raise UsageError(f"{dtype!r} is not a NumPy dtype. Give one, or its name.") from None


def bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")
