"""Runs users' Python files: references, input generators, baselines and `cpu` variants."""

import ast
import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
import threading
import traceback
import types
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from gputool.messages.errors import UsageError, unknown
from gputool.spec.languages.python.imports import LocalModule, importing, package_of, show_source
from gputool.spec.languages.python.snapshots import snapshot
from gputool.spec.tensors import call_with_what_it_takes

Imports = tuple[LocalModule, ...]
# What each folder's files have imported from that folder, for each state of those files.
_neighbours: dict[tuple[Path, Imports], dict[str, types.ModuleType]] = defaultdict(dict)
_importing = threading.RLock()


@contextlib.contextmanager
def _among_neighbours(path: Path, imports: Imports) -> Iterator[None]:
    """Lets a file import those beside it, and no other kernel's files of the same name.

    `imports` are those that its text names. Any other is found last on Python's path.
    """
    folders = [str(path.parent), str(package_of(path)[1])]
    with _importing, importing(imports, loaded := _neighbours[path.parent, imports]):
        known = set(sys.modules)
        sys.path += folders
        try:
            yield
        finally:
            for name in sys.modules.keys() - known:
                top = sys.modules.get(name.partition(".")[0])
                places = getattr(top, "__path__", None) or [getattr(top, "__file__", None) or ""]
                if any(str(Path(place).parent) in folders for place in places):
                    loaded[name] = sys.modules[name]
            for folder in folders:
                # The last, as the caller may have the same folder earlier on its path.
                if folder in sys.path:
                    del sys.path[-1 - sys.path[::-1].index(folder)]


@functools.cache
def run_module(
    path: Path, text: str, imports: Imports = (), whole_text: str | None = None
) -> types.ModuleType:
    """`path` is absolute, and need not exist: on a cluster, only the text travels.

    `whole_text` is the file's, where `text` leaves some of its lines blank.
    """
    module = types.ModuleType(f"gputool_user_{abs(hash((path, text, imports)))}")
    module.__file__, module.__package__ = str(path), package_of(path)[0]
    sys.modules[module.__name__] = module
    show_source(path, whole_text or text)
    with _among_neighbours(path, imports):
        exec(compile(text, path, "exec"), vars(module))
    return module


_unpickled = functools.cache(pickle.loads)


def _keywords(function: Callable[..., Any]) -> tuple[set[str], bool]:
    """The names in its signature, and whether it takes any other."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return set(), True
    named = {
        parameter.name
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    return named, any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


class _NoSuchFunction(NameError):
    pass


@dataclass(frozen=True)
class PythonFunction:
    """A function in a user's Python file. The file runs at the first call, not when it is read."""

    path: Path
    text: str
    name: str
    where: str
    # Set where it was given as a callable, and is not to be looked up in its file.
    pickled: bytes | None = None
    imports: Imports = ()

    @classmethod
    def of(cls, function: Callable[..., Any], where: str) -> "PythonFunction":
        try:
            pickled = cloudpickle.dumps(function)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"{where}: it cannot be sent to another process: {error}.") from None
        # The text is what is hashed. The pickle has a closure's values, and only a name otherwise.
        text = hashlib.sha256(pickled).hexdigest()
        with contextlib.suppress(OSError, TypeError):
            text += inspect.getsource(function)
        file = getattr(getattr(function, "__code__", None), "co_filename", "<callable>")
        name = getattr(function, "__name__", "function")
        return cls(Path(file), text, name, where, snapshot(function) or pickled)

    def resolve(self) -> Any:
        if self.pickled:
            return _unpickled(self.pickled)
        names = vars(run_module(self.path, self.text, self.imports))
        defined = [name for name, item in names.items() if callable(item)]
        if self.name not in defined:
            raise _NoSuchFunction(f"{self.path}: {unknown('function', self.name, defined)}")
        return names[self.name]

    def check_is_written(self) -> None:
        """Refuses one that does nothing but raise NotImplementedError, as `init` leaves it."""
        if "NotImplementedError" not in self.text:
            return
        with contextlib.suppress(SyntaxError, RecursionError):
            for node in ast.parse(self.text).body:
                if isinstance(node, ast.FunctionDef) and node.name == self.name:
                    first = next((s for s in node.body if not isinstance(s, ast.Expr)), node)
                    if ast.unparse(first).startswith("raise NotImplementedError"):
                        place = f"{self.path}, line {first.lineno}"
                        problem = f"the body of {self.name} is not written yet ({place})"
                        raise UsageError(f"{self.where}: {problem}. Write it.")

    def __call__(self, /, **arguments: Any) -> Any:
        return self.call(arguments, {})

    def call(self, arguments: Mapping[str, Any], offered: Mapping[str, Any]) -> Any:
        """It gets what its signature names. With `**`, it gets all of `arguments` too."""
        available = {**offered, **arguments}
        try:
            function = self.resolve()
            named, takes_any = _keywords(function)
            wanted = {*named, *arguments} if takes_any else named
            with _among_neighbours(self.path, self.imports):
                given = {key: x for key, x in available.items() if key in wanted}
                return call_with_what_it_takes(function, given)
        except _NoSuchFunction as error:
            raise UsageError(f"{self.where}: {error}") from None
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise UsageError(self._explain(error, available)) from error

    def _explain(self, error: BaseException, arguments: Mapping[str, Any]) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename) == self.path]
        place = f"{self.path}, line {lines[-1]}" if lines else str(self.path)
        given = ", ".join(
            f"{name}{list(value.shape)}" if getattr(value, "shape", ()) else f"{name}={value}"
            for name, value in arguments.items()
        )
        is_refused = isinstance(error, TypeError) and not lines and len(frames) <= 2
        advice = "Its parameters must be among these keywords" if is_refused else "It was given"
        return (
            f"{self.where}: {self.name} raised {type(error).__name__}: {error} ({place}). "
            f"{advice}: {given}."
        )
