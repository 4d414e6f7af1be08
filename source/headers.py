"""Finds the headers of a kernel's source, wherever its `include` and its `flags` point."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.messages.errors import UsageError
from gputool.source.files import read_text
from gputool.source.flags import SEARCH_PATHS, Flag, parse_flags
from gputool.source.includes import (
    PORTABLE_HEADER,
    TooManyIncludes,
    has_computed_include,
    libraries_digest,
    quoted_includes,
    with_includes,
)
from gputool.source.nvcc import plain_flags

# A folder with one of these is a toolkit's or the system's, and holds no code of the user's.
_SYSTEM_HEADERS = ("cuda_runtime_api.h", "hip/hip_runtime_api.h", "stdio.h")


@dataclass(frozen=True)
class Dialect:
    """How the source files of one language of the C family are put together."""

    starts_with_portable_header: bool = False
    # OpenCL files are often written as one raw string, for a C++ program to include.
    may_be_raw_string: bool = False
    # Whether its compiler can read a library's folders itself, where that is too large to paste.
    reads_folders: bool = False
    has_nvccs_flags: bool = False
    # Those that C++ and CUDA lack.
    qualifiers: tuple[str, ...] = ()

    def paste(self, files: Sequence[Path | str], folders: Sequence[Path]) -> str:
        first = [PORTABLE_HEADER] if self.starts_with_portable_header else []
        return with_includes([*first, *files], folders, self.may_be_raw_string)


@dataclass(frozen=True)
class WholeSource:
    text: str
    # Without the headers that only flags or macros name, which version 0.1.0 did not hash.
    released_text: str
    # The folders in which the compiler must look for headers itself.
    searched: Sequence[Path] = ()
    # The user's flags, less those whose work is done in the text.
    flags: Sequence[str] = ()


def whole_source(
    files: Sequence[Path | str],
    path: Path,
    dialect: Dialect,
    home: Path,
    folders: Sequence[Path],
    flags: Sequence[str],
    macro_values: Sequence[str],
) -> WholeSource:
    """`path` is that of the last file, and `home` the folder of `kernel.yaml`."""
    parsed, option_files = _parsed(flags, dialect, home)
    flagged, first_files, kept = _header_flags(parsed, home, [path.parent, *folders])
    # Otherwise they stay as they were written, for a compiler whose flags are not nvcc's.
    if dialect.has_nvccs_flags or kept != parsed:
        flags = [str(flag) for flag in kept]
    text, searched = _pasted(files, path, dialect, folders)
    without_flags = text
    if flagged or first_files:
        folders = [*folders, *flagged]
        text, searched = _pasted([*first_files, *files], path, dialect, folders)
    if has_computed_include(text):
        # Only the compiler knows which file a macro names, so all that are quoted count.
        everywhere = [path.parent, *folders]
        candidates = quoted_includes("\n".join([text, *macro_values, *flags]), everywhere)
        if candidates:
            searched = everywhere
            text += f"// {libraries_digest(candidates, searched)}\n"
    text += "".join(
        f"// {hashlib.sha256(options.encode()).hexdigest()}\n" for options in option_files
    )
    return WholeSource(text, without_flags, [folder.resolve() for folder in searched], flags)


def _pasted(
    files: Sequence[Path | str], path: Path, dialect: Dialect, folders: Sequence[Path]
) -> tuple[str, list[Path]]:
    """Also the folders whose headers could not be pasted in."""
    try:
        return dialect.paste(files, folders), []
    except TooManyIncludes:
        if not dialect.reads_folders:
            raise
    # A library such as CUB is too large to paste, so only the state of its files is noted.
    libraries = [folder for folder in folders if folder.resolve() != path.parent.resolve()]
    text = dialect.paste(files, [path.parent])
    return f"{text}// {libraries_digest(text, libraries)}\n", libraries


def _parsed(words: Sequence[str], dialect: Dialect, home: Path) -> tuple[list[Flag], list[str]]:
    """Also the text of each file of options that they name."""
    option_files = []

    def read_options(file: Path) -> str:
        option_files.append(read_text(home / file if (home / file).exists() else file))
        return option_files[-1]

    try:
        flags = parse_flags(words)
        if dialect.has_nvccs_flags:
            flags = list(plain_flags(flags, read_options))
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"flags: {str(error).lower()} in {' '.join(words)}. Add one.") from None
    return flags, option_files


def _header_flags(
    flags: Sequence[Flag], home: Path, others: Sequence[Path]
) -> tuple[list[Path], list[Path], list[Flag]]:
    """The folders that the flags search, the files that they include, and the other flags."""
    places = [home, Path.cwd()]
    folders, kept = [], [flag for flag in flags if flag.name not in SEARCH_PATHS]
    for flag in (flag for name in SEARCH_PATHS for flag in flags if flag.name == name):
        if not (folder := _first_that_exists(flag, places)):
            kept.append(Flag("-I", flag.value))
        elif any((folder / header).is_file() for header in _SYSTEM_HEADERS):
            kept.append(Flag("-I", str(folder.resolve())))
        else:
            folders.append(folder)
    files = {
        flag: file
        for flag in kept
        if flag.name == "-include"
        and (file := _first_that_exists(flag, [*places, *others, *folders]))
    }
    return folders, list(files.values()), [flag for flag in kept if flag not in files]


def _first_that_exists(flag: Flag, folders: Sequence[Path]) -> Path | None:
    paths = (folder / (flag.value or "").replace("\\", "/") for folder in folders)
    return next((path for path in paths if path.exists()), None)
