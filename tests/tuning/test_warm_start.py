"""Trials from elsewhere guide a search, and are never taken for its own."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, SMALL, run, run_json

import gputool
from gputool.profiles.journal import Trial, read_journal
from gputool.spec.space import Grid
from gputool.tuning.guides import Guide
from gputool.tuning.strategies import model

GRID = list(itertools.product(range(1, 13), repeat=3))


def record(name, best, scale=1):
    def time(point):
        return scale * (1 + sum(abs(a - b) for a, b in zip(point, best, strict=True)) / 4)

    rows = [f"{a},{b},{c},{time((a, b, c))}" for a, b, c in GRID]
    Path(name).write_text("\n".join(["A,B,C,time_ms", *rows]))


@pytest.mark.parametrize("source", ["other.csv", "other.json", "other.utf16"])
def test_a_like_card_shortens_the_search(source):
    record("own.csv", (9, 3, 11)), record("other.csv", (10, 3, 10), scale=0.01)
    text = run("tune", "--replay", "other.csv", "--max-trials", 40, "--json").stdout
    Path("other.json").write_text(text), Path("other.utf16").write_text(text, "utf-16")
    words = ("--replay", "own.csv", "--max-trials", 12, "--warm-start", source)
    (warm,) = run_json("tune", *words)["results"]
    assert warm["trials"][0]["parameters"] == {"A": 10, "B": 3, "C": 10}
    assert 1 <= warm["best"]["time_ms"] <= 1.25
    assert len(warm["trials"]) == 12 and source in warm["warm_start"][0]

    def best(seed, **how):
        tuned = gputool.tune(replay="own.csv", max_trials=12, seed=seed, **how)
        return tuned.results[0].best.time_ms

    # A cold search can be lucky with one seed.
    slowest_warm = max(best(seed, warm_start=source) for seed in range(4))
    assert slowest_warm <= 1.25 < sum(map(best, range(4))) / 4


def test_a_misleading_card_is_got_over():
    record("own.csv", (2, 3, 2)), record("other.csv", (11, 10, 11))
    assert (
        gputool.tune(replay="own.csv", warm_start="other.csv", max_trials=60)
        .results[0]
        .best.time_ms
        == 1
    )


def test_another_size_guides_by_itself_and_its_times_are_not_stored(kernel, home):
    folder = kernel(parameters={"BLOCK": [64, 1, 2, 4, 8, 16, 32]}, **SMALL)
    Path("far.csv").write_text("BLOCK,time_ms\n64,9e-9\n5,1e-9\n1,8e-9\n")
    how = {"device": "opencl:0", "max_trials": 2}
    (first,) = gputool.tune(folder, warm_start=["far.csv"], **how).results
    assert [trial.parameters["BLOCK"] for trial in first.trials] == [64, 4]
    (journal,) = home.glob("journals/*")
    assert [trial.time_ms > 1e-6 for _, trial in read_journal(journal)] == [True, True]
    shutil.copy(journal, "kept.jsonl")
    (second,) = gputool.tune(folder, sizes={"n": 99}, profile="new.yaml", **how).results
    assert second.warm_start == [f"2 trials of twice float32 n=4096 on {first.device_name}"]
    assert second.measured == 2 and second.trials[1].parameters == {"BLOCK": 4}
    Path("r.csv").write_text("BLOCK,time_ms\n" + "".join(f"{2**i},1\n" for i in range(7)))
    for file in ("kept.jsonl", "new.yaml"):
        (sweep,) = gputool.tune(replay="r.csv", warm_start=file, max_trials=1).results
        assert sweep.trials[0].parameters["BLOCK"] in (4, 64) and "twice" in sweep.warm_start[0]


@pytest.mark.parametrize("name", ["profile.yaml", "journal.jsonl"])
def test_what_was_stored_in_format_1_guides(name):
    names = ["VECTOR_WIDTH", "TILE_M", "TILE_VECTORS", "BLOCK_M", "BLOCK_N", "BLOCK_K"]
    rows = [f"8,{tile},2,1024,{n},256,1" for tile in (4, 6) for n in (64, 128)]
    Path("r.csv").write_text("\n".join([",".join([*names, "time_ms"]), *rows]))
    assert (
        gputool.tune(replay="r.csv", warm_start=ROOT / "tests/fixtures/format-1" / name)
        .results[0]
        .warm_start
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("X,time_ms\n1,2\n2,3\n", "It has X=1, and here one is A=1 B=1 C=1"),
        ("A,time_ms\n1,\n", "no configuration with a time"),
        (json.dumps({"profile": None, "results": [{"trials": 3}]}), "results"),
        ("", "Expected a profile, a journal"),
    ],
)
def test_a_file_that_cannot_guide_is_refused(text, complaint):
    record("own.csv", (1, 1, 1)), Path("other").write_text(text)
    assert complaint in run("tune", "--replay", "own.csv", "--warm-start", "other", expect=2).stderr


def test_the_model_never_sees_more_than_its_limit(monkeypatch):
    record("own.csv", (9, 3, 11))
    fit, sizes = model.Process.__init__, []
    monkeypatch.setattr(model, "MAX_OBSERVATIONS", 20)
    monkeypatch.setattr(
        model.Process, "__init__", lambda *given: sizes.append(len(given[2])) or fit(*given)
    )
    assert gputool.tune(replay="own.csv", max_trials=5000).results[0].complete
    assert max(sizes) <= 20 and len(sizes) < len(GRID) / 4


def test_another_variants_trials_do_not_guide_though_their_parameters_match():
    space = Grid("tiled", {"A": (1, 2), "B": (1, 2)})

    def times(variant, **parameters):
        return Guide("a card", [Trial(variant, parameters, "ok", 3.0)]).times_in(space)

    assert times("tiled", A=2, B=1) == times("default", A=2, B=1) == {(1, 0): 3.0}
    assert times("simd", A=2, B=1) == times("default", A=2) == {}
