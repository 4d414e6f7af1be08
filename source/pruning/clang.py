"""Prunes clang's preprocessed output, and keeps its line numbers."""

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gputool.source.declarations import Declaration, declarations_outside
from gputool.source.line_marks import OUTPUT_MARK, Line, spans_outside
from gputool.source.pruning.retry import Refused, Removal

# What follows this is not the user's, and is never taken out.
END = "namespace gt_end_of_source {}"
# A body that does not compile is replaced by a call of this, with its unit's name and a number.
UNBUILT = "gt_unbuilt_"
ERRORS_SHOWN, NOTES_SHOWN = 3, 3
_DIAGNOSTIC = re.compile(r"(?m)^(?:(\w+\.cu):(\d+):(\d+): |.*?: )??((?:fatal )?error|note): (.*)")
_MISSING_NAME = re.compile(r"(?:undeclared identifier|unknown type name|no \w+ named) '(\w+)'")
_CODE_LINE = re.compile(r"\n *[^#\s]|\n#pragma")


@dataclass
class _Error:
    # As a person should see it, with its notes.
    text: str
    # Where it is, then each place that asked for the template which it is in.
    offsets: list[int]


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    """An edit inside another is passed over. Line breaks and line marks stay."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if start >= position:
            empty_lines = re.sub(r"(?m)^(?!# \d).+", "", text[start:end])
            pieces += [text[position:start], replacement, empty_lines]
            position = end
    return "".join([*pieces, text[position:]])


@dataclass
class Unit:
    """A translation unit."""

    name: str
    text: str
    # The folders of the headers that need no mending.
    sound: tuple[str, ...]
    # Those, and the folders of other headers that are not the user's own.
    libraries: tuple[str, ...]
    # The number in an unbuilt body is an index of this.
    removals: list[Removal] = field(default_factory=list)
    has_host_functions: bool = True

    def __post_init__(self) -> None:
        # With the flags that push and pop includes, the text could not be cut in two.
        self.text = OUTPUT_MARK.sub(r'\n# \1 "\2"\3', self.text)

    def _declarations(self) -> list[Declaration]:
        return declarations_outside(self.text.partition(END)[0], self.sound)

    def split_off_headers(self) -> "Unit":
        """The libraries' headers before the user's first line, which many units have alike."""
        spans = spans_outside(self.text, self.libraries)
        first = next(start for start, end in spans if _CODE_LINE.search(self.text, start, end))
        headers, self.text = self.text[:first], self.text[first:]

        def if_of_a_library(mark: re.Match[str]) -> str:
            return mark[0] if mark[2].startswith(self.libraries) else ""

        headers = OUTPUT_MARK.sub(if_of_a_library, headers)
        return Unit("headers.cu", headers.rstrip() + "\n", self.sound, self.libraries)

    def make_all_device_functions(self) -> None:
        self.has_host_functions = False
        self.text = f"#pragma clang force_cuda_host_device begin{self.text}"
        self.text = self.text.replace(END, f'_Pragma("clang force_cuda_host_device end") {END}')

    def empty_host_functions(self) -> None:
        # The preprocessor leaves macros in this pragma, and they are no longer defined.
        self.text = re.sub(r"(?m)\n#pragma unroll\b(?![ (]*\d*[ )]*$).*", "\n", self.text)
        edits = [
            _Edit(declaration.body, declaration.end, "{}")
            for declaration in self._declarations()
            if declaration.body and not declaration.is_device and self.has_host_functions
        ]
        self.text = _edited(self.text, edits)

    def _errors(self, log: str) -> list[_Error]:
        row_starts = [0, *(found.end() for found in re.finditer("\n", self.text))]
        marks = list(OUTPUT_MARK.finditer(self.text))

        def line_at(offset: int) -> Line:
            before = bisect.bisect(marks, offset - 2, key=lambda mark: mark.start())
            mark = marks[max(before - 1, 0)]
            rows = bisect.bisect(row_starts, offset) - bisect.bisect(row_starts, mark.start() + 1)
            return Line(mark[2], int(mark[1]) + rows - 1)

        errors: list[_Error] = []
        for name, row, column, level, message in _DIAGNOSTIC.findall(log):
            place, offsets = "", []
            if name == self.name:
                offset = row_starts[min(int(row), len(row_starts)) - 1] + int(column) - 1
                place, offsets = f"{line_at(offset)}: ", [offset]
            if level != "note":
                errors.append(_Error(f"{place}error: {message}", offsets))
            elif errors:
                if errors[-1].text.count("\n") < NOTES_SHOWN:
                    errors[-1].text += f"\n{place}note: {message}"
                if re.search("requested here|required here", message):
                    errors[-1].offsets += offsets
        return errors

    def prune(self, log: str) -> None:
        declarations = [found for found in self._declarations() if not found.is_field]
        users_spans = list(spans_outside(self.text, self.libraries))
        edits: dict[Declaration, _Edit] = {}
        for error in self._errors(log):
            offset = error.offsets[-1] if error.offsets else -1
            holders = (found for found in declarations if found.start <= offset < found.end)
            if (holder := next(holders, None)) is None or holder in edits:
                continue
            edits[holder] = self._removal_of(holder, offset)
            is_users = any(start <= offset < end for start, end in users_spans)
            code = self.text[holder.start : holder.end]
            self.removals.append(Removal(code, error.text, holder.is_device and is_users))
        if not edits:
            raise Refused(self.explained(log))
        self.text = _edited(self.text, edits.values())

    def _removal_of(self, declaration: Declaration, error_offset: int) -> _Edit:
        """A device function only loses its body, as without it another overload might be called."""
        start, body, end = declaration.start, declaration.body, declaration.end
        is_in_body = body is not None and error_offset > body
        if body and is_in_body and declaration.is_device and UNBUILT not in self.text[start:end]:
            name = f"{UNBUILT}{self.name.removesuffix('.cu')}_{len(self.removals)}_"
            return _Edit(body, end, f"{{ __attribute__((device)) void {name}(); {name}(); }}")
        return _Edit(start, end, "")

    def explained(self, log: str) -> str:
        errors = [error.text for error in self._errors(log)[:ERRORS_SHOWN]]
        return self.with_cause("\n".join(errors) or log)

    def with_cause(self, error: str) -> str:
        """After the error of any declaration that it may only be missing."""
        if not (missing := _MISSING_NAME.search(error)):
            return error
        for removal in self.removals:
            declares_it = re.search(rf"\b{missing[1]}\b", removal.code)
            if declares_it and f"'{missing[1]}'" not in removal.error:
                return f"{removal.error}\n{error}"
        return error
