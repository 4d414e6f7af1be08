"""`max_time`, and what a verification says while it runs."""

import logging
import re
import time
from pathlib import Path

import pytest
from conftest import RIGHT, SMALL, run, run_json

import gputool
from gputool.devices.reservation import exclusive_use
from gputool.probes import progress

ON = {"device": "opencl:0"}
ENDLESS = "while (((volatile __global float *)x)[0] != 12345.f);"


@pytest.mark.parametrize(
    "keys", [{"body": ENDLESS + RIGHT}, {"reference": "__import__('time').sleep(600)"}]
)
def test_it_stops_in_a_launch_or_a_reference_and_does_not_pass(kernel, keys):
    # Without the limit, neither would end before the test's own.
    result = run_json("verify", kernel(**keys), "--max-time", 1, "--timeout", 600, expect=3)
    assert not result["passed"] and not result["failures"]
    assert re.search("left out .* for .*BLOCK=64", result["unchecked"][0]["reason"])
    assert result["checks"][0]["partial"] and result["coverage"][0]["checked"] == 0


@pytest.mark.slow
def test_a_kernel_that_was_cut_short_is_not_called_ok(kernel):
    folder = kernel(f"if (n > 1) {{ {ENDLESS} }}\n{RIGHT}")
    assert gputool.verify(folder, sizes={"n": 1}, **ON)
    words = ("--size", 1, "--size", 9, "--max-time", 4, "--timeout", 600, "--junit", "out.xml")
    shown = run("verify", folder, *words, expect=3).stdout
    assert "n=9: the time ran out during the case normal" in shown and "ok  " not in shown
    assert '<skipped message="the time ran out after 0' in Path("out.xml").read_text()


def test_time_that_runs_out_in_a_wait_still_gives_the_reports(kernel, device):
    with exclusive_use(device):
        result = run_json("verify", kernel(), "--max-time", 0.1, "--junit", "out.xml", expect=3)
    assert "waiting for another" in result["unchecked"][0]["reason"]
    assert "<error" in Path("out.xml").read_text()


def test_a_failure_before_the_limit_is_still_a_failure(kernel, monkeypatch):
    def let_time_pass(*_):
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 1000)

    monkeypatch.setattr(progress.Meter, "_show_failure", let_time_pass)
    result = gputool.verify(kernel("if (i < n) y[i] = x[i];"), max_time=500, **ON)
    assert [failure.kind for failure in result.failures] == ["wrong_value"]


def test_enough_time_changes_nothing(kernel):
    limited, unlimited = (gputool.verify(kernel(**SMALL), max_time=s, **ON) for s in (900, None))
    assert limited.passed and limited.cases == unlimited.cases


@pytest.mark.parametrize("seconds", ["0", "-1", "nan"])
def test_the_limit_must_be_positive(kernel, seconds):
    assert "--max-time" in run("verify", kernel(), f"--max-time={seconds}", expect=2).stderr


def test_progress_has_an_estimate_and_a_failure_is_told_once(kernel, monkeypatch, caplog):
    monkeypatch.setattr(progress, "ESTIMATE_FROM_S", 0)
    monkeypatch.setattr(progress, "EVERY_S", 0)
    caplog.set_level(logging.INFO, "gputool")
    gputool.verify(kernel("if (i < n) y[i] = x[i];", **SMALL), **ON)
    assert re.search(r"\d+% done, about \d+ (s|min) left", caplog.text)
    assert sum(text.startswith("failing: twice n=") for text in caplog.messages) == 1
