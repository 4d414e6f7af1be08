"""What the benchmarks share: a cold start, and running the command line."""

import atexit
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gputool.measuring.fairness import LoadWatch

COMMAND = [sys.executable, "-P", "-m", "gputool.cli"]
_FOLDERS = []


def be_fair():
    """Starts the script again without what slows NumPy. Its last line tells of a busy machine."""
    if os.environ.pop("OPENBLAS_CORETYPE", None) is not None:
        # OpenBLAS has read it already.
        os.execv(sys.executable, sys.orig_argv)
    watch = LoadWatch()
    atexit.register(lambda: (busy := watch.complaint()) and print(f"{busy}. Trust no time above."))


def start_cold(keeps_home=False):
    """Gives this process and its children an empty home and compiler cache. Returns that folder.

    With `keeps_home`, one that GPUTOOL_HOME names is used, and holds the cache for the next run.
    """
    if not _FOLDERS:
        be_fair()
    _FOLDERS.append(folder := tempfile.TemporaryDirectory())
    if not (keeps_home and "GPUTOOL_HOME" in os.environ):
        os.environ["GPUTOOL_HOME"] = folder.name
    for cache in ("POCL_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "TRITON_CACHE_DIR"):
        os.environ[cache] = str(Path(os.environ["GPUTOOL_HOME"], cache.lower()).absolute())
    return Path(folder.name)


def labelled_kernels(folders, verdict):
    """Those that each folder's ANSWERS.tsv gives this verdict."""
    for folder in folders:
        with (folder / "ANSWERS.tsv").open() as file:
            answers = list(csv.DictReader(file, delimiter="\t"))
        yield from (folder / answer["case"] for answer in answers if answer["verdict"] == verdict)


def timed_json(*words):
    """Runs gputool. Returns what it printed, and the wall time in seconds."""
    start = time.monotonic()
    done = subprocess.run([*COMMAND, *map(str, words), "--json"], capture_output=True, check=False)
    if done.returncode > 1:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout), time.monotonic() - start


def write_kernel(folder, parameters, constraints=()):
    """A kernel that doubles an array, whatever its parameters."""
    folder.mkdir()
    (folder / "kernel.cl").write_text(
        "__kernel void twice(int n, __global float *x, __global float *y)\n"
        "{ long i = get_global_id(0); if (i < n) y[i] = 2 * x[i]; }\n"
    )
    (folder / "reference.py").write_text("def twice(n, x):\n    return 2 * x\n")
    spec = {"name": "twice", "source": "kernel.cl", "entry": "twice", "block": [64]}
    spec |= {"sizes": {"n": {"default": 4096, "max": 9999}}, "grid": ["ceil_div(n, 64)"]}
    spec |= {"parameters": parameters, "constraints": list(constraints)}
    spec["arguments"] = [
        {"name": "n", "type": "int32", "value": "n"},
        {"name": "x", "type": "float32", "shape": ["n"], "role": "in"},
        {"name": "y", "type": "float32", "shape": ["n"], "role": "out"},
    ]
    (folder / "kernel.yaml").write_text(json.dumps(spec | {"reference": "reference.py:twice"}))
    return folder
