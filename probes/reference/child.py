"""What runs in the reference's process: it calls users' functions, and checks what they return."""

import faulthandler
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import psutil
from numpy.typing import NDArray

from gputool.messages.errors import UsageError
from gputool.probes.plan.forecast import Cost
from gputool.probes.reference.outputs import flattened, with_lost_pairs
from gputool.spec.dtypes import fields_of, type_of
from gputool.spec.languages.python.functions import PythonFunction
from gputool.spec.plan import Array, Arrays, Value
from gputool.spec.scalars import unpacked
from gputool.spec.tensors import to_numpy

if TYPE_CHECKING:
    from gputool.spec.problem import Problem

Result = TypeVar("Result")
# Memory fills at a few GB/s, so a peak that lasts less than this is small.
WATCH_EVERY_S = 0.003
MAX_COMPLAINT = 2000


def measured(work: Callable[[], Result], watch_memory: bool) -> tuple[Result | None, Cost]:
    """The result is None if memory ran out."""
    faulthandler.enable()
    ended, sizes = threading.Event(), [0]

    def watch(process: psutil.Process, before: int) -> None:
        while not ended.wait(WATCH_EVERY_S):
            sizes.append(process.memory_info().rss - before)

    if watch_memory:
        this_process = psutil.Process()
        resident = this_process.memory_info().rss
        threading.Thread(target=watch, args=(this_process, resident), daemon=True).start()
    start = time.perf_counter()
    try:
        with np.errstate(all="ignore"):
            return work(), Cost(time.perf_counter() - start, max(sizes))
    except MemoryError:
        return None, Cost()
    finally:
        ended.set()
        sys.stdout.flush()


def widened(array: NDArray[Any], fully: bool = True) -> NDArray[Any]:
    """Always a copy, because a reference may work in place. A struct keeps its fields' types."""
    if array.dtype.names:
        return array.copy()
    row = type_of(array)
    return array.astype((row.widened if fully else row.computed_in).numpy, order="C")


@dataclass(frozen=True)
class Invocation:
    """What a reference is given for one case, and what it must return."""

    keywords: Mapping[str, Any]
    # It gets these only if its signature names them.
    offered: Mapping[str, Any]
    arrays: Arrays
    expected: Sequence[Array]
    aliases: Mapping[str, str]
    problem: str

    @classmethod
    def of(cls, problem: "Problem", scalars: Mapping[str, Value], arrays: Arrays) -> "Invocation":
        keywords = {**problem.all_options, **problem.scalars(scalars)}
        return cls(keywords, problem.names, arrays, problem.outputs, problem.aliases, str(problem))

    def call(self, function: PythonFunction, arrays: Arrays) -> Any:
        values = {
            k: unpacked(x) if isinstance(x, np.generic) else x for k, x in self.keywords.items()
        }
        return function.call(values | arrays, self.offered)

    def outputs(self, function: PythonFunction, arrays: Arrays) -> Arrays:
        """Each field, flat, for these `arrays` in place of its own."""
        returned = self.call(function, arrays)
        names, culprit = [a.name for a in self.expected], f"{function.where}: {function.name}"
        own_fields = np.dtype(self.expected[0].dtype).names or ()
        if isinstance(returned, dict) and (len(names) > 1 or set(returned) != set(own_fields)):
            returned = {self.aliases.get(name, name): value for name, value in returned.items()}
        elif len(names) == 1:
            returned = {names[0]: returned}
        if not isinstance(returned, dict) or set(returned) != set(names):
            found = list(returned) if isinstance(returned, dict) else type(returned).__name__
            raise UsageError(f"{culprit} must return a dict with the keys {names}, not {found}.")
        flat: Arrays = {}
        for array in self.expected:
            fields = _fields(returned[array.name], np.dtype(array.dtype), array.name, culprit)
            for field in array.fields:
                _check_shape(fields[field.name], field, culprit, self.problem)
                fields[field.name] = _comparable(fields[field.name], field)
            flat |= flattened(array, fields)
        return with_lost_pairs(flat)


def outputs_of(function: PythonFunction, call: Invocation, fully: bool = True) -> Arrays:
    """Unless `fully` widened, floats come as kernels compute on them."""
    return call.outputs(
        function, {name: widened(array, fully) for name, array in call.arrays.items()}
    )


def complaint_of(check: PythonFunction, call: Invocation, outputs: Arrays) -> str:
    """What `check` finds wrong with a kernel's outputs. Empty if nothing."""
    arrays = {f"{name}_before" if name in outputs else name: x for name, x in call.arrays.items()}
    arrays |= outputs
    for output, stored in call.aliases.items():
        arrays[output], arrays[stored] = arrays[stored], arrays[f"{stored}_before"]
    try:
        said = call.call(check, {name: widened(array) for name, array in arrays.items()})
    except UsageError as error:
        if not isinstance(error.__cause__, AssertionError):
            raise
        said = str(error.__cause__).strip() or str(error).partition(". It was given")[0]
    if said is not None and not (isinstance(said, str) and said):
        wanted = "Return None if the outputs are right, or else text that says what is wrong"
        raise UsageError(f"{check.where}: {check.name} returned {repr(said)[:40]}. {wanted}.")
    return (said or "")[:MAX_COMPLAINT]


def inputs_from(generator: PythonFunction, keywords: Mapping[str, Any], inputs: Arrays) -> Arrays:
    """The random `inputs`, with those that the generator makes in their place."""
    inputs = {name: array.copy() for name, array in inputs.items()}
    made, culprit = generator(**{**keywords, **inputs}), f"{generator.where}: {generator.name}"
    if not isinstance(made, dict):
        raise UsageError(f"{generator.where}: must return a dict of arrays by name.")
    wanted = ", ".join(f"{key}{list(array.shape)}" for key, array in inputs.items())
    for name, values in made.items():
        if name not in inputs:
            raise UsageError(f"{generator.where}: returned {name}. The inputs are {wanted}.")
        targets = fields_of(inputs[name], name)
        for field, part in _fields(values, inputs[name].dtype, name, culprit).items():
            if part.shape != targets[field].shape:
                got = f"{field}{list(part.shape)}"
                raise UsageError(f"{generator.where}: returned {got}. The inputs are {wanted}.")
            targets[field][...] = part
    return inputs


def _fields(value: Any, dtype: np.dtype[Any], name: str, culprit: str) -> Arrays:
    """A struct may come as a structured array, or as a dict of its fields."""
    if not dtype.names:
        numbers = _numbers(value, name, culprit, dtype.kind == "c")
        return fields_of(np.asarray(numbers, np.complex128 if dtype.kind == "c" else None), name)
    present = value if isinstance(value, dict) else getattr(value, "dtype", np.dtype(int)).names
    if set(present or ()) != set(dtype.names):
        wanted = f"a structured array or a dict with the fields {list(dtype.names)}"
        raise UsageError(f"{culprit} returned {str(value)[:40]} for {name}. Return {wanted}.")
    parts = (_fields(value[n], dtype[n].base, f"{name}.{n}", culprit) for n in dtype.names)
    return {field: array for part in parts for field, array in part.items()}


def _check_shape(result: NDArray[Any], array: Array, culprit: str, problem: str) -> None:
    if np.squeeze(result).shape != tuple(extent for extent in array.shape if extent != 1):
        raise UsageError(
            f"{culprit} returned shape {list(result.shape)} for {array.name}, which has "
            f"shape {list(array.shape)} in {problem}. Correct one of the two."
        )


def _comparable(result: NDArray[Any], array: Array) -> NDArray[Any]:
    row = type_of(array)
    if row.is_float or result.dtype.kind not in "biu":
        return result.astype(np.bool_ if row.name == "bool" else np.float64, copy=False)
    # An integer that wraps must be sorted as it is stored.
    return result.astype(row.numpy) if array.unordered or row.name == "bool" else result


def _numbers(value: Any, name: str, culprit: str, may_be_complex: bool) -> NDArray[Any]:
    try:
        result = to_numpy(value)
        result = widened(result) if result.dtype.isbuiltin == 2 else result
    except (ValueError, TypeError, RuntimeError, BufferError, KeyError):
        result = np.array(None)
    if not np.can_cast(result.dtype, np.clongdouble if may_be_complex else np.longdouble):
        raise UsageError(f"{culprit} returned {str(value)[:40]} for {name}. Return real numbers.")
    return result
