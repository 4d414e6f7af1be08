"""`gputool.define`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gputool.devices.runtimes import RUNTIMES
from gputool.spec.commands import DEFINED
from gputool.spec.errors import UsageError
from gputool.spec.loader import spec_from_mapping
from gputool.spec.model import KernelSpec
from gputool.spec.schema import SourceText
from gputool.spec.triton_source import standing_alone


def define(**keys: Any) -> KernelSpec:
    """A kernel for `verify`, `tune`, `bench` and `load`, from the keys of `kernel.yaml`.

    `source` is text, with a `language`, or a Path, or a @triton.jit function. Functions may be
    callables, and types NumPy's.
    """
    if hasattr(keys.get("source"), "fn"):
        keys = _of_triton(keys["source"]) | {k: x for k, x in keys.items() if k != "source"}
    return spec_from_mapping(_as_yaml(keys), Path(DEFINED), RUNTIMES, DEFINED)


def _of_triton(function: Any) -> dict[str, Any]:
    """Workers read it from its file, or from its text if it is at the top of no file."""
    while hasattr(function, "fn"):
        function = function.fn
    file, name = function.__code__.co_filename, function.__name__
    keys = {"name": name, "entry": name, "language": "triton"}
    if "." not in function.__qualname__ and Path(file).suffix == ".py" and Path(file).is_file():
        return keys | {"source": Path(file).resolve()}
    return keys | {"source": standing_alone(function)}


def _as_yaml(value: Any, key: object = None) -> Any:
    if key == "source" and isinstance(value, str):
        if "(" not in value:
            raise UsageError(
                f"{DEFINED}: source: {value!r} has no kernel. For a file, give a Path."
            )
        return SourceText(value)
    if isinstance(value, Mapping):
        # The keys of these are the user's names.
        is_named = key in ("sizes", "options", "parameters", "defines", "derived", "structs")
        inner = "structs" if is_named or key == "value" else None
        return {name: _as_yaml(item, inner or name) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_as_yaml(item, "value" if key in ("value", "structs") else None) for item in value]
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return os.fspath(value) if isinstance(value, os.PathLike) else value
