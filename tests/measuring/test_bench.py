import base64
import dataclasses
import json
import re

import numpy as np
import pytest
from conftest import ROOT, run, run_json

import gputool
from gputool.kernels import find_kernel
from gputool.measuring.baselines import baselines_on
from gputool.measuring.comparison import judge
from gputool.measuring.crossovers import find_crossovers, mark_cliffs
from gputool.profiles.bench_file import Measurement, Phases, Timed
from gputool.profiles.profile import read_profile
from gputool.spec.problem import Problem

FIXTURES = ROOT / "tests/fixtures/format-1"


def measurement(samples, side=8, **more):
    sizes = dict.fromkeys("mnk", side)
    return Measurement(
        "gemm", "opencl:0", "float32", sizes, float(np.median(samples)), list(samples), **more
    )


@pytest.mark.slow
def test_bench_times_libraries_and_phases_and_stores_routes(home):
    sizes = ["--size", "m=16,n=16,k=16", "--size", "m=64,n=64,k=64"]
    result = run_json(
        "bench",
        "gemm",
        *sizes,
        "--crossovers",
        "--max-time",
        0.1,
        "--baseline",
        "numpy",
        "--device",
        "opencl:0",
    )
    for one in result["results"]:
        assert one["time_ms"] == pytest.approx(np.median(one["samples_ms"]), rel=1e-3)
        assert one["gflops"] == pytest.approx(
            2 * one["sizes"]["m"] ** 3 / one["time_ms"] / 1e6, rel=1e-2
        )
        assert list(one["phases"]) == ["fresh", "pooled", "weights_kept", "all_kept"]
        assert [baseline["name"] for baseline in one["baselines"]] == ["NumPy"]
    assert len(read_profile(home / "profile.yaml").crossovers[0].routes) == 2


@pytest.mark.slow
def test_a_wrong_kernel_or_library_is_not_timed(kernel):
    how = {"max_time": 0.05, "device": "opencl:0"}
    assert "never written" in gputool.bench(kernel("return;"), **how).failures[0]
    folder = kernel(
        baselines=[{"name": "Odd", "backend": ["cpu", "opencl"], "function": "odd.py:thrice"}]
    )
    (folder / "odd.py").write_text("def thrice(x, y, **_):\n    y[:] = 3 * x\n")
    (one,) = gputool.bench(folder, **how).results
    assert not one.baselines and "result is wrong" in one.skipped[0].reason


def test_crossovers_and_cliffs(device):
    series, spec = [], find_kernel("gemm")
    for side, own, library in (
        (8, 0.1, 0.01),
        (64, 1.0, 5.0),
        (128, 4.0, 9.0),
        (256, 900.0, 1000.0),
    ):
        phases = {"pooled": Phases(0, 0.5, own, 0.5), "all_kept": Phases(0, 0, own, 0)}
        one = measurement([own], side, baselines=[Timed("NumPy", library)], phases=phases)
        series.append((Problem.create(spec, sizes=one.sizes), one))
    mark_cliffs(series)
    found = find_crossovers(series, device)
    assert [route.host_arrays for route in found.routes] == ["NumPy", "kernel", "kernel", "kernel"]
    assert found.device_beats_cpu_from["m"] == 64 and found.library_beats_kernel_from is None
    assert [bool(one.cliff) for _, one in series] == [False, False, False, True]


def test_a_library_on_both_a_gpu_and_the_cpu_is_told_apart(device):
    gpu = dataclasses.replace(device, backend="cuda", kind="gpu")
    phases = {"pooled": Phases(0, 5, 2, 5), "all_kept": Phases(0, 0, 2, 0)}
    times = {"baselines": [Timed("PyTorch", 1)], "cpu": Timed("PyTorch on cpu", 4)}
    problem = Problem.create(find_kernel("conv2d"))
    assert list(baselines_on(problem.spec, gpu, or_cpu=True)) == ["PyTorch", "PyTorch on cpu"]
    (route,) = find_crossovers([(problem, measurement([2], phases=phases, **times))], gpu).routes
    assert (route.host_arrays, route.device_arrays) == ("PyTorch on cpu", "PyTorch")


STEADY = 10 + np.random.default_rng(0).random(60) / 10
DRIFTING = STEADY * np.repeat([1, 2, 1.2, 1.7], 15)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (STEADY, STEADY * 1.04, "same"),
        (STEADY, STEADY * 1.15, "slower"),
        (STEADY, STEADY * 0.7, "faster"),
        (STEADY, np.where(np.arange(60) % 3, STEADY, 40), "same"),
        (STEADY, DRIFTING * 1.15, "noisy"),
        (STEADY, DRIFTING * 1.5, "slower"),
        (STEADY[:1], STEADY[:1] * 2, "noisy"),
        ([10, 25, 14, 40], [15, 50, 19, 30], "noisy"),
        (STEADY / 10_000, STEADY / 7_000, "noisy"),
    ],
)
def test_verdicts(old, new, verdict):
    assert judge(measurement(old), measurement(new), 0.1).verdict == verdict


def test_compare_exit_codes_and_remarks(tmp_path):
    old = FIXTURES / "bench.json"
    new = json.loads(old.read_text())
    new["environment"]["driver opencl:0"] = "<b>newer|driver"
    new["results"][0]["sizes"]["m"] = 7
    new["results"][2]["samples_ms"] = [5 * sample for sample in new["results"][2]["samples_ms"]]
    (tmp_path / "new.json").write_text(json.dumps(new))
    assert run_json("compare", old, old)["passed"]
    text = run("compare", old, "new.json", "--markdown", expect=1).stdout
    assert "| slower |" in text and "Only in the new file" in text and r"\<b\>newer\|driver" in text
    new["results"] = new["results"][:1]
    (tmp_path / "new.json").write_text(json.dumps(new))
    assert "share no case" in run("compare", old, "new.json", expect=2).stderr


@pytest.mark.slow
def test_the_report_holds_everything_and_keeps_text_as_text(kernel, tmp_path):
    name = "<script>$x^$</script>"
    folder = kernel(
        "if (i < n && BLOCK > 8) y[i] = 2 * x[i];",
        name=name,
        parameters={"BLOCK": [64, 32, 8]},
        sizes={"n": {"default": 99, "max": 999}},
    )
    outputs = {
        "detect": run_json("detect"),
        "tune": run_json("tune", folder, "--device", "opencl:0"),
        "verify": run_json("verify", folder, "--device", "opencl:0", expect=1),
    }
    for command, document in outputs.items():
        (tmp_path / f"{command}.json").write_text(json.dumps(document))
    run(
        "report",
        *(f"{c}.json" for c in outputs),
        FIXTURES / "bench.json",
        FIXTURES / "profile.yaml",
        "-o",
        "r.html",
    )
    page = (tmp_path / "r.html").read_text()
    for part in (
        "Roofline",
        "Speed of",
        "A whole call",
        "Search for",
        "effect on",
        "never_written",
        "FAILED: 1 failure in",
        "A library beats the kernel",
        "±",
        "opencl:0",
    ):
        assert part in page
    assert "<script" not in page and "&lt;script&gt;" in page
    images = re.findall(r'src="([^"]*)"', page)
    assert len(images) == 6 and all(
        b"<svg" in base64.b64decode(one.partition(",")[2]) for one in images
    )


def test_noise_that_may_hide_a_regression_is_undecided(tmp_path):
    old = json.loads((FIXTURES / "bench.json").read_text())
    for name, factor in (("old.json", 1), ("new.json", 1.5)):
        for one in old["results"]:
            one["samples_ms"] = [factor * sample for sample in (10, 25, 14, 40)]
        (tmp_path / name).write_text(json.dumps(old))
    shown = run("compare", "old.json", "new.json").stdout
    assert "UNDECIDED" in shown and "PASSED" not in shown
    assert max(map(len, shown.splitlines())) <= 80
    result = run_json("compare", "old.json", "new.json", "--strict", expect=1)
    assert (result["passed"], result["verdict"]) == (False, "undecided")
    for one in old["results"]:
        one["samples_ms"] = STEADY.tolist()
    (tmp_path / "new.json").write_text(json.dumps(old))
    assert "PASSED" in run("compare", "new.json", "new.json", "--strict").stdout


def test_every_parameter_is_shown_and_the_one_that_matters_first(tmp_path):
    rng, names = np.random.default_rng(0), [f"PARAMETER_{i}" for i in range(16)]
    rows = {tuple(row) for row in rng.integers(1, 4, (300, 16)).tolist()}
    lines = [",".join(map(str, [*row, row[14] ** 2 * (1 + row[3] / 5)])) for row in rows]
    (tmp_path / "t.csv").write_text("\n".join([",".join([*names, "time_ms"]), *lines]))
    words = ("tune", "--replay", "t.csv", "--strategy", "random")
    assert max(map(len, run(*words).stdout.splitlines())) <= 80
    (tmp_path / "t.json").write_text(run(*words, "--json").stdout)
    run("report", "t.json")
    images = re.findall(r'base64,([^"]*)"', (tmp_path / "report.html").read_text())
    drawn = b"".join(map(base64.b64decode, images)).decode()
    effects = re.findall(r">PARAMETER_(\d+): ([\d.]+)×", drawn)
    assert len(effects) == 16 and [name for name, _ in effects[:2]] == ["14", "3"]
    assert 8 < float(effects[0][1]) <= 9 and "default" not in drawn
