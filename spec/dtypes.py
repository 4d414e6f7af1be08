"""The table of data types. A new one is a row here."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gputool.spec.errors import UsageError


@dataclass(frozen=True)
class DType:
    # Also NumPy's name for it.
    name: str
    # How each language spells it. HIP's is CUDA's.
    opencl: str
    cuda: str
    portable: str
    # For a float, the type in which kernels compute on it, and a NaN that no arithmetic produces.
    arithmetic: str | None = None
    poison: int = 0x5A
    # The flag of a device that can store it, unless all can.
    needs: str | None = None

    def spelt_in(self, language: str) -> str:
        return {"opencl": self.opencl, "portable": self.portable}.get(language, self.cuda)

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    @property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    @property
    def is_float(self) -> bool:
        """Whether it rounds, and has NaN and infinities."""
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
        return DTYPES["float64"] if self.is_float else self

    @functools.cached_property
    def info(self) -> Any:
        return np.finfo(self.numpy) if self.is_float else np.iinfo(self.numpy)

    @property
    def roundoff(self) -> float:
        return float(self.info.eps) / 2 if self.is_float else 0.0

    @property
    def specials(self) -> dict[str, float]:
        """By the name of the case that tries each."""
        return {"nan": np.nan, "inf": np.inf, "negative-inf": -np.inf} if self.is_float else {}

    def guard(self, rng: np.random.Generator, count: int, with_nan: bool) -> NDArray[Any]:
        """Values that differ from place to place, so that a copy from guard to guard shows."""
        if not self.is_float:
            return rng.integers(1, 128, count * self.itemsize, np.uint8).view(self.numpy)
        if with_nan:
            payloads = rng.integers(1, 256, count).astype(f"u{self.itemsize}")
            return np.asarray(bits(np.full(count, np.nan, self.numpy)) | payloads).view(self.numpy)
        return np.asarray(rng.uniform(300, 900, count) * rng.choice([-1, 1], count), self.numpy)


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
)
DTYPES = {row.name: row for row in _TABLE}


def type_of(array: Any) -> DType:
    """Of a NumPy array, or of anything whose `dtype` is a name."""
    return _row(array.dtype)


@functools.cache
def _row(dtype: Any) -> DType:
    return DTYPES[getattr(dtype, "name", dtype)]


def dtype_name(dtype: DTypeLike | None) -> str | None:
    try:
        return dtype if dtype is None or isinstance(dtype, str) else np.dtype(dtype).name
    except TypeError:
        raise UsageError(f"{dtype!r} is not a NumPy dtype. Give one, or its name.") from None


def bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")
