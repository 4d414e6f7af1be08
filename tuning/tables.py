"""Reads recorded timings from a CSV file, as programs and spreadsheets save one."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gputool.profiles.journal import TrialStatus
from gputool.spec.plan import Value

TIME_COLUMN = "time_ms"
# Rows that may stand above the header.
MAX_TITLE_ROWS = 20
# A space is numpy.savetxt's.
DELIMITERS = (",", ";", "\t", "|", " ")
_FAILED = re.compile(
    r"(?i)|[-+]?(nan|inf|infinity)|#?n/?a|<na>|#nv|null|none|-|failed|error|\w+(failed|invalid)config"
)
_WORKED = ("ok", "correct", "success", "pass", "passed")
_SUMMARY = re.compile(r"(?i)((grand|sub) ?)?total:?|(average|avg|median|st\w*\.? ?dev\w*\.?|std):?")
_NUMBER = re.compile(r"[-+]?(\d+([.,])?\d*|([.,])\d+)([eE][-+]?\d+)?")
# A thousand and something, or one and something.
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
Cells = list[tuple[str, dict[str, str]]]


class NoHeader(ValueError):
    """The text may be no table at all."""


@dataclass(frozen=True)
class Row:
    place: str
    parameters: dict[str, Value]
    status: TrialStatus
    time_ms: float | None


def read_table(text: str) -> Iterator[Row]:
    """Raises ValueError with the line and the cause."""
    lines = io.StringIO(text, newline=None).readlines()
    top, delimiter = _find_header(lines)
    rows = list(_cells(lines, top, delimiter))
    _check_no_summary(rows)
    _check_one_reading(rows, delimiter)
    columns = (name for _, cells in rows for name in cells if cells[name].lower() in _WORKED)
    status_column = next((name for name in columns if name.lower() in ("status", "invalidity")), "")
    for place, cells in rows:
        time = cells.pop(TIME_COLUMN)
        if status_column and cells.pop(status_column).lower() not in _WORKED:
            time = ""
        parameters = {name: _value(cell, place) for name, cell in cells.items()}
        if _FAILED.fullmatch(time):
            yield Row(place, parameters, "launch_failed", None)
        elif isinstance(milliseconds := _value(time, place), str):
            advice = "Write milliseconds like 1.25, or leave it empty for a failure"
            raise ValueError(f"{place}: {TIME_COLUMN} is '{time}'. {advice}")
        else:
            yield Row(place, parameters, "ok", float(milliseconds))


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _header(line: str, delimiter: str) -> list[str]:
    names = _split(re.sub(r"^#+ *(?=[\w\"])", "", line), delimiter)
    return [TIME_COLUMN if name.lower() == TIME_COLUMN else name for name in names]


def _find_header(lines: list[str]) -> tuple[int, str]:
    """A title may mention the column too, so a header is one that a time follows."""
    candidates = [
        (top, delimiter)
        for top, line in enumerate(lines[:MAX_TITLE_ROWS])
        for delimiter in DELIMITERS
        if TIME_COLUMN in _header(line, delimiter)
    ]
    if not candidates:
        raise NoHeader(f"no header with a column {TIME_COLUMN}")
    for top, delimiter in candidates:
        header, later = _header(lines[top], delimiter), _records(lines, top + 1, delimiter)
        first = next((cells for _, line in later if any(cells := _split(line, delimiter))), [])
        time = dict(zip(header, first, strict=False)).get(TIME_COLUMN, "")
        if _NUMBER.fullmatch(time) and sum(map(bool, header)) > 1:
            return top, delimiter
    return max(candidates, key=lambda candidate: candidate[0])


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, str]]:
    """The text of each row, with its first line's number. A quoted cell may span lines."""
    rows = ["\n" if re.match(r"#+\s", line) else line for line in lines[start:]]
    reader, first = csv.reader(rows, delimiter=delimiter, skipinitialspace=True), 0
    for _ in reader:
        text = "".join(rows[first : reader.line_num])
        if reader.line_num > first + 1 and text.count('"') % 2:
            raise ValueError(f"line {start + first + 1}: a quote is not closed")
        yield start + first + 1, text
        first = reader.line_num


def _cells(lines: list[str], top: int, delimiter: str) -> Iterator[tuple[str, dict[str, str]]]:
    header = _header(lines[top], delimiter)
    names = [name for name in header if name]
    if len(names) < 2 or len(set(names)) < len(names):
        raise ValueError(f"line {top + 1}: name each parameter once, and one column {TIME_COLUMN}")
    for number, line in _records(lines, top + 1, delimiter):
        place, cells = f"line {number}", _split(line, delimiter)
        if not any(cells) or _header(line, delimiter) == header:
            continue
        if any(cells[len(header) :]) or len(cells) <= max(map(header.index, names)):
            raise ValueError(f"{place} has {len(cells)} cells, but the header has {len(header)}")
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        if not all(cell for name, cell in row.items() if name != TIME_COLUMN):
            raise ValueError(
                f"{place}: a parameter is empty. If this is a total or a note, remove it"
            )
        yield place, row


def _check_no_summary(rows: Cells) -> None:
    """A footer such as `Std dev,0.53` would be the fastest configuration."""
    if not rows:
        return
    for name in (name for name in rows[0][1] if name != TIME_COLUMN):
        numeric = [i for i, (_, cells) in enumerate(rows) if _NUMBER.fullmatch(cells[name])]
        footer = [cells[name] for _, cells in rows[numeric[-1] + 1 :]] if numeric else []
        # Text that is a real value recurs, with each value of the other parameters.
        lone = footer[-1] if footer and footer.count(footer[-1]) == 1 else None
        for place, cells in rows:
            if _SUMMARY.fullmatch(cells[name]) or (cells is rows[-1][1] and lone):
                raise ValueError(
                    f"{place}: '{cells[name]}' looks like a summary, not a value of {name}. "
                    "Remove the row or, if it is a trial, move it up or rename it"
                )


def _check_one_reading(rows: Cells, delimiter: str) -> None:
    """Either mark may be the decimal one, but only one, and something must show that it is."""
    first: dict[str, str] = {}
    is_settled = False
    for place, cells in rows:
        for cell in cells.values():
            if (number := _NUMBER.fullmatch(cell)) and (mark := number[2] or number[3]):
                first.setdefault(mark, f"{place}: '{cell}'")
                is_settled |= not _TWO_READINGS.fullmatch(cell)
    advice = "Use a decimal point and no grouping"
    if len(first) == 2:
        raise ValueError(f"{first['.']} is ambiguous beside {first[',']}. {advice}")
    # Spreadsheets that separate with semicolons write decimal commas.
    unusual = "." if delimiter == ";" else ","
    if unusual in first and not is_settled:
        advice += ", with commas between the cells" if delimiter == ";" else ""
        raise ValueError(f"{first[unusual]} is ambiguous. {advice}")


def _value(text: str, place: str) -> Value:
    if _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else number
    if re.fullmatch(r"[-+]?\d[\d.,'\s]*\d", text):
        raise ValueError(f"{place}: '{text}' is ambiguous. Use a decimal point and no grouping")
    return text
