"""What the second release stored, and the names that it had. Never rewrite those fixtures."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, run_json
from public_names import public_names

from gputool.kernels import find_kernel
from gputool.profiles import lookup
from gputool.profiles.choice import Chooser
from gputool.profiles.journal import Journal, subject_of
from gputool.profiles.ownership import entries_of
from gputool.profiles.profile import read_profile
from gputool.spec.problem import Problem

RELEASED = ROOT / "tests/fixtures/second-release"
ENTRIES = {entry.kernel: entry for entry in read_profile(RELEASED / "profile.yaml").entries}


@pytest.fixture
def stored(home):
    """A copy of the kernels and their profile, with the journals in their place."""
    shutil.copytree(RELEASED / "journals", home / "journals")
    return shutil.copytree(RELEASED, Path("stored"))


def problem_of(entry, folder):
    spec = find_kernel(folder / entry.path if entry.path else entry.kernel)
    return Problem.create(spec, entry.dtype, entry.options, entry.sizes)


def device_of(entry, device):
    recorded = entry.device.model_dump() | entry.capacity.model_dump(exclude={"capability"})
    return dataclasses.replace(device, **recorded)


def test_no_released_name_is_gone():
    released = set((RELEASED / "names.txt").read_text().splitlines())
    assert len(released) == 971
    assert released - public_names() == set()


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_is_fresh_and_its_journal_resumes(stored, device, name):
    entry = ENTRIES[name]
    problem, tuned_on = problem_of(entry, stored), device_of(entry, device)
    choice = Chooser(problem.spec, stored / "profile.yaml").choose(problem, tuned_on)
    assert choice.warning is None and choice.entry.configuration == entry.configuration
    trials = Journal(problem, tuned_on).trials()
    assert len(trials) == (2 if entry.path else 4)
    assert entry.configuration in [trial.configuration for trial in trials]


def test_a_sweep_measures_nothing_again(stored, device):
    """The journal is given this machine's name for it, as its own is of another CPU."""
    problem = problem_of(ENTRIES["scale_opencl"], stored)
    for journal in (stored / "journals").iterdir():
        if subject_of(journal.read_bytes()).kernel == "scale_opencl":
            shutil.copy(journal, Journal(problem, device).path)
    (sweep,) = run_json("tune", stored / "opencl", "--device", device.id)["results"]
    assert (sweep["measured"], sweep["reused"]) == (0, 2)


@pytest.mark.slow
def test_every_entry_for_the_catalogue_is_fresh():
    hashes = json.loads((RELEASED / "catalogue.json").read_text())
    assert len(hashes) == 55
    for names, (source_hash, trial_hash) in hashes.items():
        kernel, name = names.split()
        variant = (spec := find_kernel(kernel)).variants[name]
        first = variant.first_values
        keys = {"kernel": kernel, "variant": name, "parameters": first, "source_hash": source_hash}
        (entry,) = entries_of(spec, [ENTRIES["gemm"].model_copy(update=keys)], RELEASED)
        assert lookup.staleness(entry, spec, {}) is None
        assert variant.trial_hash == trial_hash
