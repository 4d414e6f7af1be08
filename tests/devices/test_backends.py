"""A back end is one module and one entry in the table."""

import dataclasses

import pytest
from conftest import run, run_json

import gputool
from gputool.devices.discovery import best_device
from gputool.devices.runtimes import RUNTIMES, Runtime


@pytest.fixture
def toy(monkeypatch, kernel):
    monkeypatch.setitem(RUNTIMES, "toy", Runtime("toy", "toy_backend", ("python",)))

    def write(factor):
        folder = kernel(block=[1], grid=[1])
        (folder / "kernel.py").write_text(f"def twice(x, y, **_):\n    y[:] = {factor} * x\n")
        spec = folder / "kernel.yaml"
        spec.write_text(spec.read_text().replace("kernel.cl", "kernel.py"))
        return folder

    return write


def test_a_new_back_end_is_detected(toy):
    result = gputool.detect(require="toy")
    usable = {device.id: device.usable for device in result.devices if device.backend == "toy"}
    assert result.passed and usable == {"toy:0": True, "toy:1": False}
    assert any(
        "toy:1" in one.message and "wrong results" in one.evidence for one in result.findings
    )


def test_a_new_back_end_verifies_and_times(toy):
    how = {"device": "toy", "sizes": {"n": 99}}
    result = gputool.verify(toy(2), **how)
    assert result.passed and list(result.devices) == ["toy:0"]
    assert gputool.bench(toy(2), max_time=0.01, **how).passed
    assert [failure.kind for failure in gputool.verify(toy(3), **how).failures] == ["wrong_value"]


def test_oclgrind_is_listed_as_simulated_and_never_preferred(device):
    result = gputool.detect()
    (simulator,) = (one for one in result.devices if one.simulated and not one.is_emulated)
    assert (
        simulator.id == "oclgrind:0" and simulator.usable and result.default_device != simulator.id
    )
    assert best_device([simulator, device]) == device and best_device([simulator]) == simulator
    assert best_device([simulator, dataclasses.replace(device, usable=False)]) is None


@pytest.mark.parametrize("words", [["tune", "add"], ["bench", "add"], ["stress"]])
def test_oclgrind_is_never_timed(words):
    assert "is simulated" in run(*words, "--device", "oclgrind:0", expect=2).stderr


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("if (i < n) y[i] = 2 * x[i];", []),
        ("if (i < n) y[i] = 3 * x[i];", ["wrong_value"]),
        ("y[i] = 2 * x[0];", ["bad_access"]),
    ],
)
def test_oclgrind_as_the_device_compares_results_and_watches_accesses(kernel, body, kinds):
    result = run_json("verify", kernel(body), "--device", "oclgrind:0", expect=int(bool(kinds)))
    assert result["cases"] and [failure["kind"] for failure in result["failures"]] == kinds
