"""Finds the files that a `kernel.yaml` names."""

from pathlib import Path

from gputool.messages.errors import UsageError, unknown
from gputool.source.files import read_text
from gputool.spec.languages.python.functions import PythonFunction
from gputool.spec.languages.python.imports import local_imports
from gputool.spec.languages.table import languages_by_ending


def read_function(target: str, folder: Path, where: str) -> PythonFunction:
    file, _, name = (part.strip() for part in target.rpartition(":"))
    if not file or not name.isidentifier():
        raise UsageError(f"{where}: write '{target}' as FILE:FUNCTION, like reference.py:add.")
    text = read_text(path := existing_file(folder, file, where))
    imports = local_imports(text, path.resolve())
    return PythonFunction(path.resolve(), text, name, where, imports=imports)


def existing_file(folder: Path, name: str, where: str) -> Path:
    path = folder / name.replace("\\", "/")
    if not path.is_file():
        endings = languages_by_ending()
        files = sorted(file.name for file in folder.iterdir() if file.suffix in endings)
        raise UsageError(f"{where}: {unknown('file', name, files)} Paths start from {folder}.")
    return path
