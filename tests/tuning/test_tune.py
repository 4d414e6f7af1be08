import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from conftest import COMMAND, RIGHT, run, run_json

import gputool
from gputool.profiles.journal import Trial, read_journal
from gputool.profiles.profile import read_profile
from gputool.tuning.trials import Final, TrialRunner

ON = {"device": "opencl:0", "profile": "p.yaml"}
# No size past 2**24, which keeps the winner's verification short.
SMALL = {"sizes": {"n": {"default": 4096, "max": 100_000}}}
SLOW = "if (i < n) { volatile float v = x[i]; for (int j = 0; j < 300; ++j) v = v; y[i] = 2 * v; }"
LAPS = SLOW.replace("300", "LAPS")
TROUBLED = f"""
#if MODE == 1
y[i + (1L << 44)] = 1;
#elif MODE == 2
for (volatile __global float *spin = y; n;) *spin = 1;
#elif MODE == 3
undeclared = 1;
#elif MODE == 4
return;
#elif MODE == 5
if (i < n) y[i] = 2 * x[(ushort)i];
#elif MODE == 6
volatile __local float hoard[1 << 24];
hoard[i] = 0;
#else
{SLOW}
#endif
"""


def statuses(sweep, name):
    return {trial.parameters[name]: trial.status for trial in sweep.trials}


def test_a_sweep_survives_everything_and_stores_only_what_is_right(kernel, tmp_path):
    folder = kernel(TROUBLED, parameters={"BLOCK": [64], "MODE": list(range(7))}, **SMALL)
    (sweep,) = gputool.tune(folder, timeout=1, **ON).results
    # MODE 5 is the fastest, and only wrong at sizes past the one being tuned.
    expected = ["ok", "crashed", "timeout", "build_failed", "wrong", "wrong", "invalid"]
    assert statuses(sweep, "MODE") == dict(enumerate(expected))
    assert all(trial.reason for trial in sweep.trials if trial.status != "ok")
    entries = yaml.safe_load((tmp_path / "p.yaml").read_text())["entries"]
    assert [entry["parameters"]["MODE"] for entry in entries] == [0]
    (again,) = gputool.tune(folder, timeout=1, **ON).results
    assert (again.measured, again.reused, again.best.parameters["MODE"]) == (0, 7, 0)


@pytest.mark.slow
def test_the_journal_is_reused_until_the_kernel_changes(kernel, home):
    def counts(body=RIGHT, blocks=(64, 32), **how):
        folder = kernel(body, parameters={"BLOCK": list(blocks)}, **SMALL)
        (sweep,) = gputool.tune(folder, **ON, **how).results
        return sweep.measured, sweep.reused

    assert counts() == (2, 0)
    assert counts(blocks=(16, 64, 32)) == (1, 2)
    (journal,) = home.glob("journals/*")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert counts(blocks=(16, 64, 32)) == (1, 2)
    assert len(read_journal(journal)) == 3
    assert counts(fresh=True) == (2, 0)
    assert counts(RIGHT + " // edited") == (2, 0)


def test_with_nothing_right_the_profile_is_untouched(kernel, tmp_path):
    (tmp_path / "p.yaml").write_text(before := "format: 1\nentries: []\n")
    folder = kernel("return;", parameters={"BLOCK": [64, 32]})
    done = run("tune", folder, "-o", "p.yaml", "--device", "opencl:0", expect=1)
    assert "wrong: BLOCK=64 and 1 more" in done.stdout
    assert (tmp_path / "p.yaml").read_text() == before


@pytest.mark.slow
def test_several_sizes_merge_and_a_stale_entry_fails_verify(kernel, tmp_path):
    keys = {"parameters": {"BLOCK": [64], "LAPS": [400, 300, 200, 0]}, **SMALL}
    folder, sizes = kernel(LAPS, **keys), [{"n": 50_000}, {"n": 60_000}]
    first, second = gputool.tune(folder, sizes=sizes, strategy="exhaustive", **ON).results
    assert first.best.parameters["LAPS"] == 0
    # The first size's winner comes straight after the default, though it is listed last.
    laps = [trial.parameters["LAPS"] for trial in second.trials]
    assert laps[:2] == [400, 0] and sorted(laps) == [0, 200, 300, 400]
    assert (tmp_path / "p.yaml").read_text().startswith("format: 1\n")
    checked = gputool.verify(folder, **ON)
    assert checked.passed and len(checked.checks) == 2
    # A profile is data, so it cannot have a user's reference run unless the kernel is named.
    with pytest.raises(gputool.UsageError, match="Name the kernel"):
        gputool.verify(**ON)
    kernel(LAPS + " // edited", **keys)
    assert [failure.kind for failure in gputool.verify(folder, **ON).failures] == ["stale"] * 2


@pytest.mark.parametrize(("signal_number", "code"), [(9, -9), (2, 130)])
@pytest.mark.slow
def test_a_killed_sweep_resumes_and_leaves_no_worker(kernel, home, signal_number, code):
    folder = kernel(parameters={"BLOCK": [64, 1, 2, 4, 8, 16, 32, 128]}, **SMALL)
    words = ["tune", str(folder), "-o", "p.yaml", "--device", "opencl:0"]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "1 trial" in line)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal_number)
        assert process.wait(30) == code
    _, alive = psutil.wait_procs(workers, timeout=2)
    assert workers and all(one.status() == psutil.STATUS_ZOMBIE for one in alive)
    finished = len(read_journal(next(home.glob("journals/*"))))
    (sweep,) = run_json(*words)["results"]
    assert (sweep["reused"], sweep["measured"]) == (finished, 8 - finished) and finished >= 1


@pytest.mark.slow
def test_concurrent_runs_lose_nothing(kernel, tmp_path):
    folder = kernel(parameters={"BLOCK": [64, 32]}, **SMALL)
    words = [*COMMAND, "tune", folder, "-o", "p.yaml", "--device", "opencl:0", "--json", "--size"]
    runs = [subprocess.Popen([*words, f"n={n}"], stdout=subprocess.PIPE) for n in (100, 100, 200)]
    sweeps = [json.loads(process.communicate()[0])["results"][0] for process in runs]
    assert sorted(sweep["measured"] for sweep in sweeps) == [0, 2, 2]
    entries = yaml.safe_load((tmp_path / "p.yaml").read_text())["entries"]
    assert sorted(entry["sizes"]["n"] for entry in entries) == [100, 200]


@pytest.mark.slow
def test_the_cpu_device_sweeps_libraries_and_threads():
    sizes = {"m": 96, "n": 64, "k": 80}
    (sweep,) = gputool.tune("gemm", sizes=sizes, device="cpu", profile="p.yaml").results
    assert sweep.complete and set(statuses(sweep, "BLAS").values()) == {"ok"}
    gemm = gputool.load("gemm", "p.yaml", "cpu")
    assert gemm(a=np.float32([[1, 2]]), b=np.float32([[3], [4]])).tolist() == [[11]]
    assert gemm.last_call.parameters == sweep.best.parameters


def test_a_new_default_for_an_optional_size_is_another_problem(kernel):
    def counts(default):
        sizes = {"n": {"default": default, "max": 9999, "optional": True}}
        (sweep,) = gputool.tune(kernel(sizes=sizes), **ON).results
        return sweep.measured, sweep.reused

    assert [counts(default) for default in (100, 9000, 100)] == [(1, 0), (1, 0), (0, 1)]
    assert [one.all_sizes for one in read_profile(Path("p.yaml")).entries] == [
        {"n": 100},
        {"n": 9000},
    ]


def test_a_worker_killed_from_outside_is_tried_again_next_time(kernel):
    folder = kernel(parameters={"BLOCK": [64, 32]}, sizes={"n": {"default": 99, "max": 99}})

    def kill_workers(progress):
        if progress.trials == 1 and progress.latest:
            for child in psutil.Process().children(recursive=True):
                if child not in others and "memfd" in str(child.memory_maps()):
                    child.kill()

    others = psutil.Process().children(recursive=True)
    (sweep,) = gputool.tune(folder, progress=kill_workers, **ON).results
    assert statuses(sweep, "BLOCK")[32] == "crashed" and "memory" in sweep.trials[1].reason
    (again,) = gputool.tune(folder, **ON).results
    assert statuses(again, "BLOCK") == {64: "ok", 32: "ok"} and again.measured == 1


@pytest.mark.slow
def test_a_linker_lost_in_a_sweep_is_not_held_against_the_kernel(
    kernel, tmp_path, monkeypatch, home
):
    (linker := tmp_path / "ld").symlink_to(shutil.which("ld"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "cache"))
    folder = kernel(parameters={"BLOCK": [64, 32]}, **SMALL)
    with pytest.raises(gputool.DeviceError, match="is not usable"):
        gputool.tune(folder, progress=lambda now: now.latest and linker.unlink(), **ON)
    assert [trial.status for _, trial in read_journal(next(home.glob("journals/*")))] == ["ok"]


@pytest.mark.parametrize("laps", [[2000, 100], [100, 2000]])
def test_the_faster_of_two_right_configurations_wins(kernel, laps):
    folder = kernel(
        LAPS, parameters={"BLOCK": [64], "LAPS": laps}, sizes={"n": {"default": 9999, "max": 9999}}
    )
    (sweep,) = gputool.tune(folder, **ON).results
    assert set(statuses(sweep, "LAPS").values()) == {"ok"} and sweep.best.parameters["LAPS"] == 100
    assert read_profile(Path("p.yaml")).entries[0].parameters["LAPS"] == 100
    assert [leader.ties_with_best for leader in sweep.leaders] == [False, False]


def test_a_launch_far_slower_than_the_best_is_abandoned(kernel):
    body = f"if (SPIN && n > 9000) for (volatile __global float *spin = y; n;) *spin = 1; {RIGHT}"
    folder = kernel(
        body,
        parameters={"BLOCK": [64], "SPIN": [0, 1]},
        sizes={"n": {"default": 9999, "max": 9999}},
    )
    (sweep,) = gputool.tune(folder, **ON).results
    assert statuses(sweep, "SPIN") == {0: "ok", 1: "too_slow"} and sweep.trials[1].limit_s == 1


def test_max_time_ends_the_search_with_a_verified_winner(kernel):
    folder = kernel(
        parameters={"BLOCK": [64], "A": list(range(500))}, sizes={"n": {"default": 99, "max": 99}}
    )
    (sweep,) = run_json("tune", folder, "--max-time", 0.001, "--device", "opencl:0")["results"]
    assert len(sweep["trials"]) == 1 and not sweep["complete"] and sweep["verified"]["cases"]


def test_a_finalist_within_the_spread_of_the_winner_is_a_tie(kernel, monkeypatch):
    def final(_, finalists, seconds):
        times = {64: 10.0, 32: 10.4, 16: 10.6}
        return Final(
            [
                Trial(f.variant, f.parameters, "ok", times[f.parameters["BLOCK"]], 0.5)
                for f in finalists
            ],
            None,
        )

    monkeypatch.setattr(TrialRunner, "final", final)
    folder = kernel(parameters={"BLOCK": [64, 32, 16]}, sizes={"n": {"default": 99, "max": 99}})
    (sweep,) = gputool.tune(folder, **ON).results
    assert [leader.ties_with_best for leader in sweep.leaders] == [False, True, False]
