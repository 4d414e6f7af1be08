"""The journal: one JSON line for each finished trial, so that no sweep is ever lost."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydantic

from gputool.devices.protocol import DeviceInfo
from gputool.profiles.profile import DeviceRecord
from gputool.profiles.storage import home, unwritable
from gputool.spec.model import digest
from gputool.spec.plan import Value
from gputool.spec.problem import Problem

FORMAT = 1
Status = Literal[
    "ok", "invalid", "build_failed", "launch_failed", "crashed", "timeout", "too_slow", "wrong"
]
Key = tuple[str, frozenset[tuple[str, Value]]]


@dataclass(frozen=True)
class Trial:
    variant: str
    parameters: Mapping[str, Value]
    status: Status
    time_ms: float | None = None
    spread_ms: float | None = None
    reason: str | None = None
    # The time limit that ended a `timeout` or `too_slow` trial.
    limit_s: float | None = None
    # Which of the devices that shared the sweep ran it.
    device: str | None = None

    @property
    def key(self) -> Key:
        return self.variant, frozenset(self.parameters.items())


_TRIAL = pydantic.TypeAdapter(Trial)


def read_journal(path: Path) -> list[tuple[str, Trial]]:
    """Each trial with its hash. A line that is torn, or from a newer format, costs only itself."""
    records = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            record = json.loads(line)
            trial = _TRIAL.validate_python(record)
            if record["format"] == FORMAT and (trial.status != "ok" or trial.time_ms is not None):
                records.append((record["hash"], trial))
    return records


class Journal:
    """The trials of one problem on one model of device. A later record replaces an earlier one."""

    def __init__(self, problem: Problem, device: DeviceInfo) -> None:
        self._variants = problem.spec.variants
        subject = [problem.spec.name, problem.dtype, problem.options, problem.stated]
        name = digest([subject, DeviceRecord.of(device).model_dump()]).partition(":")[2]
        self.path = home() / "journals" / f"{name}.jsonl"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.open("ab").close()
        except OSError as error:
            raise unwritable(self.path, error, "Set GPUTOOL_HOME to a writable folder.") from None

    def trials(self) -> list[Trial]:
        """Those that still hold for today's source, spec and reference."""
        current = {
            trial.key: trial
            for trial_hash, trial in read_journal(self.path)
            if trial.variant in self._variants
            and trial_hash == self._variants[trial.variant].trial_hash
        }
        return list(current.values())

    def append(self, trial: Trial) -> None:
        fields = {key: v for key, v in dataclasses.asdict(trial).items() if v is not None}
        record = {"format": FORMAT, "hash": self._variants[trial.variant].trial_hash, **fields}
        try:
            with self.path.open("a+b", buffering=0) as file:
                file.seek(max(file.tell() - 1, 0))
                after_torn_line = file.read(1) not in (b"", b"\n")
                # One write, so that records from concurrent runs cannot interleave.
                file.write(b"\n" * after_torn_line + json.dumps(record).encode() + b"\n")
                os.fsync(file.fileno())
        except OSError as error:
            raise unwritable(self.path, error) from None
