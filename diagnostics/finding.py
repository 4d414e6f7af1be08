"""Something that is wrong with a machine, and how to mend it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "info"]
# Of another program's complaint, this many lines are kept from each end.
_END_LINES = 3


@dataclass(frozen=True)
class Finding:
    # Stable: scripts may match on it.
    code: str
    severity: Severity
    message: str
    evidence: str
    remedy: str

    def __str__(self) -> str:
        evidence = self.evidence.strip().replace("\n", "; ")
        return f"{self.message} ({evidence})\n  Remedy: {self.remedy}"


Findings = Iterator[Finding]


def brief(complaint: str) -> str:
    """Some frameworks wrap the cause in a page of advice."""
    lines = [line.strip() for line in complaint.splitlines() if line.strip(" =-")]
    if len(lines) > 2 * _END_LINES + 1:
        lines = [*lines[:_END_LINES], "...", *lines[-_END_LINES:]]
    return "\n".join(lines)
