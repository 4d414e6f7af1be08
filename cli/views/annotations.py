"""Findings as annotations on source lines, for GitHub Actions and for SARIF."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gputool.cli.terminal import note, printable
from gputool.source.line_marks import Line

if TYPE_CHECKING:
    from gputool.hosting.report import CompilerError, RunResult
    from gputool.probes.report import Failure, VerifyResult

Level = Literal["error", "warning"]


@dataclass(frozen=True)
class Annotation:
    level: Level
    kind: str
    # The kernel or the program, which stands for a place where no line is known.
    subject: str
    title: str
    message: str
    # The first is the one to mark. Files inside the project are relative to its root.
    lines: list[Line]


def _in_project(lines: list[Line]) -> list[Line]:
    """The project's own lines come first, as a library's header cannot be marked."""
    root = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
    inside, outside = [], []
    for line in lines:
        if (file := Path(line.file).resolve()).is_relative_to(root):
            inside.append(Line(file.relative_to(root).as_posix(), line.number))
        else:
            outside.append(Line(str(file), line.number))
    return inside + outside


def _of_failure(failure: "Failure", level: Level) -> Annotation:
    lines = [Line(failure.file, failure.line)] if failure.file and failure.line else []
    message = "\n".join([*failure.details, failure.reproduce])
    title = f"{failure.kind.replace('_', ' ')}  {failure.headline}"
    return Annotation(level, failure.kind, failure.kernel, title, message, _in_project(lines))


def of_verification(result: "VerifyResult") -> list[Annotation]:
    errors = [_of_failure(failure, "error") for failure in result.failures]
    return errors + [_of_failure(warning, "warning") for warning in result.warnings]


def _of_compiler_error(error: "CompilerError") -> Annotation:
    lines = _in_project([Line(error.file, error.line)])
    return Annotation("error", "build_failure", error.file, "build failure", error.message, lines)


def of_run(result: "RunResult") -> list[Annotation]:
    findings = [
        Annotation(
            "error" if result.fails(finding) else "warning",
            finding.kind,
            finding.program,
            finding.headline,
            "\n".join(finding.body),
            _in_project([Line(line.file, line.line) for line in finding.lines]),
        )
        for finding in result.findings
        if finding.fails(strict=True)
    ]
    return [*map(_of_compiler_error, result.compiler_errors), *findings]


_DATA_ESCAPES = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_PROPERTY_ESCAPES = {**_DATA_ESCAPES, ord(":"): "%3A", ord(","): "%2C"}


def workflow_command(annotation: Annotation) -> str:
    properties = {"title": annotation.title}
    if annotation.lines:
        properties |= {"file": annotation.lines[0].file, "line": str(annotation.lines[0].number)}
    listed = ",".join(
        f"{name}={printable(value).translate(_PROPERTY_ESCAPES)}"
        for name, value in properties.items()
    )
    message = printable(annotation.message).translate(_DATA_ESCAPES)
    return f"::{annotation.level} {listed}::{message}"


def is_on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def show_on_github(annotations: list[Annotation]) -> None:
    """The runner reads standard error too, and standard output may be JSON or a program's."""
    for annotation in annotations:
        # A command counts only at the start of a line, which the program may have left open.
        note(f"\n{workflow_command(annotation)}")
