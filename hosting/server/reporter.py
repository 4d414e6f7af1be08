"""Sends a program's findings to the supervisor, each once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gputool.hosting.report import RunFinding, Severity, SourceLine, Unchecked
from gputool.hosting.server.stacks import HostSite, Stacks
from gputool.source.line_marks import Line
from gputool.spec.plan import Allowance

# A wider name that `allow` also has for a kind of finding.
_ALLOWED_AS = {"stream_race": "race", "early_access": "race"}


@dataclass(frozen=True)
class Account:
    """What is to be said of one finding."""

    kind: str
    message: str
    # Those that the message names. An allowance for any of them holds.
    lines: Sequence[Line]
    kernel: str | None = None
    details: Sequence[str] = ()
    detail_lines: Sequence[Line] = ()

    def saying(self, detail: str, site: HostSite | None = None) -> "Account":
        lines = (*self.detail_lines, *(filter(None, (*site.lines[:1], site.test)) if site else ()))
        return replace(self, details=(*self.details, detail), detail_lines=lines)


@functools.lru_cache(16)
def _lines_of(file: str) -> list[str]:
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as source:  # noqa: PTH123
            return source.read().split("\n")
    except OSError:
        return []


def source_line(line: Line) -> SourceLine:
    text = "".join(_lines_of(line.file)[line.number - 1 : line.number])
    return SourceLine(line.file, line.number, text.strip())


class Reporter:
    def __init__(
        self,
        send: Callable[[object], None],
        program: str,
        stacks: Stacks,
        allowances: Sequence[Allowance],
    ) -> None:
        self.send, self.program, self.stacks = send, program, stacks
        self._allowances, self._told = allowances, set[object]()
        # A detail for every finding, while it is set.
        self.context: str | None = None

    def start_afresh(self, program: str) -> None:
        """Each test is told of its own findings."""
        self.program = program
        self._told.clear()

    def is_new(self, *key: object) -> bool:
        """Asked first, as putting a finding into words takes long."""
        count = len(self._told)
        self._told.add(key)
        return len(self._told) > count

    def report(self, severity: Severity, account: Account) -> None:
        message = account.message
        if severity is not Severity.NOTE and (allowance := self._allowance_for(account)):
            severity, message = Severity.NOTE, f"allowed ({allowance.reason}): {message}"
        named = dict.fromkeys((*account.lines, *account.detail_lines))
        lines = [source_line(line) for line in named if line.number]
        details = [*account.details, *filter(None, [self.context])]
        self.send(
            RunFinding(
                severity, account.kind, message, self.program, account.kernel, details, lines
            )
        )

    def _allowance_for(self, account: Account) -> Allowance | None:
        kinds = (account.kind, _ALLOWED_AS.get(account.kind))
        for allowance in self._allowances:
            lines = account.lines or [Line("", 0)]
            is_meant = allowance.finding in kinds and allowance.kernel in (None, account.kernel)
            if is_meant and any(allowance.covers(line.name, line.number) for line in lines):
                return allowance
        return None

    def remark(self, kind: str, message: str) -> None:
        if self.is_new(message):
            self.report(Severity.NOTE, Account(kind, message, ()))

    def leave_unchecked(self, reason: str) -> None:
        if self.is_new(reason):
            self.send(Unchecked(self.program, reason))
