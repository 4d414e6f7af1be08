"""What the user asks of a run."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.emulator.architectures import ARCHITECTURES, Architecture
from gputool.spec.plan import Allowance

# Warp instructions: about a minute's work for two cores.
DEFAULT_BUDGET = 10**9


@dataclass(frozen=True)
class Settings:
    # None for the one that each file's flags name.
    architecture: Architecture | None = None
    # Added to each nvcc command.
    flags: Sequence[str] = ()
    budget: int = DEFAULT_BUDGET
    allowances: Sequence[Allowance] = ()
    strict: bool = False
    seed: int = 0
    capture: Path | None = None
    tries_all_configurations: bool = False

    def to_json(self) -> str:
        capability = self.architecture and self.architecture.capability
        return json.dumps(dataclasses.asdict(self) | {"architecture": capability}, default=str)

    @classmethod
    def from_json(cls, text: str) -> "Settings":
        fields = json.loads(text)
        fields["architecture"] = ARCHITECTURES.get(fields["architecture"])
        fields["allowances"] = [Allowance(**each) for each in fields["allowances"]]
        return cls(**fields | {"capture": fields["capture"] and Path(fields["capture"])})
