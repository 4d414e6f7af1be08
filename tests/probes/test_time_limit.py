"""`max_time`, and what a verification says while it runs."""

import logging
import re
import time

import pytest
from conftest import RIGHT, SMALL, run, run_json

import gputool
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
    monkeypatch.setattr(progress, "QUIET_S", 0)
    monkeypatch.setattr(progress, "EVERY_S", 0)
    caplog.set_level(logging.INFO, "gputool")
    gputool.verify(kernel("if (i < n) y[i] = x[i];", **SMALL), **ON)
    assert re.search(r"\d+% done, about \d+ (s|min) left", caplog.text)
    assert sum(text.startswith("failing: twice n=") for text in caplog.messages) == 1
