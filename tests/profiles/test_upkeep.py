"""A profile is looked after as a whole: listed, timed, tuned again and pruned."""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT, run, run_json

import gputool
from gputool.profiles.profile import read_profile

ON = {"device": "opencl:0", "profile": "p.yaml"}
SIZES = {"sizes": {"n": {"default": 100, "max": 999}}}


@pytest.fixture
def tuned(kernel):
    folder = kernel(**SIZES)
    assert gputool.tune(folder, sizes=[{"n": 500}, {"n": (2, 40)}, {"n": 100}], max_time=1, **ON)
    return folder


def moved_and_edited(folder):
    moved = folder.rename(folder.with_name("elsewhere"))
    (moved / "kernel.cl").write_text((moved / "kernel.cl").read_text().replace("2 *", "2.0f *"))
    return moved


def states(*words):
    return [entry["state"] for entry in run_json("profile", "p.yaml", *words)["entries"]]


@pytest.mark.slow
def test_stale_entries_fail_until_all_are_tuned_again_though_the_kernel_has_moved(tuned):
    assert states() == ["unknown"] * 3 and states("--kernel", tuned) == ["fresh"] * 3
    folder = moved_and_edited(tuned)
    assert gputool.tune(folder, **ON)
    assert states("--kernel", folder) == ["stale", "fresh", "stale"]
    failures = gputool.verify(folder, sizes={"n": 9}, **ON).failures
    assert [failure.kind for failure in failures] == ["stale"] * 2 and "--stored" in failures[
        0
    ].hint

    run("tune", folder, "--stored", "-o", "p.yaml", "--max-time", 1)
    assert states("--kernel", folder) == ["fresh"] * 3
    ranges = [entry.ranges["n"] for entry in read_profile(Path("p.yaml")).entries]
    assert ranges == [(500, 500), (100, 100), (2, 40)]


@pytest.mark.slow
def test_bench_times_the_default_size_and_then_each_entry(tuned):
    quick = {"max_time": 0.05, **ON}
    of_span = read_profile(Path("p.yaml")).entries[-1].sizes["n"]
    assert [timed.sizes["n"] for timed in gputool.bench(tuned, **quick).results] == [
        100,
        500,
        of_span,
    ]
    assert len(gputool.bench(tuned, sizes={"n": 7}, **quick).results) == 1


def test_pruning_removes_the_stale_entries_of_a_named_kernel_and_no_other_line(kernel):
    first, namesake = kernel(**SIZES), kernel("if (i < n) y[i] = x[i] + x[i];", folder="b", **SIZES)
    for folder in (first, namesake):
        assert gputool.tune(folder, **ON)
    profile = Path("p.yaml")
    profile.write_text(profile.read_text().replace("- kernel", "# Mine.\n- kernel") + "by: me\n")
    before, folder = profile.read_text(), moved_and_edited(first)
    run("profile", profile, "--prune")
    away = namesake.rename("away")
    assert states("--kernel", folder) == ["unknown", "unknown"]
    run("profile", profile, "--kernel", away, "--prune")
    away.rename(namesake)
    assert profile.read_text() == before

    shown = run("profile", profile, "--kernel", folder, "--prune").stdout
    assert shown.index("stale") < shown.index("Removed 1 entry")
    top, _, kept = before.split("# Mine.\n")
    assert profile.read_text() == f"{top}# Mine.\n# Mine.\n{kept}"
    assert states("--kernel", namesake) == ["fresh"]


def test_what_a_release_stored_is_listed_as_fresh():
    shutil.copytree(ROOT / "tests/fixtures/second-release", "then")
    kernels = [path.parent for path in Path("then").glob("*/kernel.yaml")]
    listed = gputool.profile("then/profile.yaml", kernels, prune=True)
    assert {entry.state for entry in listed.entries} == {"fresh"} and not listed.pruned


def test_there_is_nothing_to_tune_again_for_a_kernel_with_no_entry(kernel):
    Path("p.yaml").touch()
    assert (
        "has no entry for twice"
        in run("tune", kernel(), "--stored", "-o", "p.yaml", expect=2).stderr
    )
