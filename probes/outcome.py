"""How one case ended, and which failures are only warnings."""

import dataclasses
from dataclasses import dataclass, field

from gputool.devices.observations import Observation
from gputool.devices.status import Status
from gputool.probes.plan.forecast import Cost
from gputool.probes.plan.patterns import PATTERNS
from gputool.probes.plan.values import Case, inputs_that_get
from gputool.spec.conditions import Twist
from gputool.spec.model import Configuration
from gputool.spec.plan import Arrays


@dataclass(frozen=True)
class Outcome:
    case: Case
    status: Status
    message: str = ""
    milliseconds: float = 0.0
    reference: Cost = Cost()  # noqa: RUF009
    # Each field, flat, as a run that ended but was not right left them.
    outputs: Arrays = field(default_factory=dict, compare=False)
    # The end of what the kernel printed.
    printed: str = ""
    observation: Observation | None = field(default=None, compare=False)
    # Set where its case is too large to run, and so cannot be shrunk or experimented on.
    is_final: bool = False
    # With `reference: default`, the default and its failure of this case, if that is another
    # configuration. This one's values were then not compared.
    failed_default: "tuple[Configuration, Outcome] | None" = field(default=None, compare=False)

    def saying(self, more: str) -> "Outcome":
        return dataclasses.replace(self, message=f"{self.message}\n{more}")


def uncompared(case: Case, reason: str) -> Outcome:
    return Outcome(case, Status.OUT_OF_REACH, f"its values were not checked, as {reason}")


def graded(outcome: Outcome, strict: bool) -> Outcome:
    """A failure under conditions that a kernel may never meet is only a warning."""
    case = outcome.case
    is_the_kernels = outcome.status.is_failure and outcome.status.kind != "build_failure"
    if is_the_kernels and case.twist is not Twist.NONE:
        outcome = outcome.saying(f"This was {_twist_of(outcome).value}.")
        if _twist_of(outcome) in (Twist.SPLIT, Twist.AUTOTUNED):
            return as_fragile(outcome, strict)
    if is_the_kernels and (note := _outside_scale(case)):
        return as_fragile(outcome.saying(note), strict)
    return outcome


def as_fragile(outcome: Outcome, strict: bool) -> Outcome:
    return dataclasses.replace(outcome, status=Status.TOO_FRAGILE if strict else Status.FRAGILE)


def _twist_of(outcome: Outcome) -> Twist:
    """A kernel that cannot tell which lanes run together is shuffled, in place of being split."""
    was_split = outcome.observation and outcome.observation.has_split_lanes
    twist = outcome.case.twist
    return Twist.SHUFFLED if twist is Twist.SPLIT and not was_split else twist


def _outside_scale(case: Case) -> str | None:
    """Why a failure of this case is only a warning. A range that holds the values rules them in."""
    pattern, names = PATTERNS[case.pattern], inputs_that_get(case.pattern, case.problem)
    unranged = [
        array.name for array in case.problem.spec.arrays if array.name in names and not array.range
    ]
    if not (pattern.is_extreme and unranged):
        return None
    return (
        f"The inputs have {pattern.holds}: look for {pattern.suggests}. A `range` on "
        f"{', '.join(unranged)} rules such values out, or makes this a failure if it holds them."
    )
