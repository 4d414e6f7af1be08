"""Takes a Triton function as it is in the caller's process, with all that it refers to.

Its file is not enough: a later function may have its name, and a constant may have been set since.
"""

import ast
import contextlib
import hashlib
import inspect
import io
import pickle
import re
import sys
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from gputool.messages.errors import UsageError
from gputool.source.files import TEXT, SourceText
from gputool.spec.languages.python.imports import show_source
from gputool.spec.languages.python.snapshots import is_users
from gputool.spec.languages.triton.loading import heuristics_of, unwrapped
from gputool.spec.languages.triton.statements import global_names

_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")


@dataclass(frozen=True)
class CapturedKernel:
    name: str
    # For `source`: its file or, if it is at the top of none, its text. Messages quote it.
    source: str
    # With its decorators.
    kernel: Any
    # Its heuristics and its JITFunction.
    pickled: bytes
    # Changes with any function or constant that it uses, and is the same on every machine.
    fingerprint: str


def capture(kernel: Any) -> CapturedKernel:
    decorators, function = unwrapped(kernel, "source")
    plain = function.fn
    file = Path(plain.__code__.co_filename)
    is_at_top = "." not in plain.__qualname__ and file.suffix == ".py" and file.is_file()
    source = str(file.resolve()) if is_at_top else SourceText(_standing_alone(plain))
    pickler = _Pickler(stream := io.BytesIO(), {} if is_at_top else {function: TEXT.name})
    try:
        pickler.dump((heuristics_of(decorators), function))
    except (pickle.PicklingError, TypeError) as error:
        problem = f"{plain.__name__} cannot be sent to another process: {error}"
        raise UsageError(f"source: {problem}.") from None
    fingerprint = hashlib.sha256("\n".join(pickler.described).encode()).hexdigest()
    return CapturedKernel(plain.__name__, source, kernel, stream.getvalue(), fingerprint)


def _is_triton_function(value: Any) -> bool:
    """One of `@triton.jit` or `@triton.constexpr_function`."""
    return type(value).__name__ in ("JITFunction", "ConstexprFunction")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, file_names: dict[Any, str]) -> None:
        super().__init__(stream)
        self._file_names = {id(function): name for function, name in file_names.items()}
        self.described: list[str] = []

    def reducer_override(self, value: Any) -> Any:
        if not _is_triton_function(value):
            return super().reducer_override(value)
        plain = value.fn
        home = sys.modules.get(plain.__module__)
        if home and not is_users(home) and plain.__module__.split(".")[0] == "triton":
            return getattr, (home, plain.__name__)
        options = {name: getattr(value, name) for name in _JIT_OPTIONS if hasattr(value, name)}
        scope = self._scope_of(value)
        signature = plain.__defaults__, plain.__kwdefaults__, plain.__annotations__
        self.described.append(f"{value.src}{options}{_described(signature[:2])}")
        file = self._file_names.get(id(value)) or Path(plain.__code__.co_filename).name
        text = "\n" * (_line_of_def(plain) - 1) + value.src
        return _rebuilt, (type(value), file, text, plain.__module__, signature, options, scope)

    def _scope_of(self, function: Any) -> dict[str, Any]:
        """The values of the names that it takes from around it."""
        plain, tree = function.fn, ast.parse(function.src)
        around = plain.__globals__ | dict(inspect.getclosurevars(plain).nonlocals)
        names = global_names(tree.body[0])[1] & around.keys()
        attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        return {name: self._taken(name, around[name], attributes) for name in sorted(names)}

    def _taken(self, name: str, value: Any, attributes: set[str]) -> Any:
        """Of a module of the user's, a copy with those attributes that the function names."""
        if not inspect.ismodule(value):
            self.described.append(f"{name} = {_described(value)}")
        elif is_users(value):
            copy = types.ModuleType(f"{value.__name__}, as captured")
            for attribute in sorted(attributes & vars(value).keys()):
                inner = self._taken(attribute, vars(value)[attribute], attributes - {attribute})
                setattr(copy, attribute, inner)
            return copy
        return value


def _described(value: Any) -> str:
    if _is_triton_function(value):
        # Its module's name depends on how that was started.
        return str(value.__name__)
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _line_of_def(function: Any) -> int:
    with contextlib.suppress(OSError, StopIteration):
        lines, first = inspect.getsourcelines(function)
        return first + next(i for i, line in enumerate(lines) if re.match(r"\s*def\b", line))
    return int(function.__code__.co_firstlineno)


def _rebuilt(
    kind: type,
    file: str,
    text: str,
    module: str,
    signature: tuple[Any, Any, Any],
    options: dict[str, Any],
    scope: dict[str, Any],
) -> Any:
    # A folder that does not exist, so that the text is never taken for the real file's.
    path = Path(f"/captured-{hashlib.sha256(text.encode()).hexdigest()[:16]}", file)
    show_source(path, text)
    # Running the `def` would evaluate its defaults again, so only its code is taken.
    constants = compile(text, path, "exec").co_consts
    code = [constant for constant in constants if inspect.iscode(constant)][-1]
    plain = types.FunctionType(code, scope | {"__name__": module})
    plain.__defaults__, plain.__kwdefaults__, plain.__annotations__ = signature
    return kind(plain, **options)


def _standing_alone(function: Any) -> str:
    """The text of a function that is in no file's top level, with what it takes from around it.

    That goes on the first line and at the end, so that its own lines keep their numbers. Stored
    entries have the hash of this very text.
    """
    lines, first = inspect.getsourcelines(function)
    opening = "\n" * (first - 2) + "if True:\n" if lines[0][0].isspace() else "\n" * (first - 1)
    text, around = opening + "".join(lines), inspect.getclosurevars(function).nonlocals
    around = {**function.__globals__, **around}
    used = sorted(global_names(ast.parse(text).body[0])[1] & around.keys() - {function.__name__})
    before = ["import triton", "import triton.language as tl"]
    for name, value in ((name, around[name]) for name in used):
        if inspect.ismodule(value):
            before.append(f"import {value.__name__} as {name}")
        elif hasattr(value, "fn"):
            text += "\n" + _standing_alone(value.fn)
        elif isinstance(plain := getattr(value, "value", value), int | float | str):
            before.append(
                f"{name} = {plain!r}" if plain is value else f"{name} = tl.constexpr({plain!r})"
            )
    return "; ".join(before) + (text if text[0] == "\n" else f"\n{text}")
