"""Fails a test for a finding in its kernels, and never passes one that was left unchecked."""

import os
import re
import sys
from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from gputool.hosting import layout
from gputool.hosting.python import hooks
from gputool.hosting.python.outbox import OUTBOX, UNCHECKED_EXIT, LeftUnchecked
from gputool.hosting.report import (
    CAVEAT,
    RunFinding,
    Severity,
    TestFailure,
    Unchecked,
    ran_on_the_host,
)
from gputool.hosting.settings import Settings
from gputool.messages.errors import GputoolError, InternalError
from gputool.messages.text import without_controls

UNCHECKED = "unchecked by gputool: "


def _with_flags(text: str) -> str:
    prefix = "--" if layout.SOCKET_VARIABLE in os.environ else "--gputool-"
    return without_controls(re.sub(r"`(\w+)=`", rf"{prefix}\1", text))


def _enter_a_run(given: Any) -> None:
    """Does for this process and its children what `gputool run` would have."""
    from gputool.devices.emulated.choice import architecture_named
    from gputool.hosting import environment, options

    try:
        settings = Settings(
            architecture=architecture_named(given.gputool_arch),
            budget=options.budget_of(given.gputool_budget),
            allowances=options.read_allowances(given.gputool_allow and Path(given.gputool_allow)),
            strict=given.gputool_strict,
            seed=given.gputool_seed,
            tries_all_configurations=given.gputool_all_configs,
        )
        os.environ.update(environment.variables_for(environment.prepared_installation(settings)))
    except GputoolError as error:
        raise pytest.UsageError(f"gputool: {_with_flags(str(error))}") from None


def _session() -> Any:
    """None until something has been launched."""
    module = sys.modules.get("gputool.hosting.python.session")
    return module and module.session_if_started()


def _text_of(finding: RunFinding) -> str:
    """pytest has named the test, and its summary shows only the start of this."""
    return without_controls("\n  ".join([replace(finding, program="").headline, *finding.body]))


class Verdicts:
    def __init__(self) -> None:
        self._settings = Settings.from_json(os.environ[layout.SETTINGS_VARIABLE])
        self._is_supervised = layout.SOCKET_VARIABLE in os.environ
        self._launches_told, self._on_the_host_told = 0, Counter[str]()
        # These are gathered from the reports, which may be those of xdist's workers.
        self._launches, self._on_the_host = 0, Counter[str]()
        self._unchecked: dict[str, str] = {}
        self._warnings: dict[str, None] = {}
        # Why a subtest of the test at hand was left unchecked.
        self._reasons_of_subtests: list[str] = []
        self._is_calling = False
        OUTBOX.kept = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        OUTBOX.test = item.nodeid
        if session := _session():
            session.start_test(item.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        """A report that is made meanwhile is a subtest's."""
        self._is_calling = True
        try:
            return (yield)
        finally:
            self._is_calling = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, Any]:
        """Outermost, so that an xfail mark does not hide a finding."""
        report = yield
        self._judge(report)
        if call.when == "teardown":
            OUTBOX.test = None
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, Any]:
        """A file may launch kernels as it is imported."""
        if not isinstance(collector, pytest.Module):
            return (yield)
        OUTBOX.test = collector.nodeid
        if session := _session():
            session.start_test(collector.nodeid)
        try:
            report = yield
        except LeftUnchecked:
            report = pytest.CollectReport(collector.nodeid, "skipped", None, [])
        self._judge(report)
        OUTBOX.test = None
        return report

    def _judge(self, report: Any) -> None:
        session, notes = _session(), dict[str, Any]()
        if session and session.process.launches.count != self._launches_told:
            session.finish_test()
            notes["launches"] = session.process.launches.count - self._launches_told
            self._launches_told = session.process.launches.count
        notes["on_the_host"] = dict(OUTBOX.on_the_host - self._on_the_host_told)
        self._on_the_host_told = OUTBOX.on_the_host.copy()
        messages, OUTBOX.kept = OUTBOX.kept or [], []
        findings = [each for each in messages if isinstance(each, RunFinding)]
        faults = [_text_of(each) for each in findings if each.fails(self._settings.strict)]
        faults += [str(each) for each in messages if isinstance(each, InternalError)]
        notes["warnings"] = [_text_of(x) for x in findings if x.severity is Severity.WARNING]
        reasons = [each.reason for each in messages if isinstance(each, Unchecked)]
        if self._is_calling:
            self._reasons_of_subtests += reasons
        else:
            reasons = reasons or ([] if report.failed else self._reasons_of_subtests)
            self._reasons_of_subtests = []
        if faults:
            if report.failed and not reasons:
                report.sections.append(("The test's own failure", str(report.longrepr)))
            report.outcome, report.longrepr = "failed", "\n".join(f"gputool: {x}" for x in faults)
        elif reasons:
            notes["unchecked"] = _with_flags(reasons[0])
            report.outcome = "skipped"
            report.longrepr = (report.fspath, 1, UNCHECKED + notes["unchecked"])
        elif report.failed:
            OUTBOX.send(TestFailure())
        if faults or reasons:
            vars(report).pop("wasxfail", None)
        report.gputool = notes

    def pytest_runtest_logreport(self, report: Any) -> None:
        notes = getattr(report, "gputool", {})
        self._launches += notes.get("launches", 0)
        self._on_the_host.update(notes.get("on_the_host", {}))
        self._warnings |= dict.fromkeys(notes.get("warnings", ()))
        if "unchecked" in notes:
            self._unchecked[report.nodeid] = notes["unchecked"]

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> Any:
        if "unchecked" in getattr(report, "gputool", {}):
            return "unchecked", "U", ("UNCHECKED", {"yellow": True})
        return None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._is_supervised:
            return
        terminalreporter.section("gputool")
        lines = [f"WARN {warning}" for warning in self._warnings]
        lines += [f"UNCHECKED {test}: {reason}." for test, reason in self._unchecked.items()]
        lines += [ran_on_the_host(self._on_the_host)] if self._on_the_host else []
        lines += [f"Launches: {self._launches:,}. {CAVEAT}"]
        for line in lines if self._launches or self._unchecked else ["No kernel was launched."]:
            terminalreporter.line(line)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        is_worker = hasattr(session.config, "workerinput")
        is_idle = not (self._launches or self._is_supervised or session.config.option.collectonly)
        is_unfailed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if is_unfailed and not is_worker and (self._unchecked or (is_idle and not exitstatus)):
            session.exitstatus = UNCHECKED_EXIT


def started(options: Any) -> Verdicts:
    if layout.SETTINGS_VARIABLE not in os.environ:
        _enter_a_run(options)
    hooks.install()
    return Verdicts()
