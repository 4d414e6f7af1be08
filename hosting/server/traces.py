"""Follows values that came from nowhere through global memory, from launch to launch."""

from collections.abc import Callable
from dataclasses import dataclass

from gputool.emulator.engine.abi import Layout, Origin
from gputool.hosting.report import Severity
from gputool.hosting.server.reporter import Account, Reporter

FIRST_TRACE = int(Origin.FIRST_FINDING)
# It stands for all that come after the table is full.
UNTRACED = Layout.CUT_SHORT - 1


@dataclass
class _Trace:
    # Tells of the read that gave the value.
    account: Callable[[], Account]
    # Whether that was of global memory, and so more likely a slip than padding.
    is_suspect: bool
    is_used: bool = False


class Traces:
    """Each has a number, which the engine keeps as the origin of the bytes that it reaches."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._numbers, self._traces = (
            reporter,
            dict[object, int](),
            dict[int, _Trace](),
        )

    def number_of(self, key: object) -> int | None:
        return self._numbers.get(key)

    def add(self, key: object, account: Callable[[], Account], is_suspect: bool) -> int:
        number = self._numbers[key] = min(FIRST_TRACE + len(self._traces), UNTRACED)
        if number != UNTRACED:
            self._traces[number] = _Trace(account, is_suspect)
        return number

    def mark_told(self, number: int) -> None:
        if number in self._traces:
            self._traces[number].is_suspect = False

    def is_untold(self, number: int) -> bool:
        return number not in self._traces or not self._traces[number].is_used

    def report_use(self, number: int, use: Account) -> None:
        """`use` tells what a copy or a later launch does with the value."""
        if (trace := self._traces.get(number)) is None:
            self._reporter.report(Severity.FAULT, use)
        elif not trace.is_used:
            trace.is_used, read = True, trace.account()
            details = (
                *read.details,
                f"What comes of that value is used later: {use.message}",
                *use.details,
            )
            lines = (*read.detail_lines, *use.lines[:1], *use.detail_lines)
            self._reporter.report(
                Severity.FAULT,
                Account(read.kind, read.message, read.lines, read.kernel, details, lines),
            )

    def report_unused(self) -> None:
        for trace in self._traces.values():
            if trace.is_suspect and not trace.is_used:
                trace.is_suspect = False
                detail = (
                    "What comes of that value is stored, but no branch, address or copy to the "
                    "host uses it"
                )
                self._reporter.report(Severity.WARNING, trace.account().saying(detail))
