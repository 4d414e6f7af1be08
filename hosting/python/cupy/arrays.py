"""CuPy's array, which keeps its elements in one of NumPy's, and the passing between the two."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputool.hosting.python.arrays.storages import STORAGES, array_at, unwritten_array
from gputool.hosting.python.cupy.memory import MemoryPointer, UnownedMemory
from gputool.hosting.python.cupy.streams import Device, get_current_stream
from gputool.hosting.python.outbox import OUTBOX

NO_CONVERSION = (
    "A CuPy array does not become a NumPy array by itself. Implicit conversion is not allowed: "
    "call `.get()`."
)
_DLPACK_CUDA = 2


class OnDevice:
    """An array or a matrix. `_host` is NumPy's or SciPy's, whose memory stands for the device's."""

    __slots__ = ("__weakref__", "_host")
    _host: Any


class Call:
    """One that NumPy or SciPy does in CuPy's place."""

    def __init__(self) -> None:
        self.given: dict[int, OnDevice] = {}

    def unwrapped(self, value: Any) -> Any:
        if isinstance(value, OnDevice):
            self.given[id(value._host)] = value
            return value._host
        if type(value) in (tuple, list):
            return type(value)(map(self.unwrapped, value))
        if type(value) is slice:
            return slice(*map(self.unwrapped, (value.start, value.stop, value.step)))
        return value

    def wrapped(self, value: Any) -> Any:
        if id(value) in self.given:
            return self.given[id(value)]
        if isinstance(value, np.ndarray | np.generic):
            return over(np.asarray(value))
        if isinstance(value, tuple | list):
            items = [self.wrapped(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        if type(value) is dict:
            return {key: self.wrapped(item) for key, item in value.items()}
        if type(value).__module__.startswith("scipy.sparse."):
            from gputool.hosting.python.cupy import sparse

            return sparse.over(value)
        return value

    def follow_streams(self, name: str, waits: bool) -> None:
        arrays = (each._host for each in self.given.values() if isinstance(each, ndarray))
        get_current_stream().read_on_the_host(name, arrays, waits)


def on_the_host(
    function: Callable[..., Any], name: str, waits: bool = True, is_counted: bool = True
) -> Callable[..., Any]:
    """NumPy's or SciPy's function, for CuPy's arrays. It `waits` if CuPy's might synchronise."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        passing = Call()
        arguments = passing.unwrapped(arguments)
        keywords = {
            key: value if key == "dtype" else passing.unwrapped(value)
            for key, value in keywords.items()
        }
        passing.follow_streams(name, waits)
        if is_counted:
            OUTBOX.on_the_host[name] += 1
        # A card does not warn of a division by zero.
        with np.errstate(all="ignore"):
            return passing.wrapped(function(*arguments, **keywords))

    call.__name__ = call.__qualname__ = name.rpartition(".")[2]
    call.__module__, call.__doc__ = "cupy", function.__doc__
    return call


def refuse_host_arrays(values: Any) -> None:
    """Also in a list, as `concatenate` takes."""
    for value in values:
        if isinstance(value, np.ndarray):
            raise TypeError(f"Unsupported type {type(value)}")
        if isinstance(value, tuple | list):
            refuse_host_arrays(value)


def checked(host: NDArray[Any]) -> NDArray[Any]:
    if host.dtype.kind in "OSUMm" or host.dtype in (np.longdouble, np.clongdouble):
        raise ValueError(f"Unsupported dtype {host.dtype}")
    return host


def over(host: NDArray[Any]) -> "ndarray":
    array = object.__new__(ndarray)
    array._host = host
    return array


def _wrapping(index: Any, shape: tuple[int, ...]) -> Any:
    """CuPy takes an array of indices modulo its axis."""
    items = [np.asarray(x) if isinstance(x, list) else x for x in _as_tuple(index)]
    taken = [
        0 if x is None or x is Ellipsis else x.ndim if getattr(x, "dtype", "") == "?" else 1
        for x in items
    ]
    axis = 0
    for place, (item, axes) in enumerate(zip(items, taken, strict=True)):
        is_indices = isinstance(item, np.ndarray) and item.dtype.kind in "iu"
        if is_indices and axis < len(shape) and shape[axis]:
            items[place] = item.astype(np.intp) % shape[axis]
        axis += len(shape) - sum(taken) if item is Ellipsis else axes
    return tuple(items)


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _is_basic(index: Any) -> bool:
    return not any(isinstance(item, np.ndarray | list | tuple | bool) for item in _as_tuple(index))


def _elements_at(host: NDArray[Any], index: Any) -> Any:
    if isinstance(index, str):
        return host[index]
    if _is_basic(index):
        # With the dots, one element is a view too.
        return host[(*_as_tuple(index), ...)] if ... not in _as_tuple(index) else host[index]
    try:
        return host[index]
    except IndexError:
        return host[_wrapping(index, host.shape)]


def _assign(host: NDArray[Any], index: Any, value: Any) -> None:
    try:
        host[index] = value
    except IndexError:
        host[_wrapping(index, host.shape)] = value


def take(host: NDArray[Any], indices: Any, axis: Any = None, out: Any = None) -> Any:
    return host.take(indices, axis, out, "wrap")


def _copy(host: NDArray[Any], order: Any = "C") -> NDArray[Any]:
    return host.copy(order)


_get_items = on_the_host(_elements_at, "indexing", is_counted=False)
_set_items = on_the_host(_assign, "indexing", is_counted=False)


class ndarray(OnDevice):
    __slots__ = ()
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]
    __module__ = "cupy"
    __class_getitem__ = classmethod(lambda cls, _: cls)

    def __new__(
        cls,
        shape: Any,
        dtype: Any = float,
        memptr: MemoryPointer | None = None,
        strides: Any = None,
        order: Any = "C",
    ) -> Self:
        """As in CuPy and NumPy, a subclass overrides this and not `__init__`."""
        self, shape = object.__new__(cls), np.broadcast_shapes(shape)
        if memptr is None:
            self._host = checked(unwritten_array(shape, dtype, order or "C"))
        elif strides is None and order == "F":
            self._host = array_at(memptr.ptr, shape[::-1], dtype, None, memptr).T
        else:
            self._host = array_at(memptr.ptr, shape, dtype, strides, memptr)
        self.__array_finalize__(None)
        return self

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __array_finalize__(self, original: "ndarray | None") -> None:
        pass

    @property
    def data(self) -> MemoryPointer:
        pointer = STORAGES.pointer_to(self._host)
        start, owner = STORAGES.start_of(pointer) or pointer, STORAGES.owner_at(pointer)
        nbytes = self._host.nbytes if owner is None else owner.nbytes
        return MemoryPointer(UnownedMemory(start, nbytes, self._host), pointer - start)

    @property
    def device(self) -> Device:
        return Device(0)

    @property
    def base(self) -> "ndarray | None":
        base = self._host.base
        if not isinstance(base, np.ndarray):
            return None
        # What `empty` gives is NumPy's view of bytes that no CuPy array has.
        is_from_empty = base.base is not None and base.nbytes == self._host.nbytes
        return None if is_from_empty else over(base)

    @property
    def flat(self) -> "flatiter":
        return flatiter(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        get_current_stream().synchronize()
        pointer = STORAGES.pointer_to(self._host)
        return {**self._host.__array_interface__, "data": (pointer, False), "stream": None}

    def __dlpack__(self, *, stream: object = None, **keywords: Any) -> Any:
        """Of the host's memory, which is what PyTorch's stand-in takes for a card's."""
        STORAGES.pointer_to(self._host)
        return self._host.__dlpack__(max_version=keywords.get("max_version"))

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._host.__dlpack_device__() if "torch" in sys.modules else (_DLPACK_CUDA, 0)

    toDlpack = __dlpack__

    def get(
        self, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True
    ) -> NDArray[Any]:
        (stream or get_current_stream()).read_on_the_host("get", [self._host], True)
        if out is None:
            return _copy(self._host, order)
        self._check_like(out)
        out[...] = self._host
        return out  # type: ignore[no-any-return]

    def set(self, arr: NDArray[Any], stream: Any = None) -> None:
        self._check_like(arr)
        (stream or get_current_stream()).synchronize()
        self._host[...] = arr

    def _check_like(self, other: Any) -> None:
        if not isinstance(other, np.ndarray):
            raise TypeError("Only a numpy.ndarray can be copied to or from a cupy.ndarray")
        if other.dtype != self._host.dtype:
            raise TypeError(f"An array of {other.dtype} does not fit one of {self._host.dtype}")
        if other.shape != self._host.shape:
            raise ValueError(f"Shape mismatch: {other.shape} and {self._host.shape}")

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(NO_CONVERSION)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        from gputool.hosting.python.cupy.functions import ufunc_for

        return getattr(ufunc_for(ufunc), method)(*inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        from gputool.hosting.python.cupy.functions import counterpart_of

        if not all(issubclass(kind, ndarray) or kind is np.ndarray for kind in types):
            return NotImplemented
        counterpart = counterpart_of(function)
        return counterpart(*arguments, **keywords) if counterpart else NotImplemented

    def __getitem__(self, index: Any) -> "ndarray":
        return _get_items(self, index)  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, value: Any) -> None:
        is_hosts = isinstance(value, np.ndarray) and value.ndim
        if is_hosts and _is_basic(Call().unwrapped(index)):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        _set_items(self, index, value)

    def __len__(self) -> int:
        return len(self._host)

    def __iter__(self) -> Iterator["ndarray"]:
        if not self._host.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(len(self)))

    def __reduce__(self) -> Any:
        return over, (self.get(order="K"),)

    def view(self, dtype: Any = None, type: Any = None) -> "ndarray":
        view = object.__new__(type or ndarray)
        view._host = self._host.view(self._host.dtype if dtype is None else dtype)
        view.__array_finalize__(self)
        return view

    def scatter_add(self, index: Any, value: Any) -> None:
        on_the_host(np.add.at, "scatter_add")(self, index, value)


class flatiter:
    def __init__(self, base: ndarray) -> None:
        self.base = base

    def __getitem__(self, index: Any) -> Any:
        return on_the_host(lambda host, at: host.flat[at], "flat")(self.base, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        assign = on_the_host(lambda host, at, new: operator.setitem(host.flat, at, new), "flat")
        assign(self.base, index, value)

    def __iter__(self) -> Iterator[ndarray]:
        return iter(over(self.base._host.ravel()))

    def __len__(self) -> int:
        return int(self.base._host.size)


def forwarded(name: str, is_settable: bool = False) -> property:
    """An attribute of the host's array or matrix."""

    def get(self: OnDevice) -> Any:
        return Call().wrapped(getattr(self._host, name))

    def put(self: OnDevice, value: Any) -> None:
        setattr(self._host, name, Call().unwrapped(value))

    return property(get, put if is_settable else None)


def _as_a_value(name: str) -> Callable[..., Any]:
    """A method that brings elements to the host."""

    def method(self: ndarray, *arguments: Any) -> Any:
        get_current_stream().read_on_the_host(name.strip("_"), [self._host], True)
        return getattr(self._host, name)(*arguments)

    return method


def _operator(name: str) -> Callable[..., Any]:
    compute = on_the_host(getattr(np.ndarray, name), "arithmetic", waits=False)

    @functools.wraps(compute)
    def method(self: ndarray, *others: Any) -> Any:
        for other in others:
            if isinstance(other, np.ndarray | list | tuple):
                raise TypeError(f"Unsupported type {type(other)}")
            if not isinstance(other, ndarray | np.generic | int | float | complex):
                return NotImplemented
        return compute(self, *others)

    return method


_PLAIN = "dtype size ndim nbytes itemsize strides flags"
_RESHAPING = "reshape ravel squeeze transpose swapaxes diagonal"
_COMPUTING = """all any argmax argmin argpartition argsort choose clip compress conj conjugate
    cumprod cumsum dot flatten max mean min nonzero partition prod put repeat round searchsorted
    sort std sum trace var"""
_TO_THE_HOST = """item tolist tobytes tofile __bool__ __int__ __float__ __complex__ __index__
    __repr__ __str__ __format__"""
_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul"
_OTHER_OPERATORS = "neg pos abs invert divmod rdivmod eq ne lt le gt ge"
_OPERATORS = [
    *(prefix + name for name in _BINARY.split() for prefix in ("", "r", "i")),
    *_OTHER_OPERATORS.split(),
]
_MEMBERS: dict[str, Any] = {
    **{name: property(operator.attrgetter(f"_host.{name}")) for name in _PLAIN.split()},
    **{name: forwarded(name, True) for name in ("real", "imag", "T", "mT")},
    "shape": property(operator.attrgetter("_host.shape"), forwarded("shape", True).fset),
    "_c_contiguous": property(operator.attrgetter("_host.flags.c_contiguous")),
    "_f_contiguous": property(operator.attrgetter("_host.flags.f_contiguous")),
    **{
        name: on_the_host(getattr(np.ndarray, name), name, waits=False, is_counted=False)
        for name in (*_RESHAPING.split(), "astype", "fill", "__copy__", "__deepcopy__")
    },
    **{name: on_the_host(getattr(np.ndarray, name), name) for name in _COMPUTING.split()},
    "copy": on_the_host(_copy, "copy", waits=False, is_counted=False),
    "take": on_the_host(take, "take"),
    **{name: _as_a_value(name) for name in _TO_THE_HOST.split()},
    **{f"__{name}__": _operator(f"__{name}__") for name in _OPERATORS},
}
for _name, _member in _MEMBERS.items():
    setattr(ndarray, _name, _member)
