"""The parameters of an ElementwiseKernel or a ReductionKernel, and how arrays are given to them.

Each array goes as a pointer and plain integers, so findings name it and `--capture` describes it.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputool.hosting.python.arrays.storages import unwritten_array
from gputool.hosting.python.cupy.arrays import ndarray, over
from gputool.hosting.python.cupy.functions import asarray
from gputool.hosting.python.cupy.type_names import get_typename

if TYPE_CHECKING:
    from gputool.hosting.python.arrays.launching import Argument

_HEADERS = "".join(
    f"#include <cupy/{name}>\n"
    for name in ("complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h")
)


class ParameterInfo(NamedTuple):
    name: str
    # None where a letter stands for the type.
    dtype: np.dtype[Any] | None
    ctype: str
    raw: bool
    is_const: bool


def parameters_in(text: str, is_const: bool) -> tuple[ParameterInfo, ...]:
    parameters = []
    for declaration in text.split(",") if text.strip() else ():
        if len(words := declaration.split()) < 2 or set(words[:-2]) - {"raw", "_non_const"}:
            raise ValueError(f"Syntax error: {declaration}")
        kind, name = words[-2:]
        dtype = None if len(kind) == 1 else np.dtype(kind)
        ctype = kind if dtype is None else get_typename(dtype)
        is_fixed = is_const and "_non_const" not in words
        parameters.append(ParameterInfo(name, dtype, ctype, "raw" in words[:-2], is_fixed))
    return tuple(parameters)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f'Invalid kernel name: "{name}"')


def headers_for(*code: str) -> str:
    """The standard library takes long to read, and few kernels use it."""
    return _HEADERS + "#include <cupy/cuda_workaround.h>\n" * any("std::" in x for x in code)


def on_the_device(argument: Any) -> Any:
    """A CuPy array, or a number."""
    if isinstance(argument, ndarray | np.generic | int | float | complex):
        return argument
    if hasattr(argument, "__cuda_array_interface__") or hasattr(argument, "data_ptr"):
        return asarray(argument)
    raise TypeError(f"Unsupported type {type(argument)}")


def decided_types(
    inputs: Sequence[ParameterInfo], outputs: Sequence[ParameterInfo], arguments: Sequence[Any]
) -> dict[str, np.dtype[Any]]:
    """For each `ctype`. Only arrays decide what a letter stands for."""
    if not all(isinstance(output, ndarray) for output in arguments[len(inputs) :]):
        raise TypeError("Output arguments type must be cupy.ndarray")
    everything = (*inputs, *outputs)
    types = {each.ctype: each.dtype for each in everything if each.dtype is not None}
    for parameter, argument in zip(everything, arguments, strict=False):
        if isinstance(argument, ndarray):
            given = argument._host.dtype
            if given != (wanted := types.setdefault(parameter.ctype, given)):
                raise TypeError(f"Type is mismatched. {parameter.name} {given} {wanted}")
    for parameter in everything:
        if parameter.ctype not in types:
            raise KeyError(parameter.ctype)
    return types


def broadcast_shape(parameters: Sequence[ParameterInfo], arguments: Sequence[Any]) -> Any:
    """None if no array decides it."""
    shapes = {
        argument._host.shape
        for parameter, argument in zip(parameters, arguments, strict=False)
        if isinstance(argument, ndarray) and not parameter.raw
    }
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), None)


def outputs_for(
    parameters: Sequence[ParameterInfo], given: Sequence[Any], types: Any, shape: tuple[int, ...]
) -> list[ndarray]:
    if not given:
        return [over(unwritten_array(shape, types[each.ctype])) for each in parameters]
    for parameter, output in zip(parameters, given, strict=True):
        if not parameter.raw and output._host.shape != shape:
            raise ValueError("Out shape is mismatched")
    return list(given)


class Form(NamedTuple):
    """All that a kernel's text depends on, of one argument."""

    is_array: bool
    ndim: int = 0
    is_contiguous: bool = True


class Operand(NamedTuple):
    parameter: ParameterInfo
    form: Form

    @property
    def _extents(self) -> list[str]:
        """Its parameters. Those of an array that is not raw are the loop's own."""
        count = self.form.ndim if self.parameter.raw else 0
        return [f"{self.parameter.name}_extent{axis}_" for axis in range(count)]

    @property
    def _strides(self) -> list[str]:
        count = 0 if self.form.is_contiguous else self.form.ndim
        return [f"{self.parameter.name}_stride{axis}_" for axis in range(count)]

    @property
    def _element(self) -> str:
        return "const " * self.parameter.is_const + self.parameter.ctype

    def declarations(self) -> list[str]:
        if not self.form.is_array:
            return [f"{self._element} {self.parameter.name}"]
        numbers = (f"long long {name}" for name in (*self._extents, *self._strides))
        return [f"{self._element} *{self.parameter.name}", *numbers]

    def setting_up(self, loop_extents: Sequence[str], is_named: bool) -> str:
        """Declares `_raw_NAME`. It is a plain pointer, unless more is needed or `is_named`."""
        name, ctype, (is_array, ndim, is_contiguous) = *self.parameter[0:3:2], self.form
        if not is_array:
            return ""
        if is_contiguous and not (self.parameter.raw or is_named):
            return f"{self._element} *const _raw_{name} = {name};"
        kind = "const " * self.parameter.is_const + f"CArray<{ctype}, {ndim}, {is_contiguous:d}, 1>"
        if not ndim:
            return f"{kind} _raw_{name}(({ctype} *){name});"
        extents = self._extents or loop_extents
        steps = self._strides or [" * ".join([*extents[axis + 1 :], "1"]) for axis in range(ndim)]
        strides = ", ".join(f"{step} * (long long)sizeof({ctype})" for step in steps)
        return (
            f"const long long _{name}_shape[] = {{{', '.join(extents)}}}, "
            f"_{name}_strides[] = {{{strides}}}; "
            f"{kind} _raw_{name}(({ctype} *){name}, _{name}_shape, _{name}_strides);"
        )

    def raw_binding(self) -> str:
        name = self.parameter.name
        return f"auto &{name} = _raw_{name};" if self.form.is_array and self.parameter.raw else ""

    def binding(self, flat_index: str, indexer: str, reference: str = "&") -> str:
        """Declares its element of this turn of the loop."""
        name = self.parameter.name
        if self.parameter.raw or not self.form.is_array:
            return ""
        index = flat_index if self.form.is_contiguous else f"{indexer}.get()"
        return f"{self._element} {reference}{name} = _raw_{name}[{index}];"


class Passing:
    """The forms of a call's arguments, and what its launch is given for them."""

    def __init__(self, types: dict[str, np.dtype[Any]]) -> None:
        self._types = types
        self.forms: list[Form] = []
        self.values: list[Argument] = []

    def add(self, parameter: ParameterInfo, value: Any) -> None:
        from gputool.hosting.python.arrays.launching import NamedArray

        if not isinstance(value, np.ndarray):
            self.forms.append(Form(False))
            self.values.append(_converted(value, self._types[parameter.ctype]))
            return
        self.forms.append(form := Form(True, value.ndim, value.flags.c_contiguous))
        self.values.append(NamedArray(parameter.name, value))
        self.add_integers(value.shape if parameter.raw else ())
        if not form.is_contiguous:
            self.add_integers([stride // value.itemsize for stride in value.strides])

    def add_integers(self, numbers: Sequence[int]) -> None:
        self.values += [number.to_bytes(8, "little", signed=True) for number in numbers]

    @property
    def key(self) -> object:
        return *self.forms, *self._types.values()

    def typedefs(self) -> str:
        letters = (name for name in self._types if len(name) == 1)
        return "".join(f"typedef {get_typename(self._types[x])} {x};\n" for x in letters)


def _converted(number: Any, dtype: np.dtype[Any]) -> bytes:
    if type(number) is int and dtype.kind in "iu":
        # It raises if the number does not fit.
        return np.array(number, dtype).tobytes()
    with np.errstate(all="ignore"):
        return np.asarray(number).astype(dtype).tobytes()


def spread(
    parameters: Sequence[ParameterInfo], arguments: Sequence[Any], shape: tuple[int, ...]
) -> list[Any]:
    """NumPy's array for each CuPy array, broadcast unless it is raw."""

    def host_of(parameter: ParameterInfo, argument: Any) -> Any:
        if not isinstance(argument, ndarray):
            return argument
        host: NDArray[Any] = argument._host
        return host if parameter.raw or host.shape == shape else np.broadcast_to(host, shape)

    return list(map(host_of, parameters, arguments))
