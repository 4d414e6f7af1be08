"""Follows a guide as its reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from conftest import ROOT

GUIDES = ROOT / "docs/guides"


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page)


def sides(diff):
    """The text before the change, and after it."""
    lines = diff.splitlines(keepends=True)
    return ["".join(line[1:] for line in lines if line[0] != other) for other in "+-"]


def shell(line, expect=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["bash", "-c", line], env=os.environ | {"PATH": path}, check=False, **how)
    assert done.returncode == expect, f"{line}\n{done.stdout}"
    return done.stdout


def follow(name):
    """A block that starts with a file's name is saved, and a `text` block is part of the output."""
    shutil.copytree(ROOT / "examples", "examples")
    files, output = [], None
    for language, text in blocks((GUIDES / name).read_text()):
        if language == "sh":
            for line in text.splitlines():
                if not line.startswith("pip install"):
                    output = shell(line, expect=int(line.endswith("# exits 1")))
        elif language == "text":
            for line in text.splitlines():
                # The name of the SIMD level is this machine's.
                assert line.strip().removesuffix("AVX2.") in output
        elif language == "diff":
            before, after = sides(text)
            (file,) = (file for file in files if before in file.read_text())
            file.write_text(file.read_text().replace(before, after))
        else:
            files.append(Path(text.split()[1]))
            files[-1].write_text(text)
    assert output
