"""Tuning a span, on a kernel whose fastest configuration is known at each size."""

from pathlib import Path

import numpy as np
import pytest
from conftest import RIGHT, run, run_json

import gputool
from gputool.profiles.profile import read_profile

ON = {"device": "opencl:0", "profile": "p.yaml"}
SIZES = {"sizes": {"n": {"default": 100, "max": 9999}}}
# One work-item dawdles unless FOR suits the size. The default, 0, suits none but dawdles less.
DAWDLING = """
int laps = FOR == 0 ? 1e5 : (FOR == 1) == (n < 300) ? 0 : 4e5;
if (i == 0) for (volatile int lap = 0; lap < laps; ++lap) {}
"""


def dawdler(kernel, body=RIGHT, values=(0, 1, 2), **keys):
    return kernel(DAWDLING + body, parameters={"BLOCK": [64], "FOR": list(values)}, **SIZES, **keys)


def picked(folder, n):
    twice, x = gputool.load(folder, **ON), np.arange(n, dtype=np.float32)
    assert np.array_equal(twice(x=x), 2 * x)
    return twice.last_call.parameters["FOR"]


@pytest.mark.slow
def test_each_part_of_a_span_gets_its_winner_and_a_second_run_reuses_the_trials(kernel):
    folder = dawdler(kernel)
    words = ("tune", folder, "--size", "n=10..5e3", "-o", "p.yaml", "--device", "opencl:0")
    first = run_json(*words)
    (span,) = first["spans"]
    samples = [sample for entry in span["entries"] for sample in entry["span"]["samples"]]
    assert len({sample["sizes"]["n"] for sample in samples}) == len(samples)
    assert 0 < span["unseen"]["sizes"] == sum(sample["unseen"] for sample in samples)
    assert [picked(folder, n) for n in (1, 10, 150, 600, 5000, 9999)] == [1, 1, 1, 2, 2, 2]
    entries = read_profile(Path("p.yaml")).entries
    low, high = sorted(region["n"] for entry in entries for region in entry.span.serves)
    assert (low[0], low[1] + 1, high[1]) == (10, high[0], 5000)

    shown = run(*words, "--configs", 1).stdout
    assert "from the journal" in shown and "never saw" in shown and "mattered" in shown
    assert "(the default at n=" in shown
    (entry,) = read_profile(Path("p.yaml")).entries
    assert (entry.parameters["FOR"], entry.span.serves) == (0, [{"n": [10, 5000]}])


@pytest.mark.slow
def test_a_configuration_that_is_wrong_at_one_end_serves_no_size(kernel):
    folder = dawdler(kernel, "if (i < n) y[i] = (FOR == 2 && n == 4321 ? 3 : 2) * x[i];")
    result = gputool.tune(folder, sizes={"n": (10, 4321)}, max_time=3, **ON)
    assert result and [trial.parameters["FOR"] for trial in result.spans[0].rejected] == [2]
    assert [picked(folder, n) for n in (20, 1000, 4321)] == [1, 0, 0]


@pytest.mark.parametrize("sizes", [{"n": (400, 900)}, {"n": 500}])
@pytest.mark.slow
def test_one_that_an_earlier_sweep_found_wrong_is_checked_there_again(kernel, sizes):
    folder = dawdler(kernel, "if (i < n) y[i] = (FOR == 2 && n == 4321 ? 3 : 2) * x[i];", [0, 2])
    assert gputool.tune(folder, sizes={"n": 4321}, **ON)
    assert gputool.tune(folder, sizes=sizes, max_time=1, **ON)
    assert picked(folder, 500) == 0


@pytest.mark.slow
def test_a_span_is_cut_down_to_new_limits(kernel):
    assert gputool.tune(kernel(**SIZES), sizes={"n": (10, 9000)}, max_time=1, **ON)
    folder = kernel(sizes={"n": {"default": 10, "max": 20}})
    assert gputool.verify(folder, **ON) and gputool.tune(folder, stored=True, max_time=1, **ON)
    assert [entry.ranges for entry in read_profile(Path("p.yaml")).entries] == [{"n": (10, 20)}]


@pytest.mark.slow
def test_verify_checks_a_stored_configuration_at_the_ends_of_what_it_serves(kernel):
    folder = dawdler(kernel, "if (i < n) y[i] = (n == 4321 ? 3 : 2) * x[i];", [1])
    assert gputool.tune(folder, sizes={"n": (10, 200)}, max_time=1, **ON)
    Path("p.yaml").write_text(Path("p.yaml").read_text().replace("200]", "4321]"))
    assert [failure.sizes for failure in gputool.verify(folder, **ON).failures] == [{"n": 4321}]


def test_with_no_right_configuration_nothing_is_stored(kernel):
    folder = dawdler(kernel, "if (i < n) y[i] = 3 * x[i];")
    shown = run("tune", folder, "--size", "10..500", "-o", "p.yaml", expect=1).stdout
    assert "no configuration gave right results" in shown and not Path("p.yaml").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::gputool.ProfileWarning")
def test_one_that_needs_round_sizes_shares_its_region(kernel):
    folder = dawdler(kernel, values=[0, 2], constraints=["FOR == 0 or n % 16 == 0"])
    assert gputool.tune(folder, sizes={"n": (400, 5000)}, max_time=3, **ON)
    assert [picked(folder, n) for n in (1008, 1009)] == [2, 0]


@pytest.mark.parametrize(
    ("size", "keys", "said"),
    [
        ("n=500..10", {}, "n=500..10 is reversed, and so holds no size. Write n=10..500"),
        ("n=10..", {}, "Give a span both its ends"),
        ("n=10-500", {}, "Write a span as 10..500"),
        ("n=0..1e5", {}, "n must be from 1 to 9999. Write n=1..9999"),
        ("n=10..500", {"requires": ["n <= 256"]}, "outside the kernel's limits at n=500"),
        ("n=10..500", {"constraints": ["n <= BLOCK * 4"]}, "outside the kernel's limits at n=500"),
        ("n=101..107", {"requires": ["n % 100 == 0"]}, "holds no size that the kernel takes"),
    ],
)
def test_a_span_that_cannot_be_tuned_is_refused(kernel, size, keys, said):
    done = run("tune", kernel(**SIZES, **keys), "--size", size, "-o", "p.yaml", expect=2)
    assert said in done.stderr and not Path("p.yaml").exists()


def test_only_tune_takes_a_span_and_only_a_span_takes_configs(kernel):
    assert "only `tune`" in run("verify", kernel(), "--size", "n=1..9", expect=2).stderr
    assert "--configs is for a span" in run("tune", kernel(), "--configs", 2, expect=2).stderr
