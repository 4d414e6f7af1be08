"""The journal: one JSON line for each finished trial, so that no sweep is ever lost."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pydantic

from gputool.devices.protocol import DeviceInfo
from gputool.devices.resources import Resources
from gputool.profiles.profile import DeviceRecord
from gputool.profiles.storage import HOME_REMEDY, home, unwritable
from gputool.spec.model import Configuration, digest
from gputool.spec.plan import Value
from gputool.spec.problem import Problem

FORMAT = 1
TrialStatus = Literal[
    "ok", "invalid", "build_failed", "launch_failed", "crashed", "timeout", "too_slow", "wrong"
]
# Journals from 0.1.0 hold failures of the machine too, known only by their wording.
_MACHINE_FAILURE = re.compile(
    r"killed by signal (9|15) |Final linking of kernel|No space left"
    r"|OUT_OF_HOST_MEMORY|[Oo]ut of memory"
)


@dataclass(frozen=True)
class Trial:
    variant: str
    parameters: Mapping[str, Value]
    status: TrialStatus
    time_ms: float | None = None
    spread_ms: float | None = None
    reason: str | None = None
    # The time limit that ended a `timeout` or `too_slow` trial.
    limit_s: float | None = None
    # Which of the devices that shared the sweep ran it.
    device: str | None = None
    # Whether the machine is the cause, not the configuration. Such a trial is not journalled.
    transient: bool = False
    # Whether it is wrong only because warnings counted as failures. That is not journalled either.
    strictly: bool = False
    # On CUDA and HIP, as `build` gives them.
    resources: Resources | None = None
    # Whether it was timed in turn with others at this size, so that their times can be compared.
    in_turn: bool = False

    @property
    def configuration(self) -> Configuration:
        return Configuration(self.variant, self.parameters)


@dataclass(frozen=True)
class Subject:
    """What a journal is of, which its name does not tell."""

    kernel: str
    dtype: str
    options: Mapping[str, Value]
    sizes: Mapping[str, pydantic.NonNegativeInt]
    device: str


_TRIAL, _SUBJECT = pydantic.TypeAdapter(Trial), pydantic.TypeAdapter(Subject)


def journal_folder() -> Path:
    return home() / "journals"


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _records(content: bytes) -> Iterator[dict[str, Any]]:
    for line in content.splitlines():
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def subject_of(content: bytes) -> Subject | None:
    for record in _records(content):
        with contextlib.suppress(ValueError, KeyError):
            return _SUBJECT.validate_python(record["subject"])
    return None


def read_journal(path: Path) -> list[tuple[str, Trial]]:
    return trials_in(_content(path))


def trials_in(content: bytes) -> list[tuple[str, Trial]]:
    """Each trial with its hash. A line that is torn, or from a newer format, costs only itself."""
    records = []
    for record in _records(content):
        with contextlib.suppress(ValueError, KeyError):
            trial = _TRIAL.validate_python(record)
            if record["format"] == FORMAT and (trial.status != "ok" or trial.time_ms is not None):
                records.append((str(record["hash"]), trial))
    return records


class Journal:
    """The trials of one problem on one model of device. A later record replaces an earlier one."""

    def __init__(self, problem: Problem, device: DeviceInfo) -> None:
        self._variants = problem.spec.variants
        about = (problem.dtype, problem.options, problem.shown_sizes, device.name)
        # It goes with the first trial that each run adds.
        self._unwritten = {"subject": vars(Subject(problem.spec.name, *about))}
        self._locate(problem, device, problem.shown_sizes)
        # The name leaves out optional sizes that are at their default, and a default can change.
        # So the file belongs to the first defaults that use it, and others get one of their own.
        if problem.omitted_sizes and self._claim(problem.omitted_sizes) != problem.omitted_sizes:
            self._locate(problem, device, [problem.shown_sizes, problem.omitted_sizes])

    def _locate(self, problem: Problem, device: DeviceInfo, sizes: object) -> None:
        subject = [problem.spec.name, problem.dtype, problem.options, sizes]
        # Times and verdicts on a user's own arrays hold for those alone.
        subject += [problem.given.digest] if problem.given else []
        name = digest([subject, DeviceRecord.of(device).model_dump()]).partition(":")[2]
        self.path = journal_folder() / f"{name}.jsonl"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.open("ab").close()
        except OSError as error:
            raise unwritable(self.path, error, HOME_REMEDY) from None

    def _claim(self, defaults: Mapping[str, int]) -> object:
        """Returns the defaults that the file belongs to."""
        for record in _records(_content(self.path)):
            if "default_sizes" in record:
                return record["default_sizes"]
        self._write({"format": FORMAT, "default_sizes": defaults})
        return defaults

    def trials(self) -> list[Trial]:
        """Those that still hold for today's source, spec and reference."""
        records = read_journal(self.path)
        adopted = self._adopt({trial_hash for trial_hash, _ in records})
        current = {}
        for trial_hash, trial in records:
            # A failure may have been mended since, in a file that its hash did not cover.
            if trial.status == "ok":
                trial_hash = adopted.get(trial_hash, trial_hash)
            variant = self._variants.get(trial.variant)
            if variant and trial_hash == variant.trial_hash:
                current[trial.configuration] = trial
        return [
            trial for trial in current.values() if not _MACHINE_FAILURE.search(trial.reason or "")
        ]

    def _adopt(self, stored: set[str]) -> dict[str, str]:
        """Ties each hash of 0.1.0 to today's, once, so that a later edit is noticed."""
        adopted: dict[str, str] = {}
        for record in _records(_content(self.path)):
            if isinstance(record.get("adopted"), dict):
                adopted |= record["adopted"]
        new = {
            variant.released_trial_hash: variant.trial_hash
            for variant in self._variants.values()
            if variant.released_trial_hash in stored - {variant.trial_hash, *adopted}
        }
        if new:
            self._write({"format": FORMAT, "adopted": new})
        return adopted | new

    def append(self, trial: Trial) -> None:
        fields = _TRIAL.dump_python(trial, exclude_defaults=True) | self._unwritten
        self._write({"format": FORMAT, "hash": self._variants[trial.variant].trial_hash, **fields})
        self._unwritten = {}

    def _write(self, record: Mapping[str, object]) -> None:
        try:
            with self.path.open("a+b", buffering=0) as file:
                file.seek(max(file.tell() - 1, 0))
                after_torn_line = b"" if file.read(1) in (b"", b"\n") else b"\n"
                # One write, so that records from concurrent runs cannot interleave.
                file.write(after_torn_line + json.dumps(record).encode() + b"\n")
                os.fsync(file.fileno())
        except OSError as error:
            raise unwritable(self.path, error, HOME_REMEDY) from None
