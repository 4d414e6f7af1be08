"""Reads the metadata of the frameworks' packages and of NVIDIA's wheels. It imports none."""

import csv
import importlib.metadata
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gputool.diagnostics.libraries import files_in

# nvidia-ml-py is gputool's own dependency, and holds no library.
NVIDIA_WHEEL = re.compile(r"nvidia-(?!ml-py).+|cuda-toolkit")
CUPY_PACKAGE = re.compile(r"(amd-)?cupy(-(cuda|rocm).+)?")
JAX_PLUGIN = re.compile(r"jax-(cuda|rocm)(\d+)-(plugin|pjrt)")
_OTHERS = re.compile(r"torch|torchvision|torchaudio|jax|jaxlib")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    requires: tuple[str, ...] = ()
    # The folder that it is installed in, such as site-packages.
    site: str = ""
    # For an NVIDIA wheel, the hash of each shared library that it installed. None with no RECORD.
    libraries: Mapping[str, str] | None = field(default=None, compare=False)
    installer: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


Packages = Mapping[str, Package]


def read_packages() -> dict[str, Package]:
    """By normalised name. As with imports, the first on the path counts."""
    packages: dict[str, Package] = {}
    for site in map(Path, sys.path):
        for folder in files_in(site):
            if folder.suffix not in (".dist-info", ".egg-info"):
                continue
            name = re.sub(r"[-_.]+", "-", re.split(r"-\d", folder.stem)[0]).lower()
            is_wanted = any(
                p.fullmatch(name) for p in (NVIDIA_WHEEL, CUPY_PACKAGE, JAX_PLUGIN, _OTHERS)
            )
            if is_wanted and name not in packages and (package := _read(name, folder)):
                packages[name] = package
    return packages


def _read(name: str, folder: Path) -> Package | None:
    """None for what an interrupted installation left behind."""
    distribution = importlib.metadata.PathDistribution(folder)
    try:
        if not (distribution.read_text("METADATA") or distribution.read_text("PKG-INFO")):
            return None
        if "Version" not in distribution.metadata:
            return None
        record = distribution.read_text("RECORD") if NVIDIA_WHEEL.fullmatch(name) else None
        return Package(
            name,
            distribution.version,
            tuple(distribution.requires or ()),
            os.path.realpath(folder.parent),
            _libraries_in(record) if record else None,
            (distribution.read_text("INSTALLER") or "").strip(),
        )
    except (OSError, UnicodeError, csv.Error):
        return None


def _libraries_in(record: str) -> dict[str, str]:
    rows = (row for row in csv.reader(record.splitlines()) if len(row) > 1)
    return {row[0]: row[1] for row in rows if re.search(r"\.(so[.\d]*|dll)$", row[0])}


def conda_builds(package: Package) -> dict[str, str]:
    """The build string of all that conda put in this package's environment, by conda's name."""
    for prefix in Path(package.site).parents[:3]:
        records = [file for file in files_in(prefix / "conda-meta") if file.suffix == ".json"]
        if records:
            return {file.stem.rsplit("-", 2)[0]: file.stem.rpartition("-")[2] for file in records}
    return {}
