"""Builds a cubin with nvcc, which takes host code as it is."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gputool.devices.compilers.rtc import Attempt

_WANTED = "gt_wanted_"


@functools.cache
def find_nvcc(version: tuple[int, int]) -> str | None:
    """One of NVRTC's major version, as the driver is known to load only what that makes."""
    from cuda import pathfinder

    if os.environ.get("GPUTOOL_NVCC") == "0":
        return None
    for path in filter(None, [shutil.which("nvcc"), pathfinder.find_nvidia_binary_utility("nvcc")]):
        if f"release {version[0]}." in run_tool([path, "--version"]).stdout:
            return str(path)
    return None


def run_tool(words: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def with_nvcc(nvcc: str, text: str, options: Sequence[str], expressions: Sequence[str]) -> Attempt:
    """It has no name expressions, so a variable holds each address, and the PTX names that."""
    pointers = (
        f"__device__ void *{_WANTED}{i} = (void *)&{expression.removeprefix('&')};\n"
        for i, expression in enumerate(expressions)
    )
    with tempfile.TemporaryDirectory(prefix="gputool-") as folder:
        (source := Path(folder, "program.cu")).write_text(text + "".join(pointers), "utf-8")
        done = run_tool(
            [
                nvcc,
                "-cubin",
                "--keep",
                f"--keep-dir={folder}",
                *options,
                str(source),
                "-o",
                str(cubin := source.with_suffix(".cubin")),
            ]
        )
        if done.returncode:
            return Attempt(done.stdout)
        ptx = source.with_suffix(".ptx").read_text("utf-8")
        found = dict(re.findall(rf"\b{_WANTED}(\d+) = (?:generic\()?([\w$]+)", ptx))
        names = {expression: found[str(i)] for i, expression in enumerate(expressions)}
        return Attempt(done.stdout, cubin.read_bytes(), names, ptx)
