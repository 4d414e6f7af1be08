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


def define(**keys: Any) -> KernelSpec:
    """A kernel for `verify`, `tune`, `bench` and `load`, from the keys of `kernel.yaml`.

    `source` is text, with a `language`, or a Path. Functions may be callables, and types NumPy's.
    """
    return spec_from_mapping(_as_yaml(keys), Path(DEFINED), RUNTIMES, DEFINED)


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
