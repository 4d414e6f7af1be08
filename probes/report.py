"""The result of `verify`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gputool.devices.status import Status
from gputool.fleet.handles import Unchecked
from gputool.probes.diagnosis import Run
from gputool.probes.examination import Examination
from gputool.spec.commands import command_line
from gputool.spec.model import ONLY_VARIANT
from gputool.spec.plan import Value


@dataclass(frozen=True)
class Failure:
    """The smallest case of a group that fail in the same way."""

    kernel: str
    kind: str
    variant: str
    parameters: Mapping[str, Value]
    sizes: Mapping[str, int]
    dtype: str
    options: Mapping[str, Value]
    device: str
    message: str
    reproduce: str
    case: str = ""
    hint: str = ""
    # The size of the group.
    cases: int = 1
    configurations: int = 1

    @classmethod
    def of(
        cls, run: Run, group: Sequence[Run], hint: str, device: str, rerun: Mapping[str, object]
    ) -> "Failure":
        """`rerun` has the keywords with which to see it again, besides those that name the case."""
        case, status, configuration = run.outcome.case, run.outcome.status, run.job.configuration
        problem = case.problem
        advice = ". If it is only slow, raise `timeout=`." if status.kind == "hang" else ""
        reproduce = command_line(
            "verify",
            problem.spec.target,
            variant=configuration.variant != ONLY_VARIANT and configuration.variant,
            parameters=configuration.parameters,
            options=problem.options,
            scalars=case.scalars,
            sizes=problem.shown_sizes or problem.sizes,
            case=case.name,
            dtype=problem.dtype,
            **rerun,
            seed=case.seed,
            strict=status in (Status.IMPRECISE, Status.TOO_IMPRECISE),
        )
        return cls(
            kernel=problem.spec.name,
            kind=status.kind,
            variant=configuration.variant,
            parameters=configuration.parameters,
            sizes=problem.shown_sizes,
            dtype=problem.dtype,
            options=problem.options,
            device=device,
            message=run.outcome.message + advice,
            reproduce=reproduce,
            case=case.name,
            hint=hint,
            cases=len(group),
            configurations=len({one.job.configuration for one in group}),
        )


@dataclass(frozen=True)
class Check:
    """One configuration on one dtype and choice of options."""

    kernel: str
    variant: str
    parameters: Mapping[str, Value]
    dtype: str
    options: Mapping[str, Value]
    device: str
    sanitizer: str | None
    cases: int
    failed_cases: int
    seconds: float

    @classmethod
    def of(cls, examination: Examination, device: str) -> "Check":
        problem, configuration = examination.job.problem, examination.job.configuration
        return cls(
            kernel=problem.spec.name,
            variant=configuration.variant,
            parameters=configuration.parameters,
            dtype=problem.dtype,
            options=problem.options,
            device=device,
            sanitizer=examination.sanitizer,
            cases=len(examination.outcomes),
            failed_cases=len(examination.failures),
            seconds=round(examination.seconds, 3),
        )


@dataclass(frozen=True)
class Skip:
    kernel: str
    what: str
    reason: str


@dataclass(frozen=True)
class Coverage:
    kernel: str
    variant: str
    checked: int
    # None where the valid configurations are too many to count, or were not the question.
    total: int | None


@dataclass
class VerifyResult:
    # True only if at least one case ran and none failed, on every device.
    passed: bool = False
    cases: int = 0
    warnings: list[Failure] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    # The name of each device, by its id.
    devices: dict[str, str] = field(default_factory=dict)
    unchecked: list[Unchecked] = field(default_factory=list)

    def add(self, other: "VerifyResult") -> None:
        self.cases += other.cases
        self.devices |= other.devices
        for name in ("warnings", "failures", "skipped", "checks", "coverage", "unchecked"):
            getattr(self, name).extend(getattr(other, name))
        self.passed = self.cases > 0 and not self.failures and not self.unchecked
