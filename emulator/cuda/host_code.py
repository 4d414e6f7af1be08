"""Takes out of a preprocessed file what device code does not need, and keeps its line numbers."""

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from gputool.emulator.cuda.declarations import MARKER, Declaration, declarations, users_spans
from gputool.emulator.ptx.externals import UNBUILT
from gputool.emulator.ptx.syntax import Line

# What follows this is not the user's, and is never taken out.
END = "namespace gt_end_of_source {}"
_DIAGNOSTIC = re.compile(r"(?m)^(?:unit\.cu:(\d+):(\d+): |.*?: )??((?:fatal )?error|note): (.*)")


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
    text: str
    # Each declaration that was given up, with its error. An unbuilt body names its index.
    given_up: list[tuple[str, str]] = field(default_factory=list)
    # The first line of the error of each device function among them.
    unbuilt: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # With the flags that push and pop includes, the text could not be cut in two.
        self.text = MARKER.sub(r'\n# \1 "\2"\3', self.text)

    def _declarations(self) -> list[Declaration]:
        return declarations(self.text[: self.text.rfind(END)])

    def split_off_headers(self) -> str:
        """The system headers before the user's first line, which are the same in many units."""
        spans = users_spans(self.text)
        first = next(
            start
            for start, end in spans
            if re.search(r"\n *[^#\s]|\n#pragma", self.text[start:end])
        )
        headers, self.text = self.text[:first], self.text[first:]
        return MARKER.sub(lambda marker: marker[0] if marker[3] else "", headers)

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
        for row, column, level, message in _DIAGNOSTIC.findall(log):
            place, offset = "", None
            if row:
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
                name = f"{UNBUILT}{len(self.given_up)}_"
                call = f"{{ __attribute__((device)) void {name}(); {name}(); }}"
                edits[holder] = holder.body, holder.end, call
            self.given_up.append((code, error.text))
            self.unbuilt += [error.text.partition("\n")[0]] if holder.is_device else []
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
