"""Writes SARIF 2.1.0, which code scanning and editors read."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gputool
from gputool.cli.terminal import printable
from gputool.cli.views.annotations import Annotation
from gputool.source.line_marks import Line


def _message(text: str) -> dict[str, str]:
    # A bracket would start a link.
    return {"text": printable(text).replace("[", "\\[").replace("]", "\\]")}


def _location(line: Line) -> dict[str, Any]:
    file = Path(line.file)
    uri = file.as_uri() if file.is_absolute() else quote(line.file)
    region = {"region": {"startLine": line.number}} if line.number else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}


def _result(annotation: Annotation) -> dict[str, Any]:
    # GitHub refuses a whole file if one result has no location.
    first, *related = annotation.lines or [Line(annotation.subject, 0)]
    return {
        "ruleId": annotation.kind,
        "level": annotation.level,
        "message": _message(f"{annotation.title}\n{annotation.message}"),
        "locations": [_location(first)],
        "relatedLocations": [{"id": i, **_location(line)} for i, line in enumerate(related, 1)],
    }


def to_sarif(annotations: Sequence[Annotation], troubles: Sequence[str], emulated: bool) -> str:
    """`troubles` are the other reasons why it did not pass, such as what was left unchecked."""
    rules = [
        {"id": kind, "shortDescription": {"text": kind.replace("_", " ").capitalize()}}
        for kind in dict.fromkeys(annotation.kind for annotation in annotations)
    ]
    invocation = {
        "executionSuccessful": not troubles,
        "toolExecutionNotifications": [
            {"level": "error", "message": _message(trouble)} for trouble in troubles
        ],
    }
    run = {
        "tool": {"driver": {"name": "gputool", "version": gputool.__version__, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(annotation) for annotation in annotations],
        "properties": {"emulated": emulated},
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"
