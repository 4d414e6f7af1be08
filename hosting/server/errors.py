"""Keeps each thread's last error, and reports the failed calls that the program never hears of."""

from dataclasses import dataclass

from gputool.hosting.report import Severity
from gputool.hosting.server.failures import CallFailed, Declined, Misuse
from gputool.hosting.server.heap import Heap
from gputool.hosting.server.modules import Modules
from gputool.hosting.server.reporter import Account, Reporter
from gputool.hosting.server.timeline import Call


@dataclass
class _Failed:
    call: Call
    error: CallFailed
    # The name of what the call returned.
    result: str
    kernel: str | None
    is_fetched: bool = False


class Errors:
    def __init__(self, heap: Heap, modules: Modules, reporter: Reporter) -> None:
        self._heap, self._modules, self._reporter = heap, modules, reporter
        self.last: dict[int, str] = {}
        self._failed: dict[tuple[Call, str], _Failed] = {}

    def add(self, call: Call, error: CallFailed, result: str, kernel: str | None) -> None:
        if not isinstance(error, Misuse):
            failed = self._failed.setdefault((call, result), _Failed(call, error, result, kernel))
            failed.is_fetched = False
        elif self._reporter.is_new(call, error.kind):
            site = self._reporter.stacks.site(call.stack)
            account = Account(
                error.kind, f"{call.name} at {site} fails: {error}", site.lines, kernel
            )
            for buffer in dict.fromkeys(map(self._heap.near, error.addresses)):
                account = self._heap.with_history(account, buffer)
            self._reporter.report(Severity.FAULT, account)

    def fetch(self, call: Call, result: str) -> None:
        """A call that gives the program this error, or its name."""
        if self._failed and not self._drops_result(call):
            for failed in self._failed.values():
                failed.is_fetched |= failed.result == result

    def forget(self) -> None:
        self.last.clear()
        self._failed.clear()

    def _drops_result(self, call: Call) -> bool:
        lines = self._reporter.stacks.site(call.stack).lines
        place = f"{lines[0].file}:{lines[0].number}" if lines else ""
        return any(place in image.dropped_results for image in self._modules.images)

    def report(self, has_exited: bool) -> None:
        """Once the program can no longer fetch any. One that was cut short might still have."""
        for failed in self._failed.values():
            site, is_a_launch = (
                self._reporter.stacks.site(failed.call.stack),
                failed.call.name == "<<<>>>",
            )
            if failed.is_fetched:
                severity = Severity.WARNING if failed.kernel else Severity.NOTE
                ending = "The program fetched that error"
            elif is_a_launch or self._drops_result(failed.call):
                severity = Severity.FAULT if has_exited else Severity.WARNING
                ending = "The program never fetches that error"
            else:
                severity = Severity.NOTE if isinstance(failed.error, Declined) else Severity.WARNING
                ending = (
                    "The program takes the result, and leaves the error for a later check to find"
                )
            what = (
                f"the launch of {failed.kernel or 'a kernel'}" if is_a_launch else failed.call.name
            )
            message = f"{what} at {site} fails with {failed.result}: {failed.error}. {ending}"
            self._reporter.report(
                severity, Account("failed_call", message, site.lines, failed.kernel)
            )
