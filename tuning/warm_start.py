"""Finds guides for a search: in the files that a user names, and in what gputool has stored."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from gputool.messages.errors import UsageError
from gputool.profiles.journal import Journal, Trial, journal_folder, subject_of, trials_in
from gputool.profiles.profile import Entry, read_profile
from gputool.spec.documents import validate
from gputool.spec.model import ONLY_VARIANT, Configuration, describe_problem
from gputool.spec.problem import Problem
from gputool.tuning.guides import Guide
from gputool.tuning.recordings import rows_in, unpacked_text
from gputool.tuning.results import TuneResult

# Only the newest are looked through.
MAX_JOURNALS = 300
# For one configuration.
MAX_RECHECKS = 4


def read_guides(path: Path) -> list[Guide]:
    """From a profile, a journal, the JSON of `tune`, or a recording."""
    text = unpacked_text(path)
    if re.match(r'\s*\{\s*"format":[^\n]*"(hash|default_sizes)":', text):
        guides = [_from_journal(text.encode(), path.name)]
    elif path.suffix.lower() in (".yaml", ".yml") or re.search(r'(?m)^\W*entries"?:', text):
        guides = list(from_entries(read_profile(path).entries))
    elif tuned := _tune_result(text, path):
        guides = [
            Guide(
                f"{result} in {path.name}",
                result.trials,
                result.kernel if result.dtype else "",
                result.dtype,
                result.options,
                result.sizes,
            )
            for result in tuned.results
        ]
    else:
        rows = rows_in(text, path, ("a profile", "a journal", "only the JSON of tune"))
        guides = [
            Guide(path.name, [Trial(ONLY_VARIANT, r.parameters, r.status, r.time_ms) for r in rows])
        ]
    if not any(trial.time_ms for guide in guides for trial in guide.trials):
        raise UsageError(f"{path}: it has no configuration with a time to start from.")
    return guides


def _tune_result(text: str, path: Path) -> TuneResult | None:
    with contextlib.suppress(json.JSONDecodeError, RecursionError):
        if (
            '"trials"' in text
            and isinstance(found := json.loads(text), dict)
            and "profile" in found
        ):
            return validate(TuneResult, found, path)
    return None


def from_entries(entries: Iterable[Entry]) -> Iterator[Guide]:
    for entry in entries:
        problem = describe_problem(entry.kernel, entry.dtype, entry.options, entry.sizes)
        winner = Trial(entry.variant, entry.parameters, "ok", entry.time_ms)
        origin = f"the winner of {problem} on {entry.device.name}"
        yield Guide(origin, [winner], entry.kernel, entry.dtype, entry.options, entry.all_sizes)


def _from_journal(content: bytes, name: str, without: Iterable[str] = ()) -> Guide:
    """`without` are hashes whose trials are left out."""
    left_out = set(without)
    latest = {t.configuration: t for key, t in trials_in(content) if key not in left_out}
    if not (about := subject_of(content)):
        return Guide(name, list(latest.values()))
    problem = describe_problem(about.kernel, about.dtype, about.options, about.sizes)
    known = (about.kernel, about.dtype, about.options, about.sizes)
    return Guide(f"{problem} on {about.device}", list(latest.values()), *known)


def _journals_of(problem: Problem) -> Iterator[tuple[Path, bytes]]:
    """This kernel's, newest first. One from 0.1.0 is known by its hashes."""
    hashes = [variant.trial_hash for variant in problem.spec.variants.values()]
    signs = [f'"kernel": {json.dumps(problem.spec.name)}', *hashes]
    ages = {}
    for path in journal_folder().glob("*.jsonl"):
        with contextlib.suppress(OSError):
            ages[path] = -path.stat().st_mtime
    for path in sorted(ages, key=ages.__getitem__)[:MAX_JOURNALS]:
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            if any(sign.encode() in content for sign in signs):
                yield path, content


def from_journals(problem: Problem, own: Journal) -> Iterator[Guide]:
    """Less the trials that `own` resumes."""
    hashes = [variant.trial_hash for variant in problem.spec.variants.values()]
    for path, content in _journals_of(problem):
        yield _from_journal(content, "an earlier sweep", hashes if path == own.path else ())


def known_failures(problem: Problem) -> dict[Configuration, list[Problem]]:
    """The sizes at which earlier sweeps found each configuration of today's source wrong."""
    spec, found = problem.spec, defaultdict(list)
    for _, content in _journals_of(problem):
        about = subject_of(content)
        if not about or (about.dtype, about.options) != (problem.dtype, problem.options):
            continue
        for trial_hash, trial in trials_in(content):
            variant = spec.variants.get(trial.variant)
            if (
                variant
                and variant.trial_hash == trial_hash
                and trial.status in ("wrong", "crashed")
            ):
                # A verification names the sizes of its case, which are not the journal's.
                named = re.findall(
                    r"(\w+)=(\d+)", "".join((trial.reason or "").split(" (at ")[1:][-1:])
                )
                sizes = {name: int(extent) for name, extent in named} or about.sizes
                with contextlib.suppress(UsageError):
                    there = Problem.create(spec, problem.dtype, problem.options, sizes)
                    found[trial.configuration].append(there)
    return {tried: list(dict.fromkeys(sizes))[:MAX_RECHECKS] for tried, sizes in found.items()}
