"""Prunes a source for NVRTC, and keeps its directives and line numbers.

NVRTC has no preprocessor to call, and macros hide what a function is for. So only its errors say
what must go.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from gputool.source.declarations import Declaration, declarations_in
from gputool.source.line_marks import Line, spans_of
from gputool.source.masking import blanked, only_code, only_directives
from gputool.source.pruning.retry import Refused, Removal

_BRANCH = re.compile(r"(?m)^[ \t]*#[ \t]*(if\w*|el\w+|endif)\b(.*)")
_ERROR = re.compile(r"(?m)^(.+?)\((\d+)\): (?:catastrophic )?error[^:\n]*: (.*(?:\n(?: .*)?)*)")
_INSTANTIATION = re.compile(r"(?m)instantiation of .* at line (\d+)(?: of (.+))?$")
_MISSING_NAME = re.compile(r'"(?:[^"(]*[ :])?(\w+)[^"]*"[^"]*(?:is undefined|deleted function)')
_HOST_CALL = re.compile(r"<<<|\bcuda(Malloc|Memcpy|Free|DeviceSynchronize)|\bint\s+main\s*\(")


@dataclass(frozen=True)
class Error:
    text: str
    # Where it is, then each place that asked for the template which it is in.
    lines: list[Line]


def errors_in(log: str) -> list[Error]:
    errors = []
    for found in _ERROR.finditer(log):
        lines = [Line(found[1], int(found[2]))]
        for number, file in _INSTANTIATION.findall(found[3]):
            lines.append(Line(file or found[1], int(number)))
        errors.append(Error(found[0].rstrip(), lines))
    return errors


def has_host_code(text: str) -> bool:
    return _HOST_CALL.search(only_code(text)) is not None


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


def _encloses(outer: Declaration, inner: Declaration) -> bool:
    return outer != inner and outer.start <= inner.start and inner.end <= outer.end


class DeviceCode:
    def __init__(self, text: str, entries: Collection[str]) -> None:
        """The functions named in `entries` are never taken out."""
        self.text, self._entries = text, entries
        self.removals: list[Removal] = []

    def _split(self) -> tuple[str, list[Declaration]]:
        """Its masked text, and the declarations in that."""
        code = only_code(self.text)
        if declarations := declarations_in(code):
            return code, declarations
        # Two branches may each open a bracket that is closed only once.
        for start, end in _later_branches(self.text):
            if code.count("{", start, end) != code.count("}", start, end):
                code = code[:start] + blanked(code[start:end]) + code[end:]
        return code, declarations_in(code)

    def _holders(self, error: Error, code: str, found: list[Declaration]) -> list[Declaration]:
        """The innermost declaration on each copy of the outermost line that has any."""
        for line in reversed(error.lines):
            holders = []
            for start, end in spans_of(self.text, line):
                for declaration in found:
                    on_the_line = code[max(declaration.start, start) : min(declaration.end, end)]
                    if on_the_line.strip() and not declaration.is_field:
                        holders.append(declaration)
                        break
            if holders:
                return holders
        return []

    def prune(self, log: str) -> None:
        code, declarations = self._split()
        blamed: dict[Declaration, Error] = {}
        for error in errors_in(log):
            for holder in self._holders(error, code, declarations):
                blamed.setdefault(holder, error)
        heads = {holder: code[holder.start : holder.body or holder.end] for holder in blamed}
        entries = [holder for holder in blamed if holder.body and self._is_entry(heads[holder])]
        # An entry's error may come from an earlier one, and go with it.
        others = [holder for holder in blamed if holder not in entries]
        if not others:
            raise Refused(self.explained(blamed[entries[0]].text if entries else log))
        for holder in sorted(others, key=lambda holder: holder.start, reverse=True):
            is_device = bool(re.search(r"\b__(global|device)__\b", heads[holder]))
            self.removals.append(Removal(heads[holder], blamed[holder].text, is_device))
            if not any(_encloses(other, holder) for other in others):
                self._take_out(holder, blamed[holder], heads[holder])

    def _is_entry(self, head: str) -> bool:
        return any(re.search(rf"\b{name}\s*(<.*>\s*)?\(", head) for name in self._entries)

    def _take_out(self, declaration: Declaration, error: Error, head: str) -> None:
        """A function is only deleted, as without it another overload might be called."""
        start, body, end = declaration.start, declaration.body, declaration.end
        line_ends = [
            line_end
            for line_start, line_end in spans_of(self.text, error.lines[-1])
            if line_start < end and line_end > start
        ]
        # A constructor's initialisers cannot stand before `= delete`.
        has_initialisers = re.search(r"\)\s*:(?!:)", head)
        replacement = ""
        if body and not has_initialisers and all(line_end > body for line_end in line_ends):
            start, replacement = body, "= delete;"
        replacement += only_directives(self.text[start:end])
        self.text = self.text[:start] + replacement + self.text[end:]

    def explained(self, log: str) -> str:
        if not (errors := errors_in(log)):
            return log
        chain, removals = [errors[0].text], list(self.removals)
        while missing := _MISSING_NAME.search(chain[0].partition("\n")[0]):
            causes = (
                removal for removal in removals if re.search(rf"\b{missing[1]}\b", removal.code)
            )
            if (cause := next(causes, None)) is None or f'"{missing[1]}"' in cause.error:
                break
            removals.remove(cause)
            chain.insert(0, cause.error)
        return "\n".join(chain)
