"""Reads recorded timings: CSV files, Kernel Tuner caches and T4 results, gzipped or not."""

import csv
import gzip
import io
import json
import math
import re
import statistics
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gputool.profiles.journal import Status
from gputool.spec.documents import read_bytes
from gputool.spec.errors import UsageError
from gputool.spec.plan import Value

MAX_RECORDING_BYTES = 512 * 2**20
TIME_COLUMN = "time_ms"
# Rows that may stand above a CSV file's header.
MAX_TITLE_ROWS = 10
# By Kernel Tuner's names for failures, and T4's.
_STATUSES: dict[str, Status] = {
    "CompilationFailedConfig": "build_failed",
    "compile": "build_failed",
    "InvalidConfig": "invalid",
    "constraints": "invalid",
    "correctness": "wrong",
    "timeout": "timeout",
}
_TO_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "": 1.0} | {
    "nanoseconds": 1e-6,
    "microseconds": 1e-3,
    "milliseconds": 1.0,
    # As the published T4 files spell it.
    "miliseconds": 1.0,
    "seconds": 1e3,
}


@dataclass(frozen=True)
class Row:
    place: str
    parameters: dict[str, Value]
    status: Status
    time_ms: float | None


def read_recording(path: Path) -> list[Row]:
    content = read_bytes(path, MAX_RECORDING_BYTES)
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_RECORDING_BYTES + 1)
        if len(content) > MAX_RECORDING_BYTES:
            raise ValueError(f"unpacks to over {MAX_RECORDING_BYTES >> 20} MiB, the limit")
        text = content.decode("utf-8-sig")
        rows = list(_from_json(text) if text.lstrip()[:1] in ("{", "[") else _from_csv(text))
        _check(rows)
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}: line {line} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: the gzip data is damaged: {error}.") from None
    except (ValueError, csv.Error, RecursionError) as error:
        raise UsageError(f"{path}: {error}.") from None
    return rows


def _check(rows: list[Row]) -> None:
    if not rows:
        raise ValueError("there are no timings in it")
    for row in rows:
        if row.parameters.keys() != rows[0].parameters.keys():
            raise ValueError(f"{row.place} has other parameters than {rows[0].place}")
        if row.time_ms is not None and not 0 < row.time_ms < math.inf:
            raise ValueError(f"{row.place}: {row.time_ms} is not a time. It must be above 0")


def _from_csv(text: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None).readlines()
    top = next(
        (i for i, line in enumerate(lines[:MAX_TITLE_ROWS]) if TIME_COLUMN in line.lower()), None
    )
    if top is None:
        raise ValueError(
            f"no header with a column {TIME_COLUMN}. Expected a CSV file, a Kernel Tuner cache or "
            "T4 results, in UTF-8"
        )
    delimiter = max(",;\t|", key=lines[top].count)
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True)
    header = [cell.strip() for cell in next(reader)]
    header = [TIME_COLUMN if name.lower() == TIME_COLUMN else name for name in header]
    names = [name for name in header if name]
    if TIME_COLUMN not in names or len(names) < 2 or len(set(names)) < len(names):
        raise ValueError(f"line {top + 1}: name each parameter once, and one column {TIME_COLUMN}")
    for cells in reader:
        place, cells = f"line {top + reader.line_num}", [cell.strip() for cell in cells]
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]) or len(cells) <= max(map(header.index, names)):
            raise ValueError(f"{place} has {len(cells)} cells, but the header has {len(header)}")
        row = {
            n: _cell(cell, delimiter, place) for n, cell in zip(header, cells, strict=False) if n
        }
        time = row.pop(TIME_COLUMN)
        if "" in row.values():
            raise ValueError(
                f"{place}: a parameter is empty. If this is a total or a note, remove it"
            )
        if isinstance(time, str) and time:
            advice = "Write milliseconds like 1.25, or leave it empty for a failure"
            raise ValueError(f"{place}: {TIME_COLUMN} is '{time}'. {advice}")
        yield (
            Row(place, row, "launch_failed", None)
            if time == ""
            else Row(place, row, "ok", float(time))
        )


def _cell(text: str, delimiter: str, place: str) -> Value:
    # Spreadsheets that separate with semicolons write decimal commas.
    if delimiter == ";" and re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", text):
        text = text.replace(",", ".")
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return int(float(text)) if float(text).is_integer() else float(text)
    if re.fullmatch(r"[-+]?\d[\d.,'\s]*\d", text):
        raise ValueError(f"{place}: '{text}' is ambiguous. Use a decimal point and no grouping")
    return text


def _from_json(text: str) -> Iterator[Row]:
    # Kernel Tuner closes its cache only at the end of a run.
    unclosed = text.rstrip().endswith("},") and '"tune_params_keys"' in text
    document = json.loads(text.rstrip()[:-1] + "}}" if unclosed else text)
    place = "the top level"
    try:
        if "cache" in document:
            for key, item in document["cache"].items():
                place = f"cache[{key!r}]"
                parameters = {name: _value(item[name]) for name in document["tune_params_keys"]}
                yield _row(place, parameters, item.get("__error__", item.get("time")))
        elif "results" in document:
            unit = document.get("metadata", {}).get("timeunit", "")
            for i, item in enumerate(document["results"]):
                place = f"results[{i}]"
                parameters = {name: _value(value) for name, value in item["configuration"].items()}
                correct = item["invalidity"] == "correct"
                yield _row(
                    place, parameters, _t4_time(item, unit) if correct else item["invalidity"]
                )
        else:
            raise ValueError("neither a Kernel Tuner cache (`cache`) nor T4 results (`results`)")
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        detail = (
            f"{error} is missing or unknown" if isinstance(error, KeyError) else "it is malformed"
        )
        raise ValueError(f"{place}: {detail}") from None


def _t4_time(item: Any, unit: str) -> Any:
    for measurement in item.get("measurements", []):
        if measurement["name"] == "time" and isinstance(measurement["value"], int | float):
            return measurement["value"] * _TO_MILLISECONDS[measurement.get("unit") or unit]
    return statistics.mean(item["times"]["runtimes"] or [math.nan]) * _TO_MILLISECONDS[unit]


def _row(place: str, parameters: dict[str, Value], time: Any) -> Row:
    # Older versions of Kernel Tuner record a failure as 1e20.
    if isinstance(time, str) or time >= 1e20:
        return Row(place, parameters, _STATUSES.get(time, "launch_failed"), None)
    return Row(place, parameters, "ok", float(time))


def _value(value: Any) -> Value:
    return value if isinstance(value, int | float | str) else json.dumps(value)
