"""Where the dynamic linker looks for a library, and how to make it take another file."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.diagnostics import libraries

PRELOAD, SEARCH_PATH, CACHE, RPATH = "LD_PRELOAD", "LD_LIBRARY_PATH", "ld.so.cache", "an RPATH"


@dataclass(frozen=True)
class Shadow:
    """A file that was loaded in place of another."""

    loaded: str
    expected: str
    # What led the linker to it: PRELOAD, SEARCH_PATH, CACHE or RPATH.
    route: str


@dataclass(frozen=True)
class Shadowing:
    shadows: Sequence[Shadow]
    # The values under which the expected files load. An empty one is to be unset.
    environment: Mapping[str, str]


def soname(path: str | Path) -> str:
    """libcublas.so.12 for libcublas.so.12.8.4, and for a link named libcublas.so."""
    # The driver's file is named for the driver's version, as libcuda.so.580.105.08.
    if Path(path).name.startswith("libcuda.so"):
        return "libcuda.so.1"
    for name in (Path(path).name, Path(os.path.realpath(path)).name):
        if found := re.match(r".+\.so\.\d+", name):
            return found[0]
    return Path(path).name


def same_file(first: str | Path, second: str | Path) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _search_path() -> list[str]:
    """An empty entry is the current folder."""
    value = os.environ.get(SEARCH_PATH)
    return re.split("[:;]", value) if value else []


def _preloads() -> list[str]:
    return os.environ.get(PRELOAD, "").replace(":", " ").split()


def _findable(name: str, folders: Sequence[str]) -> list[Path]:
    files = [Path(folder, name) for folder in folders]
    files += [file for file in libraries.linker_cache() if file.name == name]
    return [file for file in files if os.access(file, os.R_OK)]


def copies_of(name: str, other_folders: Sequence[str] = ()) -> list[str]:
    """The real path of each file of this name, in the linker's order and then in those folders."""
    files = [*_findable(name, _search_path()), *_findable(name, other_folders)]
    return list(dict.fromkeys(os.path.realpath(file) for file in files))


def _route(loaded: str) -> str:
    """`loaded` is as the linker spelled it, which tells two ways to one folder apart."""
    if loaded in _preloads():
        return PRELOAD
    if Path(loaded).parent in map(Path, _search_path()):
        return SEARCH_PATH
    return CACHE if Path(loaded) in libraries.linker_cache() else RPATH


def trace_shadowing(hidden: Mapping[str, str], has_runpath: bool = False) -> Shadowing:
    """`hidden` maps each file that was loaded to the one expected.

    With `has_runpath`, as in a wheel, the expected file is found once nothing is in its way.
    """
    folders, preloads = _search_path(), _preloads()
    shadows = []
    for loaded, expected in hidden.items():
        name, route = soname(expected), _route(loaded)
        shadows.append(Shadow(os.path.realpath(loaded), expected, route))
        preloads = [file for file in preloads if soname(file) != name]
        if route == RPATH:
            # Only a preload comes before an RPATH.
            preloads.append(expected)
            continue
        folders = [folder for folder in folders if not _hides(Path(folder, name), expected)]
        if has_runpath:
            is_found = route != CACHE
        else:
            is_found = any(same_file(file, expected) for file in _findable(name, folders)[:1])
        if not is_found and str(Path(expected).parent) not in folders:
            folders.append(str(Path(expected).parent))
    environment = {}
    if folders != _search_path():
        environment[SEARCH_PATH] = ":".join(filter(None, folders))
    if preloads != _preloads():
        environment[PRELOAD] = ":".join(preloads)
    return Shadowing(shadows, environment)


def _hides(file: Path, expected: str) -> bool:
    return os.access(file, os.R_OK) and not same_file(file, expected)
