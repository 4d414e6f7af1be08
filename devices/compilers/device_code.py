"""Takes out of a CUDA source what NVRTC refuses and the kernel does not need: its host code.

NVRTC has no preprocessor to call, and macros hide what a function is for. So it is the errors that
say what must go. Directives and line numbers stay.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from gputool.emulator.cuda.declarations import QUOTED, Declaration, declarations_in

_DIRECTIVE = r"^[ \t]*#(?:/\*(?s:.*?)\*/|\\\n|.)*"
_NOT_CODE = re.compile(rf"(?m){QUOTED}|/\*(?s:.*?)\*/|//(?:\\\n|.)*|{_DIRECTIVE}")
_MARKER = re.compile(r'(?m)^#line (\d+) "(.*)"\n')
_BRANCH = re.compile(r"(?m)^[ \t]*#[ \t]*(if\w*|el\w+|endif)\b(.*)")
_ERROR = re.compile(r"(?m)^(.+?)\((\d+)\): (?:catastrophic )?error[^:\n]*: (.*(?:\n(?: .*)?)*)")
_HOST_CALL = re.compile(r"<<<|\bcuda(Malloc|Memcpy|Free|DeviceSynchronize)|\bint\s+main\s*\(")


@dataclass(frozen=True)
class Error:
    text: str
    # Where it is, then each place that asked for the template which it is in.
    places: list[tuple[str, int]]


def errors_in(log: str) -> list[Error]:
    found = []
    for match in _ERROR.finditer(log):
        asked = re.findall(r"(?m)instantiation of .* at line (\d+)(?: of (.+))?$", match[3])
        places = [(file or match[1], int(line)) for line, file in [(match[2], ""), *asked]]
        found.append(Error(match[0].rstrip(), places))
    return found


def _spaces(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _masked(text: str) -> str:
    return _NOT_CODE.sub(lambda found: _spaces(found[0]), text)


def has_host_code(text: str) -> bool:
    return _HOST_CALL.search(_masked(text)) is not None


def _later_branches(text: str) -> Iterator[tuple[int, int]]:
    """Each stretch from an #else or an #elif to its #endif."""
    opened: list[int | None] = []
    for found in _BRANCH.finditer(text):
        if found[1].startswith("if"):
            opened.append(None)
        elif opened and found[1] != "endif":
            opened[-1] = opened[-1] or found.start()
        elif opened and (start := opened.pop()):
            yield start, found.start()


class DeviceCode:
    def __init__(self, text: str, entries: Collection[str]) -> None:
        """The functions named in `entries` are never taken out."""
        self.text, self._entries = text, entries
        # The head of each declaration that was taken out, and its error.
        self._removed: list[tuple[str, str]] = []

    def _split(self) -> tuple[str, list[Declaration]]:
        if found := declarations_in(code := _masked(self.text)):
            return code, found
        # Two branches may each open a bracket that is closed only once.
        for start, end in _later_branches(self.text):
            if code.count("{", start, end) != code.count("}", start, end):
                code = code[:start] + _spaces(code[start:end]) + code[end:]
        return code, declarations_in(code)

    def _lines_at(self, file: str, line: int) -> Iterator[tuple[int, int]]:
        """A header may be pasted more than once."""
        markers = list(_MARKER.finditer(self.text))
        for marker, end in zip(markers, [*(m.start() for m in markers[1:]), None], strict=False):
            if marker[2] == file and line >= int(marker[1]):
                lines, index = self.text[marker.end() : end].split("\n"), line - int(marker[1])
                if index < len(lines):
                    start = marker.end() + sum(map(len, lines[:index])) + index
                    yield start, start + len(lines[index])

    def _holders(self, error: Error, code: str, found: list[Declaration]) -> list[Declaration]:
        for place in reversed(error.places):
            holders = []
            for start, end in self._lines_at(*place):
                on_line = (
                    one for one in found if code[max(one.start, start) : min(one.end, end)].strip()
                )
                holders += [one for one in on_line if not one.is_field][:1]
            if holders:
                return holders
        return []

    def give_up(self, errors: list[Error]) -> Error | None:
        """Takes out each declaration that has an error. Returns one that this cannot mend."""
        code, found = self._split()
        edits: dict[Declaration, Error] = {}
        for error in errors:
            edits = dict.fromkeys(self._holders(error, code, found), error) | edits
        heads = {one: code[one.start : one.body or one.end] for one in edits}
        needed = [one for one in edits if one.body and self._is_entry(heads[one])]
        # An entry's error may come from an earlier one, and go with it.
        if not (others := [one for one in edits if one not in needed]):
            return edits[needed[0]] if needed else errors[0]
        for one in sorted(others, key=lambda one: -one.start):
            self._removed.append((heads[one], edits[one].text))
            if not any(o.start <= one.start and one.end <= o.end for o in others if o != one):
                self._take_out(one, edits[one], heads[one])
        return None

    def _is_entry(self, head: str) -> bool:
        return any(re.search(rf"\b{name}\s*(<.*>\s*)?\(", head) for name in self._entries)

    def _take_out(self, one: Declaration, error: Error, head: str) -> None:
        """A function is only deleted, as without it another overload might be called."""
        file, line = error.places[-1]
        # A constructor's initialisers cannot stand before `= delete`.
        is_in_body = one.body and not re.search(r"\)\s*:(?!:)", head)
        is_in_body = is_in_body and all(
            end > (one.body or 0)
            for start, end in self._lines_at(file, line)
            if start < one.end and end > one.start
        )
        start = one.body if one.body and is_in_body else one.start
        rest = re.sub(
            rf"(?m){_DIRECTIVE}|{QUOTED}|/\*(?s:.*?)\*/|//.*|.",
            lambda found: found[0] if found[0].lstrip().startswith("#") else _spaces(found[0]),
            self.text[start : one.end],
        )
        self.text = (
            self.text[:start] + "= delete;" * (start == one.body) + rest + self.text[one.end :]
        )

    def device_losses(self) -> list[str]:
        return [
            f"a device function that the kernel does not call was left out: {error.splitlines()[0]}"
            for head, error in self._removed
            if re.search(r"\b__(global|device)__\b", head)
        ]

    def explained(self, error: Error) -> str:
        """After the errors of the declarations that it may only be missing."""
        chain, left = [error.text], list(self._removed)
        while missing := re.search(
            r'"(?:[^"(]*[ :])?(\w+)[^"]*"[^"]*(?:is undefined|deleted function)',
            chain[0].partition("\n")[0],
        ):
            causes = [one for one in left if re.search(rf"\b{missing[1]}\b", one[0])]
            if not causes or f'"{missing[1]}"' in causes[0][1]:
                break
            left.remove(causes[0])
            chain.insert(0, causes[0][1])
        return "\n".join(chain)
