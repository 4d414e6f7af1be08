"""The result of `verify`."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from gputool.probes.checking import Outcome
from gputool.probes.examination import Examination, Settings
from gputool.spec.model import ONLY_VARIANT
from gputool.spec.plan import Value, assignments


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
            variant=configuration.variant.name,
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


@dataclass(frozen=True)
class Unchecked:
    """A device that should have been checked, and was lost or could not be opened."""

    device: str
    reason: str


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


def reproduce_command(outcome: Outcome, device: str, settings: Settings, sanitized: bool) -> str:
    case, configuration = outcome.case, outcome.configuration
    problem = case.problem
    words = ["gputool", "verify", problem.spec.target]
    if configuration.variant.name != ONLY_VARIANT:
        words += ["--variant", configuration.variant.name]
    for flag, values in (
        ("--set", configuration.parameters),
        ("--option", problem.options),
        ("--scalar", case.scalars),
    ):
        words += [word for name, value in values.items() for word in (flag, f"{name}={value}")]
    if problem.sizes:
        words += ["--size", assignments(problem.stated or problem.sizes, ",")]
    words += ["--case", case.name, "--dtype", problem.dtype, "--device", device]
    if case.seed:
        words += ["--seed", str(case.seed)]
    if settings.timeout:
        words += ["--timeout", f"{settings.timeout:g}"]
    if outcome.symptom and outcome.symptom.kind == "precision":
        words.append("--strict")
    return shlex.join(words + ["--sanitize"] * sanitized)
