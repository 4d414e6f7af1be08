"""What the user asks of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.emulator.architectures import Architecture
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
