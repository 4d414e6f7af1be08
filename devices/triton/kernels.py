"""Matches a Triton kernel with its `kernel.yaml`, and builds it as Triton's launcher would."""

import contextlib
import functools
import inspect
import pickle
import re
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gputool.devices.signatures import check_order, mismatch
from gputool.devices.status import KernelFault, Status
from gputool.devices.triton import compiler
from gputool.devices.triton.compiler import Compiled, Compiler, Specialisation, Target
from gputool.messages.errors import DeviceError, UsageError
from gputool.spec.languages.triton import loading
from gputool.spec.languages.triton.statements import on_a_card, unmarked
from gputool.spec.languages.triton.versions import import_triton, lacking
from gputool.spec.plan import Formal, Program

# Triton's name for each of NumPy's types.
_TYPES = {"bool": "u1", "bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}
_TYPES |= {
    f"{name}{bits}": f"{short}{bits}"
    for name, short in (("int", "i"), ("uint", "u"), ("float", "fp"))
    for bits in (8, 16, 32, 64)
}
NUMPY_TYPES = {short: name for name, short in _TYPES.items()} | {"i1": "bool"}
# How Triton says that the kernel is for a later card.
NEEDS_ANOTHER_CARD = re.compile(
    r"not supported in this architecture|requires NVIDIA SM|only supported (on|for) .*(>=|sm_?\d)"
    r"|compute capability >=",
    re.IGNORECASE,
)
_unpickled = functools.lru_cache(16)(pickle.loads)


@dataclass(frozen=True)
class _Pointer:
    """All that Triton's launcher asks of a tensor."""

    dtype: Any
    address: int

    def data_ptr(self) -> int:
        return self.address


def no_residence(formal: Formal, *_: object) -> NoReturn:
    raise mismatch(f"a kernel in Python cannot take {formal}")


@contextlib.contextmanager
def _as_faults() -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise KernelFault(Status.MACHINE_FAILED, str(error).rstrip(".")) from None
    except UsageError as error:
        raise KernelFault(Status.BUILD_FAILED, str(error)) from None


def _load(program: Program, entry: str, capability: int) -> tuple[dict[str, Any], Any]:
    """Its heuristics, and its JITFunction."""
    if program.pickled:
        heuristics, function = _unpickled(program.pickled)
        if function.__name__ == entry:
            return heuristics, function
    text = on_a_card(unmarked(program.text), capability)
    kernel = loading.load_kernel(text, program.path, program.imports, entry)
    decorators, function = loading.unwrapped(kernel, f"{program.path}: {entry}")
    return loading.heuristics_of(decorators), function


class TritonKernel:
    def __init__(self, program: Program, entry: str, target: Target) -> None:
        self.program, self._target = program, target
        self._formals = dict(program.entries)[entry]
        with _as_faults(), loading.aimed_at(target.capability) as gpu:
            self._heuristics, self._function = _load(program, entry, target.capability)
            self._compiler = Compiler(self._function, gpu, target)
        given = {name: loading.as_constant(value) for name, value in program.constants}
        self._options = loading.LAUNCH_OPTIONS | {
            name: given[name] for name in given.keys() & self._compiler.option_names
        }
        params = self._function.params
        self._given = {param.name: given[param.name] for param in params if param.name in given}
        self._listed = self._match_arguments(entry)
        self._pointee_types = [_pointee_type(formal) for formal in self._formals]

    def _match_arguments(self, entry: str) -> list[str]:
        """The name of the function's parameter for each argument that `kernel.yaml` lists."""
        listed, params = [formal.name for formal in self._formals], self._function.params
        has_value = self._given.keys() | self._heuristics.keys()
        taken = [
            param
            for param in params
            if param.name in listed or not (param.is_constexpr or param.name in has_value)
        ]
        names = [param.name for param in taken]
        declared = f"{entry}({', '.join(names)})"
        if len(listed) > len(taken) or not all(p.has_default for p in taken[len(listed) :]):
            raise mismatch(f"{len(listed)} are listed, but {declared} takes {len(taken)}")
        check_order(names, listed, declared)
        for param in params:
            if not (param.name in has_value or param.has_default or param in taken):
                advice = "Give it a value in `parameters` or `defines`"
                problem = f"{entry} has the tl.constexpr {param.name}. {advice}."
                raise KernelFault(Status.MISMATCHED, problem)
        return names[: len(listed)]

    def specialise(
        self, arguments: Sequence[Any], addresses: Sequence[int] = ()
    ) -> tuple[Specialisation, list[Any]]:
        """Also the arguments that such a build still takes. Arrays with no address are aligned."""
        values, arrays = dict(self._given), {}
        for i, (name, argument) in enumerate(zip(self._listed, arguments, strict=True)):
            if pointee := self._pointee_types[i]:
                arrays[name] = argument
                values[name] = _Pointer(pointee, addresses[i] if addresses else 0)
            else:
                # Triton's launcher gets Python numbers, so only an annotation widens a scalar.
                values[name] = np.array(argument).item()
        for name, heuristic in self._heuristics.items():
            if name not in values:
                values[name] = self._guess(name, heuristic, values)
        try:
            options = {name: values.pop(name) for name in values.keys() - self._function.arg_names}
            bound, specialisation = self._compiler.specialise(values)
            passed = [
                arrays[name] if name in arrays else np.array(value).astype(NUMPY_TYPES[kind])[()]
                for (name, value), (kind, _) in zip(bound.items(), specialisation, strict=True)
                if kind != "constexpr"
            ]
        except (TypeError, KeyError, OverflowError) as error:
            advice = "Text and types can only go to a tl.constexpr"
            raise mismatch(f"Triton cannot pass an argument ({error}). {advice}") from None
        return (*specialisation, *options.items()), passed

    def names_passed(self, specialisation: Specialisation, names: Sequence[str]) -> tuple[str, ...]:
        """Of the arguments that such a build takes, given those of all that are listed."""
        as_listed = dict(zip(self._listed, names, strict=True))
        return tuple(
            as_listed.get(param.name, param.name)
            for param, (kind, _) in zip(self._function.params, specialisation, strict=False)
            if kind != "constexpr"
        )

    def _guess(self, name: str, heuristic: Any, values: dict[str, Any]) -> Any:
        try:
            return heuristic(self._options | values)
        except Exception as error:
            problem = f"the heuristic for {name} raised {type(error).__name__}: {error}"
            raise KernelFault(Status.MISMATCHED, f"{problem}. Give {name} in `defines`.") from None

    def compile(self, specialisation: Specialisation) -> Compiled:
        # Any options that heuristics chose follow the arguments.
        count = len(self._function.params)
        options = self._options | dict(specialisation[count:])
        with _as_faults(), loading.aimed_at(self._target.capability):
            try:
                return self._compiler.compile(specialisation[:count], options)
            except (DeviceError, MemoryError):
                raise
            except Exception as error:
                raise self._failure(error) from None

    def _failure(self, error: BaseException) -> Exception:
        """Triton counts lines from the `def`, and puts the cause last."""
        if traceback.extract_tb(error.__traceback__)[-1].filename == compiler.__file__:
            return lacking(f"{type(error).__name__}: {error}")
        lines, first = inspect.getsourcelines(self._function.fn)
        first += next(i for i, line in enumerate(lines) if line.lstrip().startswith("def "))
        line = first + getattr(getattr(error, "node", None), "lineno", 1) - 1
        place = f"{Path(self._function.fn.__code__.co_filename).name}:{line}"
        while error.__cause__:
            error = error.__cause__
        cause = getattr(error, "error_message", None) or f"{type(error).__name__}: {error}"
        if NEEDS_ANOTHER_CARD.search(cause):
            problem = f"{place}: it needs a later card than sm_{self._target.capability}: {cause}"
            return KernelFault(Status.UNSUPPORTED, problem)
        return KernelFault(Status.BUILD_FAILED, f"{place}: error: {cause}")

    def is_users(self, file: str) -> bool:
        """The lines that code was inlined into come without their folders."""
        path, home = Path(file), Path(import_triton().__file__).parent
        if path.is_absolute():
            return not path.is_relative_to(home)
        return file == self.program.path.name or not (home / "language" / path.name).is_file()


def _pointee_type(formal: Formal) -> Any:
    """Triton's type for the elements of an array. None for a scalar."""
    dtype = np.dtype(formal.dtype)
    if dtype.name not in _TYPES:
        raise mismatch(f"Triton has no type for {formal}")
    if not formal.is_array:
        return None
    names = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
    return getattr(import_triton().language, names.get(dtype.name, dtype.name))
