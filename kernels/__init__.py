"""The catalogue: one folder for each operation, in the same format as users' kernels."""

import os
from collections.abc import Iterable
from pathlib import Path

from gputool.devices.runtimes import RUNTIMES
from gputool.messages.errors import UsageError, unknown
from gputool.spec.languages.table import languages_by_ending
from gputool.spec.loader import load_spec
from gputool.spec.model import KernelSpec

CATALOGUE = Path(__file__).parent
SPEC_NAME = "kernel.yaml"
Target = str | os.PathLike[str] | KernelSpec


def catalogue_names() -> list[str]:
    return sorted(path.parent.name for path in CATALOGUE.glob(f"*/{SPEC_NAME}"))


def find_kernel(target: Target) -> KernelSpec:
    """Loads a catalogue name, a `kernel.yaml` or its folder. `./gemm` always means a folder."""
    if isinstance(target, KernelSpec):
        return target
    if isinstance(target, str) and target in catalogue_names():
        return load_spec(CATALOGUE / target / SPEC_NAME, RUNTIMES, target)
    text = os.fspath(target)
    path = Path(text)
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on an over-long name
        if not (path / SPEC_NAME).exists():
            raise UsageError(f"{path}: this folder has no {SPEC_NAME}. Name the file itself.")
        return load_spec(
            path / SPEC_NAME, RUNTIMES, f"./{text}" if text in catalogue_names() else text
        )
    if os.path.exists(path):  # noqa: PTH110
        if path.suffix in languages_by_ending():
            raise UsageError(f"{path}: name the {SPEC_NAME} that describes this source.")
        return load_spec(path, RUNTIMES, text)
    if path.suffix or len(path.parts) > 1:
        raise UsageError(f"{path}: no such file or folder.")
    raise UsageError(f"{unknown('kernel', text, catalogue_names())} Or give a {SPEC_NAME}.")


def listed(targets: Target | Iterable[Target]) -> list[Target]:
    return [targets] if isinstance(targets, str | os.PathLike | KernelSpec) else list(targets)


def find_kernels(targets: Target | Iterable[Target]) -> list[KernelSpec]:
    """As `find_kernel`, where `all` stands for the whole catalogue."""
    names = [
        name for one in listed(targets) for name in (catalogue_names() if one == "all" else [one])
    ]
    return [find_kernel(name) for name in dict.fromkeys(names)]
