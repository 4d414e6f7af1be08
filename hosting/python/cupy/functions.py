"""CuPy's array functions, which are NumPy's but for where the two differ."""

import functools
import importlib
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.hosting.python.arrays.storages import array_at, unwritten_array
from gputool.hosting.python.cupy import arrays
from gputool.hosting.python.cupy.arrays import (
    Call,
    OnDevice,
    checked,
    ndarray,
    on_the_host,
    over,
    refuse_host_arrays,
)

# Of NumPy's names, those that CuPy does not have.
_NUMPY_ONLY = """False_ ScalarType True_ asmatrix block bmat busday_count busday_offset
    busdaycalendar bytes_ char character clongdouble complex256 core ctypeslib datetime64
    datetime_as_string datetime_data einsum_path emath errstate f2py flexible float128 frompyfunc
    fromregex get_include getbufsize geterr geterrcall info is_busday isnat little_endian longdouble
    ma matrix memmap ndenumerate nditer nested_iters object_ rec recarray record sctypeDict
    setbufsize seterr seterrcall show_runtime str_ strings test timedelta64 typecodes void"""
NUMPY_ONLY = frozenset(_NUMPY_ONLY.split())
# These take no array from the host. Others call its methods or copy it, or take it as a shape.
_DEVICE_ONLY = """append bincount column_stack concatenate convolve correlate cross dot dstack
    hstack inner interp isin kron lexsort linalg.lstsq linalg.solve outer searchsorted stack
    tensordot vdot vstack where"""
_DEVICE_ONLY_FIRST = ("fft.", "scipy.fft.", "scipy.ndimage.")
# They only make or arrange arrays, so the summary leaves them out.
_ARRANGING = """arange broadcast_arrays broadcast_to copy expand_dims eye full full_like identity
    moveaxis ones ones_like ravel reshape squeeze swapaxes transpose zeros zeros_like atleast_1d
    atleast_2d atleast_3d ascontiguousarray asfortranarray"""
# Their results are Python's or NumPy's own values in CuPy too.
_OF_THE_HOST = """broadcast_shapes can_cast common_type get_printoptions iscomplexobj isfortran
    isrealobj isscalar iterable min_scalar_type ndim result_type set_printoptions shape size"""
# These take an array for its type, as NumPy does with anything that has a `dtype`.
_OF_TYPES = ("issubdtype", "promote_types")
# These call a function of the user's, which takes and gives CuPy's arrays.
_CALLING_BACK = ("apply_along_axis", "apply_over_axes", "piecewise")
# NumPy gives a Python number for these.
_GIVING_ARRAYS = ("allclose", "array_equal", "array_equiv", "count_nonzero")
_OLDER_NAMES = {
    **{"product": "prod", "cumproduct": "cumprod", "alltrue": "all", "sometrue": "any"},
    **{"in1d": "isin", "trapz": "trapezoid", "round_": "round", "fromDlpack": "from_dlpack"},
    **{"float_": "float64", "complex_": "complex128", "cfloat": "complex128"},
    **{"NaN": "nan", "NAN": "nan", "Inf": "inf", "Infinity": "inf", "infty": "inf", "PINF": "inf"},
}


class ufunc:
    def __init__(self, host: Any) -> None:
        self._host, self.__name__ = host, host.__name__
        self._call = on_the_host(host, host.__name__, waits=False)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, np.ndarray | list):
                raise TypeError(f"Unsupported type {type(argument)}")
        refuse_host_arrays([keywords.get("out")])
        return self._call(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._host, name)
        return on_the_host(member, f"{self.__name__}.{name}") if callable(member) else member


ufunc_for = functools.cache(ufunc)


class _Indexed:
    """As `mgrid` is."""

    def __init__(self, host: Any, name: str) -> None:
        self._index = on_the_host(host.__getitem__, name, is_counted=False)

    def __getitem__(self, index: Any) -> Any:
        return self._index(index)


def _without_wrapping(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*Call().unwrapped(arguments), **keywords)

    return call


def _refusing_host_arrays(function: Callable[..., Any], count: int | None) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        refuse_host_arrays(arguments[:count])
        return function(*arguments, **keywords)

    return call


def _calling_back(host: Callable[..., Any]) -> Callable[..., Any]:
    def for_numpy(given: Any) -> Any:
        if isinstance(given, list):
            return list(map(for_numpy, given))
        if not callable(given):
            return given
        return lambda *values, **named: Call().unwrapped(given(*Call().wrapped(values), **named))

    return lambda *arguments, **keywords: host(*map(for_numpy, arguments), **keywords)


def in_place_of(host: Any, name: str) -> Any:
    """CuPy's form of something of NumPy's or SciPy's. `name` is as in linalg.norm."""
    if isinstance(host, np.ufunc):
        return ufunc_for(host)
    if name in ("mgrid", "ogrid", "r_", "c_"):
        return _Indexed(host, name)
    if isinstance(host, type) or not callable(host) or name in _OF_TYPES:
        return host
    if name in _OF_THE_HOST.split() or name.endswith("fast_len"):
        return _without_wrapping(host)
    if name in _GIVING_ARRAYS:
        return on_the_host(lambda *given, **named: np.asarray(host(*given, **named)), name)
    if name in _CALLING_BACK:
        return on_the_host(_calling_back(host), name)
    is_arranging = name in _ARRANGING.split()
    function = on_the_host(host, name, waits=not is_arranging, is_counted=not is_arranging)
    if name in _DEVICE_ONLY.split():
        return _refusing_host_arrays(function, None)
    return _refusing_host_arrays(function, 1) if name.startswith(_DEVICE_ONLY_FIRST) else function


def from_numpy(name: str) -> Any:
    """Raises AttributeError as CuPy would."""
    if name in NUMPY_ONLY or not hasattr(np, _OLDER_NAMES.get(name, name)):
        raise AttributeError(f"module 'cupy' has no attribute '{name}'")
    if name in _OLDER_NAMES:
        return getattr(sys.modules["cupy"], _OLDER_NAMES[name])
    return in_place_of(getattr(np, name), name)


def counterpart_of(function: Any) -> Any:
    """What NumPy's function hands a CuPy array to. None if CuPy has no such function."""
    module = importlib.import_module(function.__module__.replace("numpy", "cupy", 1))
    return getattr(module, function.__name__, None)


def _shared_with(foreign: Any) -> NDArray[Any] | None:
    """The memory of another library's device array."""
    torch = sys.modules.get("torch")
    if torch and isinstance(foreign, torch.Tensor):
        with torch._C.DisableTorchFunction():
            return np.from_dlpack(foreign.detach())
    if (layout := getattr(foreign, "__cuda_array_interface__", None)) is None:
        return None
    address, strides = layout["data"][0], layout.get("strides")
    return array_at(address, layout["shape"], layout["typestr"], strides, foreign)


def array(
    obj: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    *,
    blocking: bool = False,
) -> ndarray:
    passing = Call()
    host = passing.unwrapped(obj)
    if not isinstance(obj, OnDevice):
        shared = _shared_with(obj)
        host, copy = (host, True) if shared is None else (shared, copy)
    passing.follow_streams("array", waits=False)
    with np.errstate(all="ignore"):
        made = np.array(host, dtype, copy=copy or None, order=order or "K", ndmin=ndmin)
    if not made.dtype.isnative:
        made = made.astype(made.dtype.newbyteorder())
    return passing.wrapped(checked(made))  # type: ignore[no-any-return]


def asarray(a: Any, dtype: Any = None, order: Any = None, **keywords: Any) -> ndarray:
    return array(a, dtype, keywords.get("copy"), order)


def from_dlpack(tensor: Any, **keywords: Any) -> ndarray:
    return asarray(tensor) if hasattr(tensor, "data_ptr") else over(np.from_dlpack(tensor))


def asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, **_: Any) -> Any:
    if isinstance(a, ndarray) or hasattr(a, "__cuda_array_interface__"):
        return asarray(a).get(stream, order, out)
    return np.asarray(a, order=order)


def empty(shape: Any, dtype: Any = float, order: Any = "C") -> ndarray:
    return ndarray(Call().unwrapped(shape), dtype, order=order)


def empty_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: object = None, shape: Any = None
) -> ndarray:
    like = np.empty_like(Call().unwrapped(a), dtype, order, False, shape)
    memory = unwritten_array(like.size, like.dtype)
    return over(np.ndarray(like.shape, like.dtype, memory, strides=like.strides))


def get_array_module(*values: Any) -> Any:
    return sys.modules["cupy"] if any(isinstance(x, OnDevice) for x in values) else np


def fuse(*functions: Any, **keywords: Any) -> Any:
    """The function stays as it is, and each of its operations runs on NumPy."""
    return functions[0] if functions else lambda function: function


_MEMOS: list[dict[Any, Any]] = []


def memoize(for_each_device: bool = False) -> Callable[[Any], Any]:
    def decorator(function: Callable[..., Any]) -> Callable[..., Any]:
        _MEMOS.append(memo := {})

        @functools.wraps(function)
        def remembered(*arguments: Any, **keywords: Any) -> Any:
            if (key := (arguments, frozenset(keywords.items()))) not in memo:
                memo[key] = function(*arguments, **keywords)
            return memo[key]

        return remembered

    return decorator


def clear_memo() -> None:
    for memo in _MEMOS:
        memo.clear()


def _copy_to(dst: Any, src: Any, casting: Any = "same_kind", where: Any = None) -> None:
    np.copyto(dst, src, casting, True if where is None else where)


def _put(a: Any, ind: Any, v: Any, mode: Any = "wrap") -> None:
    np.put(a, ind, v, mode)


def shares_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    test = np.may_share_memory if max_work == "MAY_SHARE_BOUNDS" else np.shares_memory
    return bool(test(*Call().unwrapped((a, b))))


def may_share_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    return shares_memory(a, b, max_work or "MAY_SHARE_BOUNDS")


def _broadcast_to(array: Any, shape: Any) -> Any:
    """CuPy has no read-only arrays."""
    view = np.broadcast_to(array, shape)
    return np.lib.stride_tricks.as_strided(array, view.shape, view.strides)


class broadcast:
    def __init__(self, *given: Any) -> None:
        self.shape = np.broadcast_shapes(*(getattr(each, "shape", ()) for each in given))
        self.nd, self.size = len(self.shape), math.prod(self.shape)
        self.values = tuple(
            over(_broadcast_to(each._host, self.shape)) if isinstance(each, ndarray) else each
            for each in given
        )


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    """CuPy only asks that `out` has the right size."""
    if out is None:
        return np.dot(a, b)
    out[...] = np.reshape(np.dot(a, b), out.shape)
    return out


# Those that are not simply NumPy's.
OWN = {
    **{each.__name__: each for each in (array, asarray, from_dlpack, asnumpy, empty, empty_like)},
    **{each.__name__: each for each in (get_array_module, fuse, memoize, clear_memo)},
    **{each.__name__: each for each in (shares_memory, may_share_memory)},
    **{"ndarray": ndarray, "ufunc": ufunc, "flatiter": arrays.flatiter, "asanyarray": asarray},
    "broadcast": broadcast,
    "dot": in_place_of(_dot, "dot"),
    "take": on_the_host(arrays.take, "take"),
    "put": on_the_host(_put, "put"),
    "copyto": on_the_host(_copy_to, "copyto", is_counted=False),
    "broadcast_to": in_place_of(_broadcast_to, "broadcast_to"),
    "fromfunction": lambda function, shape, dtype=float, **keywords: function(
        *over(np.indices(shape, dtype)), **keywords
    ),
    **{"NINF": -np.inf, "NZERO": -0.0, "PZERO": 0.0},
    **{name: getattr(np.exceptions, name) for name in np.exceptions.__all__},
}
