"""Pastes a source's includes into it, so that it can be hashed and sent as one piece.

Stored entries hold a hash of the result, so a change to its text makes them stale.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from gputool.messages.errors import UsageError
from gputool.source.files import TEXT, read_text
from gputool.source.line_marks import LINE_MARK, line_mark
from gputool.source.masking import COMMENT, QUOTED

PORTABLE_HEADER = Path(__file__).with_name("portable.h")
MAX_INCLUDES, MAX_DEPTH = 1000, 50

_INCLUDE = r'(?m:^[ \t]*#[ \t]*include[ \t]*["<](?P<name>.+?)[">])'
_INCLUDE_NEXT = r'(?m:^[ \t]*#[ \t]*include_next[ \t]*["<](?P<next>.+?)[">])'
_HAS_INCLUDE = r'\b__has_include[ \t]*\([ \t]*["<](?P<probed>[^">\n]+)[">][ \t]*\)'
_BRANCH_END = r"(?m:^[ \t]*#[ \t]*(?P<branch>else|endif)\b)"
# Comments and quoted text are matched too, so that an #include inside one is passed over.
_TO_REPLACE = re.compile(
    "|".join((COMMENT, QUOTED, _INCLUDE, _INCLUDE_NEXT, _HAS_INCLUDE, _BRANCH_END))
)
_COMPUTED_INCLUDE = re.compile(r"(?m)(^[ \t]*#[ \t]*include[ \t]+|__has_include[ \t]*\([ \t]*)\w")
_PRAGMA_ONCE = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b")
# The first and the last line of a file that a C++ program includes as one raw string.
_RAW_STRING_END = re.compile(r"""(?m)^[ \t]*(R"\w*\(|\)\w*";?)[ \t]*$""")


class TooManyIncludes(UsageError):
    """A source includes too much to be sent as one piece."""


class _Paster:
    def __init__(self, folders: Sequence[Path], may_be_raw_string: bool) -> None:
        self._folders, self._may_be_raw_string = folders, may_be_raw_string
        self._pasted: list[Path] = []

    def _search_order(self, directive: re.Match[str], includer: Path) -> list[Path]:
        folders = list(self._folders)
        if directive["next"]:
            holders = (i for i, folder in enumerate(folders) if includer.is_relative_to(folder))
            return folders[next(holders, -1) + 1 :]
        # A compiler would not look beside the file for <a.h>, so that comes last.
        return [*folders, includer.parent] if "<" in directive[0] else [includer.parent, *folders]

    def _find(self, name: str, folders: Sequence[Path]) -> Path | None:
        places = [folder / name for folder in folders]
        if name == "gputool/portable.h":
            places.append(PORTABLE_HEADER)
        return next((place for place in places if place.is_file()), None)

    def expand(self, file: Path, text: str, label: str, parents: tuple[Path, ...] = ()) -> str:
        """`label` names the file in line marks, and `parents` are the files that include it."""
        identity = file.resolve()
        if identity in parents:
            return ""
        self._pasted.append(identity)
        if len(self._pasted) > MAX_INCLUDES or len(parents) > MAX_DEPTH:
            problem = f"over {MAX_INCLUDES} includes, or nested over {MAX_DEPTH} deep"
            raise TooManyIncludes(f"{file}: {problem}.")
        pasted_before = len(self._pasted)

        def replacement(found: re.Match[str]) -> str:
            name = (found["name"] or found["next"] or found["probed"] or "").replace("\\", "/")
            header = self._find(name, self._search_order(found, file)) if name else None
            if header and found["probed"]:
                # The compiler gets the text alone, and would not find the file.
                return "1"
            if header:
                pasted = self.expand(header, read_text(header), name, (*parents, identity))
            elif found["branch"] and len(self._pasted) > pasted_before:
                # A branch that is not taken hides the marks in it, so each end restores them.
                pasted = found[0]
            else:
                return found[0]
            number = found.string.count("\n", 0, found.start()) + 1
            return f"{pasted}\n{line_mark(number, label)}"

        if self._may_be_raw_string:
            text = _RAW_STRING_END.sub("", text)
        body = line_mark(1, label) + _TO_REPLACE.sub(replacement, _PRAGMA_ONCE.sub("", text))
        if not _PRAGMA_ONCE.search(text):
            return body
        # Only the compiler knows which of a header's includes is the first to be taken.
        guard = f"GPUTOOL_ONCE_{self._pasted.index(identity)}"
        return f"#ifndef {guard}\n#define {guard}\n{body}\n#endif"


def with_includes(
    files: Sequence[Path | str], folders: Sequence[Path], may_be_raw_string: bool = False
) -> str:
    """Joins files, or text, and pastes in each header that is beside them or in the folders."""
    paster, parts = _Paster(folders, may_be_raw_string), []
    for file in files:
        if isinstance(file, Path):
            parts.append(paster.expand(file, read_text(file), file.name))
        else:
            parts.append(paster.expand(TEXT, file, TEXT.name))
    return "".join(f"{part}\n" for part in parts)


def included_names(text: str) -> list[str]:
    return re.findall(_INCLUDE, text)


def has_computed_include(text: str) -> bool:
    """As in `#include CONFIG_FILE`."""
    return _COMPUTED_INCLUDE.search(text) is not None


def quoted_includes(text: str, folders: Sequence[Path]) -> str:
    """An `#include` for each file in these folders whose name stands anywhere in the text."""
    names = re.findall(r"[\w./-]+\.\w+", LINE_MARK.sub("", text))
    found = (name for name in set(names) if any((place / name).is_file() for place in folders))
    return "".join(f'#include "{name}"\n' for name in sorted(found))


def libraries_digest(text: str, folders: Sequence[Path]) -> str:
    """Of every file in these folders that the text may include, however indirectly."""
    texts: dict[Path, str] = {}
    left, asked = [(text, list(folders))], set[Path]()
    while left:
        text, searched = left.pop()
        for name in included_names(text):
            for place in (Path(os.path.normpath(folder / name)) for folder in searched):
                if place not in asked and place.is_file():
                    texts[place] = read_text(place)
                    left.append((texts[place], [place.parent, *folders]))
                asked.add(place)
    return hashlib.sha256("".join(sorted(texts.values())).encode()).hexdigest()
