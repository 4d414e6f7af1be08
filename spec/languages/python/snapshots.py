"""Pickles a function with the user's own modules as they are in memory, and not on disk.

A test may have patched a constant or a helper, and another process would import the original.
"""

import contextlib
import importlib
import inspect
import io
import sys
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from gputool.spec.languages.python.imports import is_installed


def is_users(module: types.ModuleType | None) -> bool:
    file = getattr(module, "__file__", None) or ""
    is_ours = getattr(module, "__name__", "").partition(".")[0] in ("gputool", "triton")
    return file.endswith(".py") and not is_ours and not is_installed(file)


def _names_in(code: types.CodeType) -> set[str]:
    """The globals and the attributes that it names."""
    inner = (_names_in(constant) for constant in code.co_consts if inspect.iscode(constant))
    return set(code.co_names).union(*inner)


def _stand_in(name: str) -> types.ModuleType:
    """It gets the attributes that were named. For any other, it imports the module."""
    module = types.ModuleType(f"{name}, as captured")

    def imported(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(importlib.import_module(name), attribute)

    vars(module)["__getattr__"] = imported
    return module


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if inspect.ismodule(value) and is_users(value):
            named = {name: vars(value)[name] for name in sorted(self._names & vars(value).keys())}
            return _stand_in, (value.__name__,), named
        if not inspect.isfunction(value):
            return super().reducer_override(value)
        self._names |= _names_in(value.__code__)
        home = sys.modules.get(value.__module__)
        if not is_users(home) or value.__module__ in cloudpickle.list_registry_pickle_by_value():
            return super().reducer_override(value)
        cloudpickle.register_pickle_by_value(home)
        try:
            return super().reducer_override(value)
        finally:
            cloudpickle.unregister_pickle_by_value(home)


def snapshot(function: Callable[..., Any]) -> bytes | None:
    """None if it uses what only an import can make again, such as a lock or a loaded library."""
    stream = io.BytesIO()
    with contextlib.suppress(Exception):
        _Pickler(stream).dump(function)
        return stream.getvalue()
    return None
