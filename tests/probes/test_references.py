"""References that hang, crash, crawl, print and import their neighbours."""

import logging
import signal
import subprocess

import psutil
import pytest
from conftest import COMMAND, SMALL, run_json

import gputool
from gputool.probes.reference import oracle

ON = {"device": "opencl:0"}
ONE_CASE = {"sizes": {"n": 9}, "case": "normal", **ON}
# It stays in C and holds the GIL, so Python could run no signal handler.
ENDLESS = "sum(__import__('itertools').repeat(0))"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["verify", "tune"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_reference_that_never_ends_shows_progress_and_can_be_stopped(kernel, command, number):
    words = [*COMMAND, command, kernel(reference=ENDLESS), "--device", "opencl:0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "waiting for the reference" in line)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        try:
            assert process.wait(20) == 130
        finally:
            process.kill()
    assert not psutil.wait_procs(children, timeout=5)[1]


def test_a_reference_that_is_stuck_on_some_values_is_an_error_and_no_skip(kernel, effort):
    effort(rung_s=1)
    folder = kernel(reference=f"{ENDLESS} if np.isnan(x).any() else 2 * x")
    with pytest.raises(gputool.UsageError, match=r"did not return within 1 s for .* case nan"):
        gputool.verify(folder, **ON)


@pytest.mark.slow
def test_a_slow_reference_stops_the_climb_once(kernel, effort, monkeypatch, caplog):
    effort(rung_s=1.5)
    monkeypatch.setattr(oracle, "PATIENCE_S", 0.5)
    reference = f"{ENDLESS} if x.size > 5000 else 2 * x"
    with caplog.at_level(logging.INFO, "gputool"):
        result = gputool.verify(kernel(reference=reference, parameters={"BLOCK": [64, 8]}), **ON)
    assert result.passed and "the reference takes over 1.5 s" in result.skipped[0].reason
    # Once in each of the reference's two processes, and not again for the other configuration.
    assert sum("waiting" in message for message in caplog.messages) == 2


def test_a_crash_is_named_as_the_references(kernel):
    folder = kernel(reference="__import__('ctypes').string_at(0)")
    with pytest.raises(gputool.UsageError, match=r"reference crashed \(.*py, line 3\).*signal 11"):
        gputool.verify(folder, **ON)


def test_what_a_reference_writes_to_descriptor_1_stays_out_of_the_json(kernel, capsys):
    folder = kernel(reference="__import__('os').write(1, b'noise') and 2 * x", **SMALL)
    assert run_json("verify", folder, "--size", "9", env={})["passed"]
    assert gputool.verify(folder, **ONE_CASE).passed and capsys.readouterr() == ("", "noise")


def test_each_kernel_imports_its_own_neighbours_and_can_read_its_source(kernel):
    folders = []
    for factor in (2, 3):
        reference = "__import__('helpers').FACTOR * x * ('FACTOR' in inspect.getsource(reference))"
        folder = kernel(f"if (i < n) y[i] = {factor} * x[i];", reference, f"times{factor}")
        (folder / "helpers.py").write_text(f"FACTOR = {factor}")
        file = folder / "reference.py"
        file.write_text("import helpers, inspect\n" + file.read_text())
        folders.append(folder)
    assert gputool.verify(folders, **ONE_CASE).passed
