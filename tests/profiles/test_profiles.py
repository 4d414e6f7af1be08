"""Profiles, and the files in fixtures/ that every later release must open."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import ROOT, run
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gputool
from gputool.kernels import find_kernel
from gputool.profiles import lookup, merging, storage
from gputool.profiles.bench_file import as_bench
from gputool.profiles.export import to_header, to_t4
from gputool.profiles.journal import read_journal
from gputool.profiles.merging import store_entries
from gputool.profiles.ownership import entries_of
from gputool.profiles.profile import DeviceRecord, Profile, read_profile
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
    store_entries(path := tmp_path / "p.yaml", entry)
    path.write_text(
        path.read_text().replace("- kernel: gemm", "# mine\n- kernel: gemm\n  owner: ci")
    )
    store_entries(
        path, entry.model_copy(update={"dtype": "float64", "parameters": {"A": "1e5", "B": "no"}})
    )
    store_entries(path, entry.model_copy(update={"time_ms": 1e-05}))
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


WHOLE = (FIXTURES / "profile.yaml").read_text()
AS_SAVED = {
    "YAML 1.1": "# above\n%YAML 1.1\n---\n" + WHOLE + "...\n",
    "tabs": WHOLE.replace("dtype: float32", "dtype: float32\t# tabbed").replace(
        "1\n", "1\t# one\n"
    ),
    "comments": re.sub(
        r"(?m)^( *).*", lambda m: f"{m[1]}# é {m.start()}\n{m[0]} # {m.end()}", WHOLE
    ),
    "indented": re.sub(r"(?m)^(?=[- ])", "    ", WHOLE),
    "block style": yaml.safe_dump(yaml.safe_load(WHOLE)),
    "Windows": "\ufeff# top\r\n" + WHOLE.replace("\n", "\r\n").rstrip(),
    "JSON": "# top\n" + json.dumps(yaml.safe_load(WHOLE), indent=1),
    "aliases": WHOLE.replace("parameters: ", "parameters: &best ")
    + "mine: *best # kept\nnan: .nan\n",
}


@pytest.mark.parametrize("name", AS_SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_merge_loses_nothing_however_the_file_was_saved(entry, tmp_path, name, encoding):
    text = AS_SAVED[name] if encoding == "utf-8" else AS_SAVED[name].lstrip("\ufeff")
    (path := tmp_path / "p.yaml").write_bytes(text.encode(encoding))
    before = read_profile(path)
    changes = {
        "parameters": {"TILE_M": 1, "n": "y"},
        "library": None,
        "launches": entry.launches * 2,
    }
    retuned, other = entry.model_copy(update=changes), entry.model_copy(update={"dtype": "float64"})
    store_entries(path, retuned)
    store_entries(path, other)
    assert read_profile(path) == before.model_copy(update={"entries": [retuned, other]})
    after = path.read_text()
    assert set(re.findall("#.*", text.replace("\r", ""))) <= set(re.findall("#.*", after))
    if name == "aliases":
        assert yaml.safe_load(after)["mine"] == entry.parameters
    elif name != "JSON":
        untouched = text[text.index("crossovers") :].replace("\r", "").partition("entries")[0]
        assert untouched in after


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(1, 3), st.text(max_size=9) | st.integers()), max_size=4))
def test_any_series_of_merges_reads_back(entry, tmp_path, series):
    (path := tmp_path / "p.yaml").write_text("# mine\nformat: 1\nentries: [] # none yet\n")
    latest = {}
    for n, value in series:
        latest[n] = entry.model_copy(update={"sizes": {"n": n}, "parameters": {"A": value}})
        store_entries(path, latest[n])
    assert read_profile(path).entries == list(latest.values())
    assert path.read_text().startswith("# mine\n") and "# none yet" in path.read_text()


def test_a_merge_that_does_not_read_back_leaves_the_file(entry, tmp_path, monkeypatch):
    (path := tmp_path / "p.yaml").write_text(WHOLE)
    monkeypatch.setattr(merging, "rewritings", lambda *_: ["format: 1\nentries: []\n", "{"])
    with pytest.raises(gputool.UsageError, match="is as it was"):
        store_entries(path, entry)
    assert path.read_text() == WHOLE


def test_a_lock_file_of_another_user_does_not_stop_a_merge(entry, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(storage, "FileLock", refuse)
    with ThreadPoolExecutor(4) as threads:
        entries = [entry.model_copy(update={"sizes": {"n": n}}) for n in range(12)]
        list(threads.map(lambda one: store_entries(tmp_path / "p.yaml", one), entries))
    assert len(read_profile(tmp_path / "p.yaml").entries) == 12


@pytest.mark.parametrize("name", ["tabs", "JSON", "aliases"])
def test_unknown_keys_keep_their_spelling_at_any_depth(entry, tmp_path, name):
    before, after = re.split(r'(?="?block"?: \[)', AS_SAVED[name], maxsplit=1)
    own = (
        '"cuda": 12.10, "ticket": 00123, '
        if name == "JSON"
        else "cuda: 12.10\n    ticket: 00123\n\t# why\n    "
    )
    (path := tmp_path / "p.yaml").write_text(before + own + after)
    launch = entry.launches[0].model_copy(update={"grid": [77]})
    store_entries(path, entry.model_copy(update={"parameters": {"A": 1}, "launches": [launch]}))
    assert read_profile(path).entries[0].launches == [launch]
    assert "cuda: 12.10" in path.read_text() and "ticket: 00123" in path.read_text()


def test_every_entry_for_the_released_catalogue_is_still_used(entry, device):
    for names, (source_hash, parameters) in read_json(FIXTURES / "catalogue.json").items():
        kernel, variant = names.split()
        old = {"kernel": kernel, "variant": variant, "parameters": parameters}
        spec, old = find_kernel(kernel), entry.model_copy(update=old | {"source_hash": source_hash})
        (now,) = entries_of(spec, [old], FIXTURES)
        assert not lookup.staleness(now, spec, device.facts)
        assert parameters.items() <= now.parameters.items()


def test_a_released_entry_runs_with_no_warning(device, recwarn):
    """The first release tuned it. Only the name of the device is changed."""
    (entry,) = read_profile(FIXTURES / "fresh.yaml").entries
    store_entries(
        path := Path("old.yaml"), entry.model_copy(update={"device": DeviceRecord.of(device)})
    )
    gemm, a = gputool.load("gemm", path, device.id), np.ones((50, 50), "f4")
    assert (gemm(a=a, b=a) == 50).all()
    assert entry.parameters.items() <= gemm.last_call.entry.parameters.items()
    assert not recwarn.list


def test_retuning_the_only_entry_keeps_the_comments_in_it(entry, tmp_path):
    store_entries(path := tmp_path / "p.yaml", entry)
    path.write_text(path.read_text().replace("- kernel: gemm", "- kernel: gemm  # mine"))
    store_entries(path, entry.model_copy(update={"time_ms": 1e-05}))
    assert "# mine" in path.read_text() and read_profile(path).entries[0].time_ms == 1e-05
