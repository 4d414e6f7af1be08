"""A ratio to a library comes with a warning where that library, or the machine, was held back."""

import time
from types import SimpleNamespace

import psutil
import pytest
from conftest import run_json

from gputool.measuring import fairness


@pytest.mark.parametrize(
    ("ours", "others", "is_busy"), [(2, 0, False), (1, 0.2, False), (1, 1, True)]
)
def test_only_the_work_of_other_programs_makes_a_machine_busy(monkeypatch, ours, others, is_busy):
    clock = SimpleNamespace(now=0)

    def cpu_times(percpu):
        return [SimpleNamespace(user=ours * clock.now), SimpleNamespace(steal=others * clock.now)]

    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr(psutil, "cpu_times", cpu_times)
    monkeypatch.setattr(fairness, "_our_cores", lambda: [0, 1])
    monkeypatch.setattr(fairness, "_seconds_used_by_us", lambda: ours * clock.now)
    watch, clock.now = fairness.LoadWatch(), 10
    busy = "The machine was busy: other programs used 1.0 of its 2 cores"
    assert watch.complaint() == (busy if is_busy else None)


@pytest.mark.slow
def test_bench_says_that_openblas_is_held_to_an_older_core():
    words = ("bench", "gemm", "--size", "32x32x32", "--max-time", 0.2, "--device", "opencl:0")
    warnings = run_json(*words, env={"OPENBLAS_CORETYPE": "Nehalem"})["warnings"]
    assert any("not fair" in text and "OPENBLAS_CORETYPE" in text for text in warnings)
