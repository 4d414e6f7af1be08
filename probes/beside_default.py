"""Runs a case of a kernel with `reference: default`, whose expected values need checking too."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from gputool.devices.status import Status
from gputool.probes.outcome import Outcome, graded, uncompared
from gputool.probes.plan.subjects import Subject, as_computed
from gputool.probes.plan.values import Case
from gputool.probes.reference.default_results import DefaultResults
from gputool.probes.reference.expectation import Expectation
from gputool.spec.model import Configuration

_FROM_ITSELF = (
    "The expected value is from another run of this configuration, in which outputs, scratch and "
    "the memory around each array started as zeros."
)


@dataclass(frozen=True)
class BesideDefault:
    # One guarded run, within a time limit.
    attempt: Callable[[Case, Subject, Expectation, float], Outcome]
    results: DefaultResults
    sanitizer: str | None
    strict: bool

    def run(self, case: Case, subject: Subject, limit_s: float) -> Outcome:
        """The default's results count only once it has passed every other check on this case."""
        if not (launch := self.results.launch):
            return self._run_uncompared(case, subject, limit_s, str(self.results.fault))
        default, runs = launch.configuration, self.results.checked_runs
        conditions = (case.twist, case.is_optimised, self.sanitizer)
        if subject == default:
            outcome = self._run_default(case, default, limit_s)
            # A sweep may have cut it short, only for being slow.
            if outcome.status.is_checked and outcome.status is not Status.HUNG:
                earlier = runs.get(conditions)
                runs[conditions] = earlier if earlier and earlier.status.is_failure else outcome
            return outcome
        if (checked := runs.get(conditions)) is None:
            own_case, own_limit_s = as_computed(case, default), max(limit_s, launch.limit_s)
            checked = self._run_default(own_case, default, own_limit_s)
            if checked.status.is_checked:
                runs[conditions] = checked
        if checked.status.is_right or checked.status.is_mild:
            outcome = self.attempt(case, subject, self.results, limit_s)
            if outcome.status in (Status.WRONG_VALUE, Status.NAN):
                source = f"The expected value is that of the default configuration, {default}."
                return outcome.saying(f"{source} Either may be the wrong one.")
            return outcome
        fate = "fails" if checked.status.is_failure else "cannot run"
        cause = checked.message.partition("\n")[0]
        reason = f"the default configuration, {default}, {fate}: {cause}"
        outcome = self._run_uncompared(case, subject, limit_s, reason)
        failure = (default, graded(checked, self.strict)) if checked.status.is_failure else None
        return dataclasses.replace(outcome, failed_default=failure)

    def _run_default(self, case: Case, default: Configuration, limit_s: float) -> Outcome:
        outcome, fault = self.attempt(case, default, self.results, limit_s), self.results.fault
        if fault and (outcome.status.is_right or outcome.status.is_mild):
            # It has now ended, so it was only slow.
            status = Status.OUT_OF_REACH if fault.status is Status.HUNG else fault.status
            return Outcome(case, status, fault.message)
        is_about_values = outcome.status in (Status.WRONG_VALUE, Status.NAN)
        return outcome.saying(_FROM_ITSELF) if is_about_values else outcome

    def _run_uncompared(self, case: Case, subject: Subject, limit_s: float, reason: str) -> Outcome:
        """It can still fail the checks that need no expected values, but it cannot pass."""
        outcome = self.attempt(case, subject, self.results.without_values(), limit_s)
        if outcome.status.is_right or outcome.status.is_mild:
            return uncompared(case, reason)
        return outcome
