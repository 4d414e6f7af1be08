"""Runs what a Triton kernel needs of its file, and reads its decorators."""

import ast
import contextlib
import functools
import importlib
import re
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gputool.messages.errors import DeviceError, UsageError
from gputool.spec.conditions import Autotuning
from gputool.spec.languages.python.functions import Imports, run_module
from gputool.spec.languages.triton.statements import needed_for, with_first_imports
from gputool.spec.languages.triton.versions import import_triton, lacking
from gputool.spec.plan import Value

# What every launch is given besides the function's own arguments, with Triton's defaults.
LAUNCH_OPTIONS = {"num_warps": 4, "num_stages": 3}
# The rest of what a `triton.Config` holds.
RARE_OPTIONS = {"num_ctas": 1, "maxnreg": None}
# Text in `kernel.yaml` that stands for one of Python's constants, or one of Triton's types.
SPELT_CONSTANT = re.compile(r"None|True|False|tl\.\w+", re.ASCII)


@contextlib.contextmanager
def aimed_at(capability: int) -> Iterator[Any]:
    """Answers a file that asks which GPU it has, without starting Triton's own driver."""
    triton = import_triton()
    try:
        compiler = importlib.import_module("triton.backends.compiler")
        target, drivers = compiler.GPUTarget("cuda", capability, 32), triton.runtime.driver
        # Asking for the active driver would start it.
        before = dict(vars(drivers))
        drivers.set_active(
            SimpleNamespace(get_current_target=lambda: target, get_benchmarker=lambda: None)
        )
    except (ImportError, AttributeError, TypeError) as error:
        raise lacking(error) from None
    try:
        yield target
    finally:
        vars(drivers).update(before)


def load_kernel(
    text: str, path: Path, imports: Imports, entry: str, keeps_autotune: bool = False
) -> Any:
    """With its decorators."""
    needed = functools.partial(needed_for, path=path, entry=entry, keeps_autotune=keeps_autotune)
    try:
        try:
            module = run_module(path, needed(text), imports, text)
        except ModuleNotFoundError:
            module = run_module(path, needed(with_first_imports(text, path)), imports, text)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise _explained(error, path, entry) from None
    return vars(module).get(entry)


def _explained(error: BaseException, path: Path, entry: str) -> Exception:
    """What another module raises, as for want of a GPU, says nothing about the kernel."""
    frames = traceback.extract_tb(error.__traceback__)
    line = next((f":{frame.lineno}" for frame in frames if frame.filename == str(path)), "")
    problem = f"{path.name}{line}: {entry} needs this, and it raised {error!r}"
    if isinstance(error, ModuleNotFoundError):
        return DeviceError(f"{problem}. Install it, or add its folder to PYTHONPATH.")
    if isinstance(error, ImportError) or frames[-1].filename != str(path):
        return DeviceError(f"{problem} in {frames[-1].filename}, line {frames[-1].lineno}.")
    return UsageError(problem)


def unwrapped(kernel: Any, name: str) -> tuple[list[Any], Any]:
    """Its decorators, outermost first, and the JITFunction under them."""
    decorators = []
    while not isinstance(kernel, import_triton().JITFunction):
        if not hasattr(kernel, "fn"):
            raise UsageError(f"{name} is not a @triton.jit function, or TRITON_INTERPRET is set.")
        decorators.append(kernel)
        kernel = kernel.fn
    return decorators, kernel


def heuristics_of(decorators: Sequence[Any]) -> dict[str, Any]:
    return {
        name: heuristic
        for layer in decorators
        for name, heuristic in getattr(layer, "values", {}).items()
    }


def autotuned(kernel: Any, name: str) -> tuple[dict[str, list[Value]], list[str]]:
    """The parameters and the constraints that leave just the configurations of @triton.autotune."""
    decorators, function = unwrapped(kernel, name)
    configs = [config for layer in decorators for config in getattr(layer, "configs", ())]
    rare = [
        option
        for option, usual in RARE_OPTIONS.items()
        if any(getattr(config, option, usual) != usual for config in configs)
    ]
    settings = [
        config.kwargs | {option: getattr(config, option) for option in (*LAUNCH_OPTIONS, *rare)}
        for config in configs
    ]
    defaults = {param.name: param.default for param in function.params if param.has_default}
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    rows = [[as_value((defaults | setting).get(name)) for name in names] for setting in settings]
    values = {name: list(dict.fromkeys(row[i] for row in rows)) for i, name in enumerate(names)}
    return values, _only(rows, names, values)


def autotuning_of(kernel: Any, name: str) -> Autotuning | None:
    """None where there are no trial runs, or where a hook of the user's prepares them."""
    decorators, function = unwrapped(kernel, name)
    tuner = next((layer for layer in decorators if hasattr(layer, "configs")), None)
    if tuner is None or len(tuner.configs) < 2:
        return None
    has_hook = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
    if has_hook or any(config.pre_hook for config in tuner.configs):
        return None
    parameters = tuple(param.name for param in function.params if not param.is_constexpr)
    return Autotuning(parameters, frozenset(tuner.reset_to_zero), frozenset(tuner.restore_value))


def as_constant(value: Value) -> Any:
    if not (isinstance(value, str) and SPELT_CONSTANT.fullmatch(value)):
        return value
    if value.startswith("tl."):
        return getattr(import_triton().language, value.removeprefix("tl."), value)
    return ast.literal_eval(value)


def as_value(constant: Any) -> Value:
    """As `kernel.yaml` would spell it."""
    language = import_triton().language
    constant = constant.value if isinstance(constant, language.constexpr) else constant
    if isinstance(constant, language.dtype):
        return f"tl.{constant.codegen_name()}"
    if isinstance(constant, bool):
        return int(constant)
    return constant if isinstance(constant, Value) else str(constant)


def _only(
    rows: Sequence[Sequence[Value]], names: Sequence[str], values: dict[str, list[Value]]
) -> list[str]:
    """Each value rules on the next: one short condition for each start that the rows have."""
    conditions = []
    for i, name in enumerate(names):
        for start in dict.fromkeys(tuple(row[:i]) for row in rows):
            allowed = list(dict.fromkeys(row[i] for row in rows if tuple(row[:i]) == start))
            if len(allowed) < len(values[name]):
                others = [
                    f"{earlier} != {value!r}"
                    for earlier, value in zip(names, start, strict=False)
                    if len(values[earlier]) > 1
                ]
                choices = [f"{name} == {value!r}" for value in allowed]
                conditions.append(" or ".join([*others, *choices]))
    return conditions
