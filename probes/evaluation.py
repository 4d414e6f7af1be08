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

from gputool.spec.dtypes import type_of
from gputool.spec.errors import UsageError
from gputool.spec.functions import PythonFunction
from gputool.spec.plan import Array

if TYPE_CHECKING:
    from gputool.spec.problem import Problem

Result = TypeVar("Result")
Arrays = dict[str, NDArray[Any]]
# Memory fills at a few GB/s, so a peak that lasts less than this is small.
WATCH_EVERY_S = 0.003


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    peak_bytes: float = 0.0


def measured(work: Callable[[], Result], watch_memory: bool) -> tuple[Result | None, Cost]:
    """The result is None if memory ran out."""
    faulthandler.enable()
    ended, sizes = threading.Event(), [0]

    def watch(process: psutil.Process, before: int) -> None:
        while not ended.wait(WATCH_EVERY_S):
            sizes.append(process.memory_info().rss - before)

    if watch_memory:
        own = psutil.Process()
        threading.Thread(target=watch, args=(own, own.memory_info().rss), daemon=True).start()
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
    """Always a copy, because a reference may work in place."""
    row = type_of(array)
    return array.astype((row.widened if fully else row.computed_in).numpy, order="C")


@dataclass(frozen=True)
class Invocation:
    """What a reference is given for one case, and what it must return."""

    keywords: Mapping[str, Any]
    arrays: Arrays
    expected: Sequence[Array]
    aliases: Mapping[str, str]
    problem: str

    @classmethod
    def of(cls, problem: "Problem", scalars: Mapping[str, float], arrays: Arrays) -> "Invocation":
        values = {name: value.item() for name, value in problem.scalars(scalars).items()}
        outputs = [array for array in problem.arrays if array.role != "in"]
        return cls({**problem.options, **values}, arrays, outputs, problem.aliases, str(problem))

    def outputs(self, function: PythonFunction, arrays: Arrays) -> Arrays:
        """Each flat, for these `arrays` in place of its own."""
        returned = function(**{**self.keywords, **arrays})
        names, culprit = [a.name for a in self.expected], f"{function.where}: {function.name}"
        if isinstance(returned, dict):
            returned = {self.aliases.get(name, name): value for name, value in returned.items()}
        elif len(names) == 1:
            returned = {names[0]: returned}
        if not isinstance(returned, dict) or set(returned) != set(names):
            found = list(returned) if isinstance(returned, dict) else type(returned).__name__
            raise UsageError(f"{culprit} must return a dict with the keys {names}, not {found}.")
        flat = {}
        for array in self.expected:
            result = _numbers(returned[array.name], array.name, culprit)
            if np.squeeze(result).shape != tuple(extent for extent in array.shape if extent != 1):
                raise UsageError(
                    f"{culprit} returned shape {list(result.shape)} for {array.name}, which has "
                    f"shape {list(array.shape)} in {self.problem}. Correct one of the two."
                )
            is_float = type_of(array).is_float
            flat[array.name] = np.asarray(result, np.float64 if is_float else None).reshape(-1)
        return flat


def outputs_of(function: PythonFunction, call: Invocation, fully: bool = True) -> Arrays:
    """Unless `fully` widened, floats come as kernels compute on them."""
    return call.outputs(function, {name: widened(one, fully) for name, one in call.arrays.items()})


def inputs_from(generator: PythonFunction, keywords: Mapping[str, Any], inputs: Arrays) -> Arrays:
    """The random `inputs`, with those that the generator makes in their place."""
    made = generator(**{**keywords, **inputs})
    if not isinstance(made, dict):
        raise UsageError(f"{generator.where}: must return a dict of arrays by name.")
    for name, values in made.items():
        values = _numbers(values, name, f"{generator.where}: {generator.name}")
        if name not in inputs or values.shape != inputs[name].shape:
            wanted = ", ".join(f"{key}{list(array.shape)}" for key, array in inputs.items())
            got = f"{name}{list(values.shape)}"
            raise UsageError(f"{generator.where}: returned {got}. The inputs are {wanted}.")
        inputs[name] = np.ascontiguousarray(values, inputs[name].dtype)
    return inputs


def _numbers(value: Any, name: str, culprit: str) -> NDArray[Any]:
    try:
        result = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        result = np.array(None)
    if result.dtype.kind not in "biuf":
        raise UsageError(f"{culprit} returned {str(value)[:40]} for {name}. Return real numbers.")
    return result
