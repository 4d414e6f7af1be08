"""Gathers the runs that fail in the same way."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gputool.probes.outcome import Outcome
from gputool.probes.plan.cases import Job
from gputool.probes.plan.patterns import PATTERNS
from gputool.probes.plan.values import Case
from gputool.spec.model import Variant

# A case with special values is preferred to one that is larger than this.
QUICK_ELEMENTS = 2**17


class Run(NamedTuple):
    outcome: Outcome
    job: Job

    @property
    def case(self) -> Case:
        return self.outcome.case

    @property
    def is_special(self) -> bool:
        return self.case.pattern == "fenced" or not PATTERNS[self.case.pattern].is_finite


def group(runs: Sequence[Run]) -> list[list[Run]]:
    """One group for each variant and kind of symptom, with its plainest member first."""
    groups: dict[tuple[Variant, str], list[Run]] = defaultdict(list)
    for run in runs:
        if kind := run.outcome.status.kind:
            groups[run.job.variant, kind].append(run)
    for (variant, kind), members in list(groups.items()):
        serious = [
            others
            for (other_variant, other_kind), others in groups.items()
            if other_variant is variant and other_kind != kind and not _is_mild(others)
        ]
        if serious and _is_mild(members):
            # The same fault, seen on values for which it does not count.
            del groups[variant, kind]
        elif serious and kind == "nan" and _are_special(members):
            # A wrong element is as wrong when the inputs hold NaN. That is no second fault.
            first = serious[0]
            if first[0].outcome.status.kind == "wrong_value" and not _are_special(first):
                first += groups.pop((variant, kind))
    return [sorted(members, key=_intricacy) for members in groups.values()]


def _is_mild(members: Sequence[Run]) -> bool:
    return members[0].outcome.status.is_mild


def _are_special(members: Sequence[Run]) -> bool:
    return all(run.is_special for run in members)


def _intricacy(run: Run) -> tuple[bool, bool, bool, float]:
    problem = run.case.problem
    is_large = problem.elements > QUICK_ELEMENTS
    return is_large, run.case.pattern != "normal", run.is_special, problem.work
