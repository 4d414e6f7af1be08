"""Finds the user's own modules that a Python file imports, and imports them as they were read.

They are then hashed with the kernel, travel to workers, and cannot be hidden by a module of the
same name that the calling program has.
"""

import ast
import contextlib
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.source.files import read_text


@dataclass(frozen=True)
class LocalModule:
    name: str
    path: Path
    text: str


@functools.cache
def _installation_folders() -> list[str]:
    library_folders = (
        sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")
    )
    return [*library_folders, *site.getsitepackages(), site.getusersitepackages()]


def is_installed(file: str | Path) -> bool:
    """Whether the file is Python's or a package's, and so not one that the user edits."""
    return any(Path(file).is_relative_to(folder) for folder in _installation_folders())


def package_of(path: Path) -> tuple[str, Path]:
    """The dotted name of the package that holds a file, and the folder that holds that."""
    folder, names = path.parent, list[str]()
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        names.insert(0, folder.name)
        folder = folder.parent
    return ".".join(names), folder


@functools.lru_cache(256)
def _imported_names(text: str, package: str) -> list[str]:
    """Also `a.b` for `from a import b`, as that may be a module."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        # Running the file reports that, with its line.
        return []
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


def _file_of(name: str, folder: Path) -> Path | None:
    stem = folder.joinpath(*name.split("."))
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((file for file in files if file.is_file()), None)


def _belongs_to_python(top_name: str) -> bool:
    """A kernel's file may be called `triton.py` or `select.py`, and must not hide those."""
    if top_name in sys.stdlib_module_names or top_name == "gputool":
        return True
    found = importlib.machinery.PathFinder.find_spec(top_name, _installation_folders())
    return bool(found and found.origin)


def _folder_on_the_path(top_name: str) -> list[Path]:
    """Where Python finds it, as through PYTHONPATH or an editable install."""
    with contextlib.suppress(ImportError, ValueError):
        if found := importlib.util.find_spec(top_name):
            places = found.submodule_search_locations or [found.origin or ""]
            return [Path(place).absolute().parent for place in places]
    return []


def local_imports(text: str, path: Path, searches_path: bool = False) -> tuple[LocalModule, ...]:
    """Those beside the file or in its package, however indirectly they are imported.

    With `searches_path`, also those that are elsewhere on Python's path and are not installed.
    """
    package, root = package_of(path)
    modules: dict[str, LocalModule] = {}
    pending, seen = list(_imported_names(text, package)), set[str]()
    while pending:
        name = pending.pop()
        top_name = name.partition(".")[0]
        if name in seen or _belongs_to_python(top_name):
            continue
        seen.add(name)
        folders = [path.parent]
        if top_name == package.partition(".")[0]:
            folders.append(root)
        if searches_path and top_name != "triton":
            folders += _folder_on_the_path(top_name)
        candidates = (_file_of(name, folder) for folder in folders)
        if file := next((candidate for candidate in candidates if candidate), None):
            modules[name] = LocalModule(name, file, read_text(file))
            own_package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            pending += _imported_names(modules[name].text, own_package)
    for module in list(modules.values()):
        # Python runs the packages above it too, but the kernel takes nothing from their imports.
        name, folder = module.name, module.path.parent
        folder = folder.parent if module.path.name == "__init__.py" else folder
        while (name := name.rpartition(".")[0]) and (start := folder / "__init__.py").is_file():
            modules.setdefault(name, LocalModule(name, start, read_text(start)))
            folder = folder.parent
    return tuple(modules[name] for name in sorted(modules))


def show_source(path: Path, text: str) -> None:
    """Has tracebacks and `inspect` see this text. The file may differ, or be on another machine."""
    linecache.cache.pop(str(path), None)
    if "".join(linecache.getlines(str(path))) != text:
        # With no time stamp, it is never read again.
        linecache.cache[str(path)] = (len(text), None, text.splitlines(True), str(path))


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, modules: Sequence[LocalModule]) -> None:
        self._modules = {module.name: module for module in modules}

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if (module := self._modules.get(name)) is None:
            return None
        folders = [str(module.path.parent)] if module.path.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            name, module.path, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: types.ModuleType) -> None:
        local = self._modules[module.__name__]
        show_source(local.path, local.text)
        exec(compile(local.text, local.path, "exec"), vars(module))


@contextlib.contextmanager
def importing(
    modules: Sequence[LocalModule], loaded: MutableMapping[str, types.ModuleType]
) -> Iterator[None]:
    """Within this, these names import these texts. `loaded` keeps them until the next time."""
    names = [module.name for module in modules]
    callers = _exchange({*names, *loaded}, loaded)
    sys.meta_path.insert(0, importer := _Importer(modules))
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        loaded.update(_exchange({*names, *loaded}, callers))


def _exchange(
    names: set[str], modules: MutableMapping[str, types.ModuleType]
) -> dict[str, types.ModuleType]:
    """Gives these names to `modules`, and returns the modules that had them."""
    before = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.modules.update(modules)
    for name in names:
        # `from package import module` looks in the package first.
        package, _, attribute = name.rpartition(".")
        if package in sys.modules and package not in names:
            vars(sys.modules[package]).pop(attribute, None)
            if name in modules:
                setattr(sys.modules[package], attribute, modules[name])
    return before
