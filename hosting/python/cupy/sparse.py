"""`cupyx.scipy.sparse`, over SciPy's matrices. As in CuPy, their indices have 32 bits."""

import operator
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from gputool.hosting.python.cupy.arrays import (
    NO_CONVERSION,
    Call,
    OnDevice,
    forwarded,
    on_the_host,
    refuse_host_arrays,
)

_TYPES = "?fdFD"


def over(host: Any) -> "spmatrix":
    kind = _KINDS.get(host.format, csr_matrix)
    matrix = object.__new__(kind)
    matrix._host = host if type(host) is kind.host_class else kind.host_class(host)
    matrix._narrow()
    return matrix


class spmatrix(OnDevice):
    __array_priority__, __array_ufunc__, ndim = 101, None, 2
    __hash__ = None  # type: ignore[assignment]
    format: ClassVar[str]
    host_class: ClassVar[Any]

    def __init__(self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> None:
        if isinstance(arg1, np.ndarray):
            raise ValueError("Unsupported initializer format")
        given, shape = Call().unwrapped(arg1), shape and tuple(map(int, shape))
        if isinstance(given, tuple) and len(given) == 3:
            refuse_host_arrays(arg1)
            self._host = self._of_parts(*given, shape, dtype, copy)
        else:
            is_hosts = scipy.sparse.issparse(arg1)
            self._host = self.host_class(given, shape=shape, dtype=dtype, copy=copy or is_hosts)
        if self._host.dtype.char not in _TYPES:
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self._narrow()

    def _of_parts(
        self, data: Any, indices: Any, indptr: Any, shape: Any, dtype: Any, copy: bool
    ) -> Any:
        """SciPy would look at the indices, which a kernel may not have written yet."""
        if shape is None:
            return self.host_class((data, indices, indptr), dtype=dtype, copy=copy)
        host = self.host_class(shape)
        host.data = data.astype(dtype or data.dtype, copy=copy)
        host.indices, host.indptr = (part.astype(np.int32, copy=copy) for part in (indices, indptr))
        return host

    def _narrow(self) -> None:
        host = self._host
        for name in {"csr": ("indices", "indptr"), "csc": ("indices", "indptr")}.get(
            self.format, ("row", "col") if self.format == "coo" else ("offsets",)
        ):
            if getattr(host, name).dtype != np.int32:
                setattr(host, name, getattr(host, name).astype(np.int32))

    def get(self, stream: object = None) -> Any:
        return self._host.copy()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_host":
            raise AttributeError(name)
        if callable(member := getattr(self._host, name)):
            return on_the_host(member, f"sparse.{name}")
        return Call().wrapped(member)

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(NO_CONVERSION)

    def __reduce__(self) -> Any:
        return over, (self.get(),)

    def __repr__(self) -> str:
        return repr(self._host)

    def __iter__(self) -> Any:
        return map(over, self._host)


def _operator(name: str) -> Any:
    compute = on_the_host(lambda host, *others: getattr(host, name)(*others), "sparse arithmetic")

    def method(self: spmatrix, *others: Any) -> Any:
        if any(isinstance(other, np.ndarray) or scipy.sparse.issparse(other) for other in others):
            return NotImplemented
        return compute(self, *others)

    return method


_OPERATORS = """add radd sub rsub mul rmul imul truediv itruediv matmul rmatmul pow neg abs
    eq ne lt le gt ge bool"""
_PARTS = "data indices indptr row col offsets has_canonical_format has_sorted_indices _shape"
for _name in _OPERATORS.split():
    setattr(spmatrix, f"__{_name}__", _operator(f"__{_name}__"))
for _name in ("getitem", "setitem"):
    setattr(spmatrix, f"__{_name}__", on_the_host(getattr(operator, _name), "sparse indexing"))
for _name in _PARTS.split():
    setattr(spmatrix, _name, forwarded(_name, is_settable=True))


class csr_matrix(spmatrix):
    format, host_class = "csr", scipy.sparse.csr_matrix


class csc_matrix(spmatrix):
    format, host_class = "csc", scipy.sparse.csc_matrix


class coo_matrix(spmatrix):
    format, host_class = "coo", scipy.sparse.coo_matrix


class dia_matrix(spmatrix):
    format, host_class = "dia", scipy.sparse.dia_matrix


_KINDS = {kind.format: kind for kind in (csr_matrix, csc_matrix, coo_matrix, dia_matrix)}


def _test_for(kind: type) -> Any:
    return lambda value: isinstance(value, kind)


OWN = {
    **{kind.__name__: kind for kind in (spmatrix, *_KINDS.values())},
    **{f"isspmatrix_{name}": _test_for(kind) for name, kind in _KINDS.items()},
    **dict.fromkeys(("issparse", "isspmatrix"), _test_for(spmatrix)),
}
