"""Runs `gputool run` as users do. It forks and adopts processes, so never in the tests' own."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

from conftest import COMMAND

PROGRAMS = Path(__file__).with_name("programs")


def gputool_run(*words, expect=None, **how):
    """Returns the report, with the output as `stdout` and `stderr`."""
    report = Path(tempfile.mkdtemp(), "report.json")
    command = [*COMMAND, "run", "--report", report, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **how)
    assert "Traceback" not in done.stderr, done.stderr
    assert expect in (None, done.returncode), done.stdout + done.stderr
    result = json.loads(report.read_text()) if report.exists() else {}
    return result | {"exit": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


@functools.cache
def built(name, *flags):
    program = Path(tempfile.mkdtemp(), name)
    result = gputool_run("nvcc", *flags, PROGRAMS / f"{name}.cu", "-o", program)
    assert result["returncode"] == 0, result["stderr"]
    return program


def of_severity(result, severity):
    return [finding for finding in result["findings"] if finding["severity"] == severity]
