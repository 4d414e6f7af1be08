"""benchmarks/verdicts.py, with the stand-in for CuPy in the place of a card."""

import json
import os
import subprocess
import sys
from pathlib import Path

from conftest import RIGHT, ROOT

SOURCE = """
__global__ void twice(int n, const float *x, float *y)
{
    int i = blockIdx.x * BLOCK + threadIdx.x;
    BODY
}
"""
# It finds a fault in every kernel.
SANITIZER = """#!/bin/sh
while [ "$1" != --log-file ]; do shift; done
printf '========= Invalid __global__ read\\n========= ERROR SUMMARY: 1 error\\n' >"$2.found"
log=$2 && shift 2 && : >"$log" && "$@"
cat "$log.found" >>"$log"
"""


def verdicts(*words, expect=0):
    card = {"TWO_CARDS": ".", "PYTHONPATH": str(ROOT / "tests/two_cards")}
    environment = os.environ | card | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    command = [sys.executable, ROOT / "benchmarks/verdicts.py", *words]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


def test_an_emulated_pass_that_the_card_fails_is_reported(kernel):
    keys = {"source": SOURCE, "language": "cuda", "sizes": {"n": {"default": 9, "max": 9}}}
    kernel(RIGHT, folder="right", **keys)
    kernel("if (i < n) y[i] = x[i];", folder="wrong", **keys)
    assert "1 passed, 1 failed" in verdicts("save", ".", "card.json", "--device", "cuda:0")
    verdicts("save", ".", "emulator.json", "--device", "emu:0")
    assert json.loads(Path("emulator.json").read_text())["right"]["device"]["emulated"]
    verdicts("compare", "card.json", "emulator.json")

    Path("compute-sanitizer").write_text(SANITIZER)
    Path("compute-sanitizer").chmod(0o755)
    verdicts("save", ".", "card.json", "--device", "cuda:0", "--sanitize")
    shown = verdicts("compare", "card.json", "emulator.json", expect=1)
    assert "right: failed in the first, passed in the second" in shown
    assert "Invalid __global__ read" in shown
