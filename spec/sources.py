"""Reads the files that a `kernel.yaml` names."""

import functools
import re
import sys
import traceback
import types
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gputool.spec.documents import read_bytes
from gputool.spec.errors import UsageError, unknown
from gputool.spec.plan import PORTABLE_HEADER

MAX_SOURCE_BYTES = 4 * 2**20
MAX_INCLUDES = 1000
LANGUAGES = {".cl": "opencl", ".cu": "cuda", ".hip": "hip", ".gpu": "portable", ".py": "python"}

# Comments and strings are matched too, so that an #include inside one is passed over.
_DIRECTIVE = re.compile(
    r'/\*[\s\S]*?\*/|//.*|"(?:\\.|[^"\\\n])*"'
    r'|^[ \t]*#[ \t]*include[ \t]*["<](?P<name>.+?)[">]'
    r"|^[ \t]*#[ \t]*(?P<branch>else|endif)\b",
    re.MULTILINE,
)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def read_text(path: Path) -> str:
    """Line endings are normalized, so that a checkout on Windows has the same hash."""
    text = read_bytes(path, MAX_SOURCE_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise UsageError(f"{path}: not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_kernel_source(path: Path, folders: Sequence[Path]) -> str:
    """The source with its includes pasted in, so that it can be hashed and sent as one piece."""
    pasted: list[Path] = []

    def expand(file: Path, label: str, parents: tuple[Path, ...]) -> str:
        text = read_text(file)
        identity = file.resolve()
        if identity in parents:
            return ""
        pasted.append(identity)
        if len(pasted) > MAX_INCLUDES or len(parents) > 50:
            raise UsageError(f"{path}: over {MAX_INCLUDES} includes, or nested over 50 deep.")

        def paste(match: re.Match[str]) -> str:
            name, replacement = match["name"], match[0]
            places = [folder / name for folder in (file.parent, *folders)] if name else []
            places += [PORTABLE_HEADER] if name == "gputool/portable.h" else []
            if header := next((place for place in places if place.is_file()), None):
                replacement = expand(header, name, (*parents, identity))
            # A branch that is not taken hides the #line marks in it, so each end restores them.
            elif not (match["branch"] and len(pasted) > own):
                return replacement
            line = match.string.count("\n", 0, match.start()) + 1
            return f'{replacement}\n#line {line} "{label}"\n'

        own = len(pasted)
        body = f'#line 1 "{label}"\n' + _DIRECTIVE.sub(paste, _PRAGMA_ONCE.sub("", text))
        if not _PRAGMA_ONCE.search(text):
            return body
        # Only the compiler knows which of a header's includes is the first to be taken.
        guard = f"GPUTOOL_ONCE_{pasted.index(identity)}"
        return f"#ifndef {guard}\n#define {guard}\n{body}\n#endif"

    files = [PORTABLE_HEADER, path] if LANGUAGES[path.suffix] == "portable" else [path]
    return "".join(expand(file, file.name, ()) + "\n" for file in files)


@dataclass(frozen=True)
class PythonFunction:
    """A function in a user's Python file. The file runs at the first call, not when it is read."""

    path: Path
    text: str
    name: str
    where: str

    @classmethod
    def read(cls, target: str, folder: Path, where: str) -> "PythonFunction":
        file, _, name = (part.strip() for part in target.rpartition(":"))
        if not file or not name.isidentifier():
            raise UsageError(f"{where}: write '{target}' as FILE:FUNCTION, like reference.py:add.")
        path = existing_file(folder, file, where)
        return cls(path, read_text(path), name, where)

    def __call__(self, /, **arguments: Any) -> Any:
        try:
            module = _run_module(self.path, self.text)
            if callable(function := getattr(module, self.name, None)):
                return function(**arguments)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise UsageError(self._explain(error, arguments)) from error
        defined = [name for name, item in vars(module).items() if callable(item)]
        raise UsageError(f"{self.where}: {self.path}: {unknown('function', self.name, defined)}")

    def _explain(self, error: BaseException, arguments: dict[str, Any]) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
        place = f"{self.path}, line {lines[-1]}" if lines else str(self.path)
        given = ", ".join(
            f"{name}{list(value.shape)}" if getattr(value, "shape", ()) else f"{name}={value}"
            for name, value in arguments.items()
        )
        return (
            f"{self.where}: {self.name} raised {type(error).__name__}: {error} ({place}). "
            f"Make it accept these keywords: {given}."
        )


def existing_file(folder: Path, name: str, where: str) -> Path:
    path = folder / name.replace("\\", "/")
    if not path.is_file():
        files = sorted(file.name for file in folder.iterdir() if file.suffix in LANGUAGES)
        raise UsageError(f"{where}: {unknown('file', name, files)} Paths start from {folder}.")
    return path


@functools.cache
def _run_module(path: Path, text: str) -> types.ModuleType:
    module = types.ModuleType(f"gputool_user_{abs(hash((path, text)))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # As for a script, its neighbours can be imported.
    sys.path.append(str(path.parent))
    try:
        exec(compile(text, path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module
