"""Reads the files that a `kernel.yaml` names."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from gputool.spec.documents import read_text
from gputool.spec.errors import UsageError, unknown
from gputool.spec.functions import PythonFunction
from gputool.spec.imports import local_imports
from gputool.spec.plan import PORTABLE_HEADER

MAX_INCLUDES = 1000
# What messages call a source that was given as text.
TEXT = Path("source.txt")
LANGUAGES = {".cl": "opencl", ".ocl": "opencl", ".opencl": "opencl", ".cu": "cuda", ".cuh": "cuda"}
LANGUAGES |= {".hip": "hip", ".gpu": "portable", ".py": "python"}

# Comments and strings are matched too, so that an #include inside one is passed over.
_DIRECTIVE = re.compile(
    r'/\*[\s\S]*?\*/|//.*|"(?:\\.|[^"\\\n])*"'
    r'|^[ \t]*#[ \t]*include[ \t]*["<](?P<name>.+?)[">]'
    r'|\b__has_include[ \t]*\([ \t]*["<](?P<probed>[^">\n]+)[">][ \t]*\)'
    r"|^[ \t]*#[ \t]*(?P<branch>else|endif)\b",
    re.MULTILINE,
)
_COMPUTED_INCLUDE = re.compile(r"(?m)(^[ \t]*#[ \t]*include[ \t]+|__has_include[ \t]*\([ \t]*)\w")
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
# An OpenCL file that a C++ program includes as one raw string.
_RAW_STRING = re.compile(r"""^[ \t]*(R"\w*\(|\)\w*";?)[ \t]*$""", re.MULTILINE)


class TooManyIncludes(UsageError):
    """A source includes too much to be sent as one piece."""


def read_kernel_source(
    files: Sequence[Path | str], folders: Sequence[Path], is_portable: bool, is_opencl: bool
) -> str:
    """Files, or text, with includes pasted in, so that it can be hashed and sent as one piece."""
    pasted: list[Path] = []

    def expand(file: Path, label: str, parents: tuple[Path, ...], text: str | None = None) -> str:
        text = read_text(file) if text is None else text
        text = _RAW_STRING.sub("", text) if is_opencl else text
        identity = file.resolve()
        if identity in parents:
            return ""
        pasted.append(identity)
        if len(pasted) > MAX_INCLUDES or len(parents) > 50:
            raise TooManyIncludes(f"{file}: over {MAX_INCLUDES} includes, or nested over 50 deep.")

        def find(name: str) -> Path | None:
            places = [folder / name.replace("\\", "/") for folder in (file.parent, *folders)]
            places += [PORTABLE_HEADER] if name == "gputool/portable.h" else []
            return next((place for place in places if place.is_file()), None)

        def paste(match: re.Match[str]) -> str:
            name, replacement = match["name"], match[0]
            if match["probed"]:
                # The compiler gets the text alone, and would not find the file.
                return "1" if find(match["probed"]) else replacement
            if name and (header := find(name)):
                replacement = expand(header, name.replace("\\", "/"), (*parents, identity))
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

    return "".join(
        (expand(one, one.name, ()) if isinstance(one, Path) else expand(TEXT, TEXT.name, (), one))
        + "\n"
        for one in [*[PORTABLE_HEADER] * is_portable, *files]
    )


def has_computed_include(text: str) -> bool:
    """As in `#include CONFIG_FILE`."""
    return _COMPUTED_INCLUDE.search(text) is not None


def quoted_includes(text: str, folders: Sequence[Path]) -> str:
    """An `#include` for each file in these folders whose name stands anywhere in the text."""
    names = re.findall(r"[\w./-]+\.\w+", re.sub(r"(?m)^#line .*", "", text))
    found = (name for name in set(names) if any((place / name).is_file() for place in folders))
    return "".join(f'#include "{name}"\n' for name in sorted(found))


def libraries_digest(text: str, folders: Sequence[Path]) -> str:
    """Of every file in these folders that the text may include, however indirectly."""
    texts: dict[Path, str] = {}
    left, asked = [(text, list(folders))], set[Path]()
    while left:
        text, searched = left.pop()
        for name in re.findall(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<](.+?)[">]', text):
            for place in (Path(os.path.normpath(folder / name)) for folder in searched):
                if place not in asked and place.is_file():
                    texts[place] = read_text(place)
                    left.append((texts[place], [place.parent, *folders]))
                asked.add(place)
    return hashlib.sha256("".join(sorted(texts.values())).encode()).hexdigest()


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
        files = sorted(file.name for file in folder.iterdir() if file.suffix in LANGUAGES)
        raise UsageError(f"{where}: {unknown('file', name, files)} Paths start from {folder}.")
    return path
