"""What a run has shown. The terminal, JSON and JUnit all come from these records."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

FUNCTIONS_SHOWN = 8
CAVEAT = (
    "Emulated on the CPU, not run on a GPU. Any time or rate that the program printed is the "
    "emulator's, and says nothing of a card."
)


class Severity(StrEnum):
    FAULT = "fault"
    # Wrong by the rules, but apt to work on a card.
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}: {self.text}"


@dataclass(frozen=True)
class RunFinding:
    severity: Severity
    kind: str
    message: str
    program: str
    kernel: str | None
    # Where the launch and the allocations were made, and the like.
    details: list[str]
    # Each line that the message and the details name. The first is the finding's own.
    lines: list[SourceLine]

    @property
    def headline(self) -> str:
        return "  ".join(filter(None, (self.kind.replace("_", " "), self.program, self.kernel)))

    @property
    def body(self) -> list[str]:
        return [self.message, *self.details, *(str(line) for line in self.lines if line.text)]

    def fails(self, strict: bool) -> bool:
        return self.severity is Severity.FAULT or (strict and self.severity is Severity.WARNING)

    @property
    def key(self) -> object:
        """The same for the same finding in another launch or program."""
        # These are mended in the host's lines, so one line of a kernel can have several.
        own_lines = self.lines[: {"stream_race": None, "uninitialised": 2}.get(self.kind, 1)]
        return self.severity, self.kind, tuple(own_lines) or self.message


@dataclass(frozen=True)
class Unchecked:
    program: str | None
    reason: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.program, self.reason)))


@dataclass(frozen=True)
class CompilerError:
    """The first error of one nvcc command. It is no finding, as a build may try what can fail."""

    file: str
    line: int
    message: str


class TestFailure:
    """A test has failed by itself, and not for what was left unchecked."""


@dataclass
class KernelSummary:
    name: str
    launches: int = 0
    # Of those, the ones that were not run, as they would have changed nothing.
    repeats: int = 0
    instructions: int = 0


@dataclass
class ProgramSummary:
    name: str
    architecture: str
    seconds: float
    # False if it crashed, or was killed or stopped.
    has_exited: bool
    kernels: list[KernelSummary]
    # The user's kernels that it never launched.
    unlaunched: list[str]
    lines: set[tuple[str, int]] = field(repr=False)
    reached: set[tuple[str, int]] = field(repr=False)
    # How often NumPy or SciPy did each of CuPy's functions.
    on_the_host: dict[str, int] = field(default_factory=dict)


def ran_on_the_host(calls: Mapping[str, int]) -> str:
    """A sentence for the summary."""
    names = [f"{name} ({count:,})" for name, count in Counter(calls).most_common(FUNCTIONS_SHOWN)]
    more = f" and {len(calls) - len(names):,} more" if len(calls) > len(names) else ""
    return f"These ran on NumPy or SciPy, and were not checked: {', '.join(names)}{more}"


@dataclass(frozen=True)
class Captured:
    kernel: str
    # None if it could not be described.
    folder: str | None
    # The guesses, or why it could not.
    remarks: list[str]
    has_sizes: bool = False


@dataclass
class RunResult:
    command: list[str]
    strict: bool
    # Negative for a signal. None if it did not end by itself.
    returncode: int | None = None
    is_interrupted: bool = False
    has_failed_tests: bool = False
    seconds: float = 0.0
    findings: list[RunFinding] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    # Only if the command failed.
    compiler_errors: list[CompilerError] = field(default_factory=list)
    programs: list[ProgramSummary] = field(default_factory=list)
    unreached: list[SourceLine] = field(default_factory=list)
    captured: list[Captured] = field(default_factory=list)

    @property
    def launches(self) -> int:
        return sum(kernel.launches for program in self.programs for kernel in program.kernels)

    def fails(self, finding: RunFinding) -> bool:
        return finding.fails(self.strict)

    @property
    def exit_code(self) -> int:
        if any(map(self.fails, self.findings)) or (self.has_failed_tests and self.returncode):
            return 1
        return 3 if self.unchecked else 0 if self.returncode == 0 else 1
