"""`gputool.define`."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gputool.devices.runtimes import RUNTIMES
from gputool.messages.commands import DEFINED
from gputool.messages.errors import UsageError
from gputool.source.files import SourceText
from gputool.spec.languages.triton.capture import capture
from gputool.spec.languages.triton.language import TRITON
from gputool.spec.loader import spec_from_mapping
from gputool.spec.model import KernelSpec


def define(**keys: Any) -> KernelSpec:
    """A kernel for `verify`, `tune`, `bench` and `load`, from the keys of `kernel.yaml`.

    `source` is text, with a `language`, or a Path, or a @triton.jit function. Functions may be
    callables, and types NumPy's.
    """
    if not hasattr(keys.get("source"), "fn"):
        return spec_from_mapping(_as_yaml(keys), Path(DEFINED), RUNTIMES, DEFINED)
    captured = capture(keys.pop("source"))
    implied = {"name": captured.name, "entry": captured.name, "language": TRITON.name}
    keys = implied | _as_yaml(keys) | {"source": captured.source}
    return spec_from_mapping(keys, Path(DEFINED), RUNTIMES, DEFINED, captured)


def _as_yaml(value: Any, key: object = None) -> Any:
    if key == "source" and isinstance(value, str):
        if "(" not in value:
            raise UsageError(
                f"{DEFINED}: source: {value!r} has no kernel. For a file, give a Path."
            )
        # As `read_text` of a file that was saved on Windows leaves it.
        return SourceText(value.removeprefix("\ufeff"))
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
        return _type_name(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _type_name(dtype: Any) -> str:
    try:
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            return str(np.dtype(dtype).name)
    except (TypeError, DeprecationWarning):
        problem = f"numpy.{dtype.__name__} stands for many types"
        raise UsageError(f"{DEFINED}: {problem}. Name one, such as numpy.float32.") from None
