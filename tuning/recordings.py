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
from pathlib import Path
from typing import Any

from gputool.messages.errors import UsageError
from gputool.profiles.journal import TrialStatus
from gputool.source.files import read_bytes
from gputool.spec.plan import Value
from gputool.tuning.tables import NoHeader, Row, read_table

MAX_RECORDING_BYTES = 512 * 2**20
# By Kernel Tuner's names for failures, and T4's.
_STATUSES: dict[str, TrialStatus] = {
    "CompilationFailedConfig": "build_failed",
    "compile": "build_failed",
    "InvalidConfig": "invalid",
    "constraints": "invalid",
    "correctness": "wrong",
    "timeout": "timeout",
}
# Kernel Tuner says time, and KTT TotalDuration.
_TIME_OBJECTIVE = re.compile(r"(?i)(total|kernel|execution)?[ _]?(time|runtime|duration)")
_TO_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "ms": 1.0, "s": 1e3, "": 1.0} | {
    "nanoseconds": 1e-6,
    "microseconds": 1e-3,
    "milliseconds": 1.0,
    # As the published T4 files spell it.
    "miliseconds": 1.0,
    "seconds": 1e3,
}


def read_recording(path: Path) -> list[Row]:
    return rows_in(unpacked_text(path), path)


def unpacked_text(path: Path) -> str:
    content = read_bytes(path, MAX_RECORDING_BYTES)
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_RECORDING_BYTES + 1)
        if len(content) > MAX_RECORDING_BYTES:
            limit = f"{MAX_RECORDING_BYTES >> 20} MiB"
            raise UsageError(f"{path}: unpacks to over {limit}, the limit.")
        if content.startswith(b"PK"):
            raise UsageError(f"{path}: a spreadsheet or an archive cannot be read. Save it as CSV.")
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}: line {line} is not Unicode text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: the gzip data is damaged: {error}.") from None


def rows_in(text: str, path: Path, other_kinds: tuple[str, ...] = ()) -> list[Row]:
    """`other_kinds` are the files that the caller has already ruled out."""
    try:
        rows = list(_from_json(text) if text.lstrip()[:1] in ("{", "[") else read_table(text))
        _check(rows)
    except NoHeader as error:
        kinds = ", ".join([*other_kinds, "a CSV file", "a Kernel Tuner cache"])
        raise UsageError(f"{path}: {error}. Expected {kinds} or T4 results.") from None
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


def _from_json(text: str) -> Iterator[Row]:
    # Kernel Tuner closes its cache only at the end of a run, and may be stopped inside a line.
    try:
        document = json.loads(text)
    except json.JSONDecodeError:
        whole_records = text[: (text.rstrip() + "\n").replace("\r", "\n").rfind("},\n") + 1]
        if '"tune_params_keys"' not in whole_records or text.rstrip().endswith("}\n}"):
            raise
        document = json.loads(whole_records + "}}")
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
                objective = _time_objective(item, place)
                parameters = {name: _value(value) for name, value in item["configuration"].items()}
                verdict = item["invalidity"]
                if verdict == "correct" and item.get("correctness") == 0:
                    verdict = "correctness"
                yield _row(
                    place,
                    parameters,
                    _t4_time(item, objective, unit) if verdict == "correct" else verdict,
                )
        else:
            raise ValueError("neither a Kernel Tuner cache (`cache`) nor T4 results (`results`)")
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        detail = (
            f"{error} is missing or unknown" if isinstance(error, KeyError) else "it is malformed"
        )
        raise ValueError(f"{place}: {detail}") from None


def _time_objective(item: Any, place: str) -> str:
    objectives = [str(name) for name in item.get("objectives") or ["time"]]
    for name in objectives:
        if _TIME_OBJECTIVE.fullmatch(name):
            return name
    raise ValueError(
        f"{place}: the objective is {', '.join(objectives)}, and a replay can only search for the "
        "least time. To replay these results by their times, make `time` the objective"
    )


def _t4_time(item: Any, objective: str, unit: str) -> Any:
    for measurement in item.get("measurements", []):
        if measurement["name"] == objective and isinstance(measurement["value"], int | float):
            return (
                measurement["value"] * _TO_MILLISECONDS[(measurement.get("unit") or unit).lower()]
            )
    return statistics.mean(item["times"]["runtimes"] or [math.nan]) * _TO_MILLISECONDS[unit.lower()]


def _row(place: str, parameters: dict[str, Value], time: Any) -> Row:
    # Older versions of Kernel Tuner record a failure as 1e20.
    if isinstance(time, str) or time >= 1e20:
        return Row(place, parameters, _STATUSES.get(time, "launch_failed"), None)
    return Row(place, parameters, "ok", float(time))


def _value(value: Any) -> Value:
    return value if isinstance(value, int | float | str) else json.dumps(value)
