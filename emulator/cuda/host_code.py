"""Takes out of a preprocessed file what device code does not need, and keeps its line numbers."""

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from gputool.emulator.cuda.declarations import MARKER, Declaration, declarations, spans_outside
from gputool.emulator.ptx.externals import UNBUILT
from gputool.emulator.ptx.syntax import Line

# What follows this is not the user's, and is never taken out.
END = "namespace gt_end_of_source {}"
_DIAGNOSTIC = re.compile(r"(?m)^(?:(\w+\.cu):(\d+):(\d+): |.*?: )??((?:fatal )?error|note): (.*)")


@dataclass
class Error:
    # As a person should see it, with its notes.
    text: str
    # Where it is, then each place that asked for the template which it is in.
    offsets: list[int]


def _blank(code: str) -> str:
    return re.sub(r"(?m)^(?!# \d).+", "", code)


def _edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    pieces, at = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if start >= at:
            pieces += [text[at:start], replacement, _blank(text[start:end])]
            at = end
    return "".join([*pieces, text[at:]])


@dataclass
class Unit:
    name: str
    text: str
    # The folders of the headers that need no mending.
    sound: tuple[str, ...]
    # Those, and the folders of other headers that are not the user's own.
    libraries: tuple[str, ...]
    # Each declaration that was given up, with its error. An unbuilt body names its index.
    given_up: list[tuple[str, str]] = field(default_factory=list)
    # The first line of the error of each of the user's device functions among them.
    unbuilt: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # With the flags that push and pop includes, the text could not be cut in two.
        self.text = MARKER.sub(r'\n# \1 "\2"\3', self.text)

    def _declarations(self) -> list[Declaration]:
        return declarations(self.text.partition(END)[0], self.sound)

    def split_off_headers(self) -> "Unit":
        """The libraries' headers before the user's first line, which many units have alike."""
        spans = spans_outside(self.text, libraries := self.libraries)
        has_code = re.compile(r"\n *[^#\s]|\n#pragma").search
        first = next(start for start, end in spans if has_code(self.text, start, end))
        headers, self.text = self.text[:first], self.text[first:]
        headers = MARKER.sub(lambda mark: mark[0] if mark[2].startswith(libraries) else "", headers)
        return Unit("headers.cu", headers.rstrip() + "\n", self.sound, libraries)

    def empty_host_functions(self) -> None:
        # The preprocessor leaves macros in this pragma, and they are no longer defined.
        self.text = re.sub(r"(?m)\n#pragma unroll\b(?![ (]*\d*[ )]*$).*", "\n", self.text)
        hosts = (one for one in self._declarations() if one.body and not one.is_device)
        self.text = _edited(self.text, ((one.body or 0, one.end, "{}") for one in hosts))

    def errors(self, log: str) -> list[Error]:
        starts = [0, *(found.end() for found in re.finditer("\n", self.text))]
        markers = [
            (found.start() + 1, int(found[1]), found[2]) for found in MARKER.finditer(self.text)
        ]
        errors: list[Error] = []
        for name, row, column, level, message in _DIAGNOSTIC.findall(log):
            place, offset = "", None
            if name == self.name:
                offset = starts[min(int(row), len(starts)) - 1] + int(column) - 1
                marked, number, file = markers[max(bisect.bisect(markers, (offset,)) - 1, 0)]
                number += int(row) - bisect.bisect(starts, marked) - 1
                place = f"{Line(file, number)}: "
            if level != "note":
                errors.append(Error(f"{place}error: {message}", [] if offset is None else [offset]))
            elif errors:
                errors[-1].text += f"\n{place}note: {message}" * (errors[-1].text.count("\n") < 3)
                is_request = offset is not None and re.search(
                    "requested here|required here", message
                )
                errors[-1].offsets += [offset or 0] if is_request else []
        return errors

    def give_up(self, errors: Iterable[Error]) -> bool:
        """Takes out each declaration that has an error. False if there is none to take.

        A device function only loses its body, as without it another overload might be called.
        """
        found, edits = self._declarations(), dict[Declaration, tuple[int, int, str]]()
        users = list(spans_outside(self.text, self.libraries))
        for error in errors:
            offset = error.offsets[-1] if error.offsets else -1
            holders = (one for one in found if one.start <= offset < one.end and not one.is_field)
            if (holder := next(holders, None)) is None or holder in edits:
                continue
            code, edits[holder] = (
                self.text[holder.start : holder.end],
                (holder.start, holder.end, ""),
            )
            if holder.is_device and holder.body and offset > holder.body and UNBUILT not in code:
                name = f"{UNBUILT}{self.name.removesuffix('.cu')}_{len(self.given_up)}_"
                call = f"{{ __attribute__((device)) void {name}(); {name}(); }}"
                edits[holder] = holder.body, holder.end, call
            self.given_up.append((code, error.text))
            if holder.is_device and any(start <= offset < end for start, end in users):
                self.unbuilt.append(error.text.partition("\n")[0])
        self.text = _edited(self.text, edits.values())
        return bool(edits)

    def explained(self, error: str) -> str:
        """With the error of any declaration that it may only be missing."""
        missing = re.search(
            r"(?:undeclared identifier|unknown type name|no \w+ named) '(\w+)'", error
        )
        for code, cause in self.given_up if missing else ():
            if (
                missing
                and cause != error
                and re.search(rf"\b{missing[1]}\b", code)
                and missing[1] not in cause
            ):
                return f"{cause}\n{error}"
        return error
