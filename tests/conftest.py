import contextlib
import dataclasses
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import settings

import gputool
from gputool.arguments import requests
from gputool.cli.main import execute
from gputool.devices.status import Status
from gputool.devices.worker.forks import forking
from gputool.devices.worker.handle import Worker
from gputool.diagnostics import facts
from gputool.fleet.selection import Selector
from gputool.probes.harness import Harness
from gputool.probes.job_runner import JobRunner
from gputool.probes.plan.cases import Job, Settings, Sizing
from gputool.probes.plan.effort import USUAL
from gputool.probes.plan.suiting import first_suited
from gputool.probes.reference.oracle import Oracle
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-P", "-m", "gputool.cli"]

TWICE = """
__kernel void twice(int n, __global float *x, __global float *y)
{
    long i = get_global_id(0);
    BODY
}
"""
# The largest sizes take most of a verification's time.
SMALL = {"sizes": {"n": {"default": 4096, "max": 9999}}}
UNBOUNDED = {"sizes": {"n": 4096}}
RIGHT = "if (i < n) y[i] = 2 * x[i];"
N = {"name": "n", "type": "int32", "value": "n"}


def array(name, role, shape="n", dtype="float32", **more):
    shape = shape if isinstance(shape, list) else [shape]
    return {"name": name, "type": dtype, "shape": shape, "role": role, **more}


def serial(body):
    """The keys for a kernel in which one work-item reduces x to one value."""
    return {
        "body": body,
        "block": [1],
        "grid": [1],
        "arguments": [N, array("x", "in"), array("y", "out", 1)],
    }


def typed(given, made):
    """The keys for a kernel whose x and y have these OpenCL types."""
    names = {"float": "float32", "int": "int32", "long": "int64", "uint": "uint32"}
    source = TWICE.replace("float *x", f"{given} *x").replace("float *y", f"{made} *y")
    arrays = [array("x", "in", dtype=names[given]), array("y", "out", dtype=names[made])]
    return {"source": source, "arguments": [N, *arrays]}


@pytest.fixture(scope="session", autouse=True)
def own_locks(tmp_path_factory):
    """Tests run side by side, and need not take turns on the device."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder := str(tmp_path_factory.mktemp("temporary")))
        patch.setattr(tempfile, "tempdir", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def one_fork_server():
    """Each command would otherwise start its own."""
    with forking():
        yield


@pytest.fixture(scope="session", autouse=True)
def one_listing():
    """Trying the devices takes a process each time, and gives the same in the same environment."""
    try_runtime, found = facts.try_runtime, {}

    def remembered(runtime, *how):
        own = ("GPUTOOL_HOME", "PYTEST_CURRENT_TEST")
        key = (
            runtime.name,
            *how,
            *(item for item in os.environ.items() if item[0] not in own),
        )
        if key not in found:
            found[key] = try_runtime(runtime, *how)
        return found[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(facts, "try_runtime", remembered)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTOOL_HOME", str(tmp_path / "home"))
    for name in ("GITHUB_ACTIONS", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def effort(monkeypatch):
    """Changes what `verify` may spend."""

    def change(**limits):
        monkeypatch.setattr("gputool.verification.USUAL", dataclasses.replace(USUAL, **limits))

    return change


@pytest.fixture(scope="session")
def device():
    """The device that runs the tests' OpenCL kernels."""
    return Selector("opencl:0").choose()[0]


@pytest.fixture(scope="session")
def oracle(device):
    with Oracle(device) as opened:
        yield opened


@pytest.fixture
def kernel(tmp_path):
    """Writes a kernel folder. By default it computes y = 2x, and `body` replaces its one line."""

    def write(body=RIGHT, reference="2 * x", folder="twice", source=TWICE, **keys):
        path = tmp_path / folder
        path.mkdir(exist_ok=True)
        spec = {
            "name": "twice",
            "source": "kernel.cl",
            "entry": "twice",
            "sizes": {"n": {"default": 4096, "max": 2**17}},
            "parameters": {"BLOCK": [64]},
            "block": ["BLOCK"],
            "grid": ["ceil_div(n, BLOCK)"],
            "arguments": [
                {"name": "n", "type": "int32", "value": "n"},
                {"name": "x", "type": "float32", "shape": ["n"], "role": "in"},
                {"name": "y", "type": "float32", "shape": ["n"], "role": "out"},
            ],
            "reference": "reference.py:reference",
        } | keys
        (path / "kernel.cl").write_text(textwrap.dedent(source).replace("BODY", f"\n{body}\n"))
        (path / "kernel.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        function = f"def reference(x, **given):\n    return {reference}\n"
        (path / "reference.py").write_text(f"import numpy as np\n{function}")
        return path

    return write


def defined(signature, body, arguments, before="", **keys):
    """A kernel with one work-item for each i below n. `signature` is what follows n."""
    head = f"{before}\n__kernel void own(int n, {signature})"
    usual = {
        "name": "own",
        "source": f"{head}\n{{\nint i = get_global_id(0);\nif (i < n) {{ {body} }}\n}}",
        "language": "opencl",
        "entry": "own",
        "sizes": {"n": {"default": 100, "max": 300}},
        "block": [32],
        "grid": ["ceil_div(n, 32)"],
        "arguments": [N, *arguments],
    }
    return gputool.define(**usual | keys)


@pytest.fixture(scope="session")
def outcomes(device, oracle):
    """Gives the outcomes that are not right, of one configuration's cases, in a shared worker."""

    def run_cases(spec, sizing=Sizing.ALL, **parameters):
        first = spec.variants["default"].first_values
        job = Job(Problem.create(spec), Configuration("default", first | parameters), sizing)
        done = JobRunner(Harness(worker, oracle), job, Settings()).run(stop_at_first=True)
        assert done.outcomes, done
        return [one for one in done.outcomes if one.status is not Status.RIGHT]

    with Worker(device) as worker:
        yield run_cases


def compiled(name, source, *flags):
    Path("lib.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "lib.c", "-o", name, *flags], check=True)
    return Path(name).resolve()


def run(*words, expect=0, env=None, under=()):
    """In this process, which is quicker, unless it is given an environment or a wrapper."""
    words = list(map(str, words))
    if env is None and not under:
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
            pytest.raises(SystemExit) as ended,
        ):
            execute(words)
        done = subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), err.getvalue())
    else:
        how = {"capture_output": True, "text": True, "env": os.environ | (env or {})}
        done = subprocess.run([*under, *COMMAND, *words], check=False, **how)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_json(*words, **how):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(run(*words, "--json", **how).stdout, parse_constant=refuse)


def suited_problem(spec, variant, device):
    return first_suited(requests(spec)[0], spec.variants[variant], device)


def at_offset(values, nbytes):
    room = np.zeros(values.nbytes + 512, np.uint8)
    moved = room[-room.ctypes.data % 256 + nbytes :][: values.nbytes].view(values.dtype)
    moved[:] = values.ravel()
    return moved.reshape(values.shape)
