"""Something that is wrong with a machine, and how to mend it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    # Stable: scripts may match on it.
    code: str
    severity: Literal["error", "warning", "info"]
    message: str
    evidence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.message} ({self.evidence.strip()})\n  Remedy: {self.remedy}"


Findings = Iterator[Finding]
