"""Reads the files that go into a report, and tells which kind each is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputool.diagnostics.inventory import DetectResult
from gputool.messages.errors import UsageError
from gputool.probes.report import VerifyResult
from gputool.profiles.bench_file import BenchResult, as_bench
from gputool.profiles.profile import Profile, read_profile
from gputool.spec.documents import read_json, validate
from gputool.tuning.results import TuneResult


@dataclass
class Inputs:
    names: list[str] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    inventories: list[DetectResult] = field(default_factory=list)
    sweeps: list[TuneResult] = field(default_factory=list)
    verifications: list[VerifyResult] = field(default_factory=list)
    benches: list[BenchResult] = field(default_factory=list)


def read_inputs(paths: Sequence[Path]) -> Inputs:
    inputs = Inputs([path.name for path in paths])
    for path in paths:
        if path.suffix.lower() in (".yaml", ".yml"):
            inputs.profiles.append(read_profile(path))
            continue
        document = read_json(path)
        keys = document if isinstance(document, dict) else {}
        if "entries" in keys:
            inputs.profiles.append(read_profile(path))
        elif "findings" in keys:
            inputs.inventories.append(validate(DetectResult, document, path))
        elif "cases" in keys and "warnings" in keys:
            inputs.verifications.append(validate(VerifyResult, document, path))
        elif "results" in keys and "profile" in keys:
            inputs.sweeps.append(validate(TuneResult, document, path))
        elif "results" in keys:
            inputs.benches.append(as_bench(document, path))
        else:
            kinds = "a profile (.yaml), or the --json output of detect, tune, verify or bench"
            raise UsageError(f"{path}: not {kinds}.")
    return inputs
