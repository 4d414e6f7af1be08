"""The CUDA back end's use of cards and streams, on a stand-in for CuPy. No card runs."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import ROOT, run, run_json

SOURCE = """
__global__ void twice(int n, const float *x, float *y)
{
    int i = blockIdx.x * BLOCK + threadIdx.x;
    BODY
}
"""
QUICK = ("--size", 100, "--case", "normal")


@pytest.fixture
def cards(tmp_path):
    return {"TWO_CARDS": str(tmp_path), "PYTHONPATH": str(ROOT / "tests/two_cards")}


@pytest.fixture
def twice(kernel):
    library = [{"name": "CuPy", "backend": "cuda", "function": "library.py:twice"}]
    sizes, parameters = {"n": {"default": 100, "max": 200}}, {"BLOCK": [64, 32]}
    Path("twice").mkdir()
    Path("twice/library.py").write_text("def twice(x, y, **_):\n    y[...] = 2 * x\n")
    return kernel(
        source=SOURCE, language="cuda", baselines=library, sizes=sizes, parameters=parameters
    )


def opened():
    return set(Path("opened").read_text().split())


def python(script, cards):
    return subprocess.run([sys.executable, "-P", *script], env=os.environ | cards, check=True)


def test_it_conforms_on_the_second_card(cards):
    tests = ROOT / "tests/devices/test_conformance.py"
    python(["-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", tests, "-k", "cuda:1"], cards)


def test_a_sweep_and_its_library_leave_the_first_card_alone(cards, twice):
    Path("exclusive-1").touch()
    Path("tune.json").write_text(
        run("tune", twice, "--device", "cuda:1", "--json", env=cards).stdout
    )
    (sweep,) = json.loads(Path("tune.json").read_text())["results"]
    run("report", "tune.json")
    assert "Occupancy" in (page := Path("report.html").read_text()) and ">75%" in page
    assert sweep["library"]["name"] == "CuPy" and len(sweep["trials"]) == 2
    taken = {"registers": 40, "spill_bytes": 0, "shared_bytes": 0, "blocks_per_sm": 24}
    assert taken.items() <= sweep["trials"][0]["resources"].items()
    shown = run("tune", twice, "--device", "cuda:1", env=cards).stdout
    assert "2 of them from the journal" in shown and "Registers" in shown and "75%" in shown
    timed = run_json("bench", twice, "--device", "cuda:1", "--max-time", 0.01, env=cards)
    assert [peer["name"] for peer in timed["results"][0]["baselines"]] == ["CuPy"]
    assert opened() == {"1"}


def test_a_card_that_another_process_holds_is_busy_and_the_other_works(cards, twice):
    with Path("exclusive-0").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert run_json("verify", twice, *QUICK, env=cards)["devices"].keys() == {"cuda:1"}
        found = run_json("detect", env=cards)
        assert "device-busy" in [finding["code"] for finding in found["findings"]]
        run("verify", twice, *QUICK, "--device", "cuda:0", env=cards, expect=3)


def test_two_cards_share_a_sweep(cards, twice):
    result = run_json("tune", twice, "--device", "cuda:0,cuda:1", env=cards)
    (sweep,) = result["results"]
    assert sorted(trial["device"] for trial in sweep["trials"]) == ["cuda:0", "cuda:1"]


def test_a_captured_kernel_is_tuned_as_it_was_written(cards):
    program = ROOT / "tests/hosting/programs/to_capture.cu"
    run("run", "--capture", "kernels", program, "--", "all", env={})
    done = run("tune", "kernels/axpy", "--device", "cuda:0", "-o", "tuned.yaml", env=cards)
    assert "independent reference" in done.stdout + done.stderr
    assert "THREADS" in Path("tuned.yaml").read_text()


CALLS = """
import cupy, gputool, numpy, pytest
twice, x = gputool.load("twice", device="cuda:1"), numpy.arange(100, dtype="f")
cupy.cuda.runtime.setDevice(0)
elsewhere = cupy.asarray(x)
assert (twice(x=x) == 2 * x).all() and cupy.cuda.runtime.getDevice() == 0
with pytest.raises(gputool.UsageError, match="on device 0"):
    twice(x=elsewhere)
cupy.cuda.runtime.setDevice(1)
with cupy.cuda.Stream() as stream:
    y = twice(x=3 * cupy.asarray(x))
    assert len(stream.queue) > 1 and (y.get() == 6 * x).all()
    assert (twice(x=x, y=cupy.asarray(x)).get() == 2 * x).all() and (twice(x=x) == 2 * x).all()
"""


def test_a_call_keeps_the_callers_card_and_stream(cards, twice):
    python(["-c", CALLS], cards)


@pytest.mark.parametrize(
    ("ending", "code", "said"),
    [
        ("ERROR SUMMARY: 0 errors", 0, "PASSED"),
        ("", 3, "no summary"),
        ("Error: Device not supported\nERROR SUMMARY: 1 error", 3, "Device not supported"),
        ("Out-of-range shared or local address\nERROR SUMMARY: 1 error", 1, "Out-of-range"),
    ],
)
def test_a_sanitizer_is_heard_to_its_end(cards, twice, ending, code, said):
    Path("ending").write_text("".join(f"========= {line}\n" for line in ending.splitlines()))
    (tool := Path("compute-sanitizer")).write_text(
        '#!/bin/sh\nwhile [ "$1" != --log-file ]; do shift; done\nlog=$2\nshift 2\n'
        f': >"$log"\n"$@"\ncat "{Path("ending").resolve()}" >>"$log"\n'
    )
    tool.chmod(0o755)
    cards["PATH"] = f"{Path.cwd()}:{os.environ['PATH']}"
    done = run("verify", twice, *QUICK, "--device", "cuda:1", "--sanitize", env=cards, expect=code)
    assert said in done.stdout + done.stderr


REVERSE = """
#include <cooperative_groups.h>
__device__ __noinline__ void wait_for_all() { cooperative_groups::this_grid().sync(); }
__global__ void reverse(int n, const float *x, float *y, float *between)
{
    int i = cooperative_groups::this_grid().thread_rank();
    if (i < n) between[i] = x[i];
    wait_for_all();
    if (i < n) y[i] = between[n - 1 - i];
}
__global__ void twice(int n, const float *x, float *y)
{
    int i = cooperative_groups::this_grid().thread_rank();
    if (i < n) y[i] = 2 * x[i];
}
"""


def test_only_a_kernel_that_syncs_its_grid_is_launched_cooperatively(cards, kernel):
    def verify(folder, *words, **how):
        return run("verify", folder, "--device", "cuda:0", *words, env=cards, **how)

    keys = {"source": REVERSE, "language": "cuda"}
    verify(kernel(**keys), *QUICK)
    assert not Path("cooperative").exists()
    verify(kernel(**keys, cooperative=True), *QUICK)
    scratch = [{"name": "between", "type": "float32", "shape": "n"}]
    reverse = kernel(reference="x[::-1]", entry="reverse", scratch=scratch, **keys)
    verify(reverse, *QUICK)
    assert set(Path("cooperative").read_text().split()) == {"twice", "reverse"}
    too_many = verify(reverse, "--size", 64 * 9, "--case", "normal", expect=1).stdout
    assert "9 blocks is past the limit of 8 that can be resident" in too_many


MISALIGNED = """
import cupy, gputool, numpy
twice, x = gputool.load("twice", device="cuda:0"), numpy.arange(101, dtype="f")
y = cupy.asarray(numpy.full(103, -1, "f"))
twice(x=cupy.asarray(x)[1:], y=y[2:102])
assert y.get().tolist() == [-1, -1, *2 * x[1:], -1]
y = cupy.asarray(x)
assert (twice(x=y[1:], y=y[1:]).get() == 2 * x[1:]).all()
"""


def test_a_misaligned_view_goes_through_an_aligned_copy(cards, twice):
    python(["-c", MISALIGNED], cards)


@pytest.mark.parametrize("language", ["cuda", "triton"])
def test_a_released_sweep_resumes_and_its_entry_is_used(cards, home, language):
    shutil.copytree(ROOT / "tests/fixtures/second-release", "stored")
    shutil.copytree("stored/journals", home / "journals")
    where = (f"stored/{language}", "--device", "cuda:0")
    run("verify", *where, "--profile", "stored/profile.yaml", *QUICK, env=cards)
    (sweep,) = run_json("tune", *where, "-o", "stored/profile.yaml", env=cards)["results"]
    assert (sweep["measured"], sweep["reused"]) == (0, 2)
    assert len(yaml.safe_load(Path("stored/profile.yaml").read_text())["entries"]) == 5


def test_a_numba_kernel_is_tuned_on_a_card(cards):
    shutil.copytree(Path(__file__).with_name("numba_suites") / "block_sums", "block_sums")
    run("tune", "block_sums", "--device", "cuda:1", "-o", "tuned.yaml", env=cards)
    assert "TILE" in Path("tuned.yaml").read_text() and opened() == {"1"}
