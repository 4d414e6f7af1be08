"""Profiles, and the files in fixtures/ that every later release must open."""

import json
import shutil
import subprocess

import pytest
from conftest import ROOT, run

import gputool
from gputool.profiles.bench_file import as_bench
from gputool.profiles.export import to_header, to_t4
from gputool.profiles.journal import read_journal
from gputool.profiles.profile import Profile, read_profile, store_entry
from gputool.spec.documents import read_json

FIXTURES = ROOT / "tests/fixtures/format-1"


@pytest.fixture
def entry():
    return read_profile(FIXTURES / "profile.yaml").entries[0]


def test_format_1_files_open_whole(entry):
    assert (entry.kernel, entry.dtype, entry.sizes) == (
        "gemm",
        "float32",
        dict.fromkeys("mnk", 256),
    )
    assert entry.verified.cases > 100 and entry.launches[0].block == [1]
    assert len(read_profile(FIXTURES / "profile.yaml").crossovers[0].routes) == 3
    assert len(read_journal(FIXTURES / "journal.jsonl")) == 8
    bench = as_bench(read_json(FIXTURES / "bench.json"), FIXTURES)
    assert len(bench.results) == 3 and bench.results[0].phases["pooled"].total > 0


def test_merging_keeps_other_entries_comments_and_unknown_keys(entry, tmp_path):
    store_entry(path := tmp_path / "p.yaml", entry)
    path.write_text(
        path.read_text().replace("- kernel: gemm", "# mine\n- kernel: gemm\n  owner: ci")
    )
    store_entry(
        path, entry.model_copy(update={"dtype": "float64", "parameters": {"A": "1e5", "B": "no"}})
    )
    store_entry(path, entry.model_copy(update={"time_ms": 1e-05}))
    first, second = read_profile(path).entries
    assert first.time_ms == 1e-05 and second.parameters == {"A": "1e5", "B": "no"}
    assert "# mine" in path.read_text() and "owner: ci" in path.read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("my notes\n", "not a gputool profile"),
        ("format: 1\nservices: {}\n", "not a gputool profile"),
        ("format: 2\nentries: []\n", "format 2 is newer"),
        ("format: 1\nentries:\n- kernel: gemm\n", r"entries\[0\].device: this key is required"),
        ("format: 1\nentries: [\n", "line 3"),
    ],
)
def test_a_file_that_is_not_a_profile_is_never_overwritten(tmp_path, text, complaint):
    (path := tmp_path / "p.yaml").write_text(text)
    with pytest.raises(gputool.UsageError, match=complaint):
        gputool.tune("gemm", profile=path)
    assert path.read_text() == text


def test_a_header_compiles_and_keeps_text_as_text(entry, tmp_path):
    name = 'odd */ "name" \\ ??/\né'
    odd = entry.model_copy(update={"device": entry.device.model_copy(update={"name": name})})
    (tmp_path / "p.h").write_text(to_header(Profile(entries=[entry, odd])))
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "p.h"\n'
        'int main(void) { printf("%d %d %s", GPUTOOL_ENTRY_COUNT,'
        "GPUTOOL_GEMM_FLOAT32_M256_N256_K256_TILE_M, gputool_entries[1].device); }"
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main"], check=True)
    assert subprocess.check_output("./main").decode() == f"2 {entry.parameters['TILE_M']} {name}"


def test_t4_can_be_replayed(entry, tmp_path):
    (path := tmp_path / "t4.json").write_text(to_t4(Profile(entries=[entry])))
    best = gputool.tune(replay=path).results[0].best
    assert (best.parameters, best.time_ms) == (entry.parameters, entry.time_ms)


def test_export_never_writes_over_a_profile(entry):
    shutil.copy(FIXTURES / "profile.yaml", "p.yaml")
    assert (
        "would be lost"
        in run("export", "p.yaml", "--format", "json", "-o", "p.yaml", expect=2).stderr
    )
    exported = json.loads(run("export", "p.yaml", "--format", "json").stdout)
    assert exported["entries"][0]["parameters"] == entry.parameters
