"""The result of `verify`."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from gputool.devices.observations import LineTraffic
from gputool.devices.status import Status
from gputool.fleet.handles import Unchecked
from gputool.messages.commands import Always, command_line
from gputool.spec.location import locate
from gputool.spec.model import ONLY_VARIANT, describe_configuration
from gputool.spec.plan import Value, assignments

if TYPE_CHECKING:
    from gputool.probes.explain.explanation import Explanation
    from gputool.probes.job_runner import JobResult

_KIND_WORDS = {"nan": "NaN or infinity", "out_of_bounds": "write out of bounds"}
MAX_MESSAGE_LINES = 20


def without_reference(kernels: Iterable[str]) -> str:
    """What a result must say of kernels with `reference: default`."""
    return (
        f"No independent reference was used for {', '.join(dict.fromkeys(kernels))}: results were "
        "compared only with the default configuration's, so a wrong answer that it also gives "
        "would pass."
    )


@dataclass(frozen=True)
class ErrorMap:
    array: str
    shape: list[int]
    # The sizes of the case that it shows, which may be larger than the smallest that fails.
    sizes: dict[str, int]
    summary: str
    # The last axis runs across, and the others down. Each digit is a patch of elements: 0 if all
    # are right, and else the share that is wrong, in ninths.
    cells: Annotated[list[Annotated[str, Field(pattern=r"^[0-9]+$")]], Field(min_length=1)]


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
    map: ErrorMap | None = None
    # The end of what the kernel printed.
    printed: str = ""
    # The file with its arrays.
    saved: str | None = None
    # The source line that the message names, or else the kernel's first.
    file: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, found: "Explanation", device: str, rerun: Mapping[str, object]) -> "Failure":
        """`rerun` has the keywords with which to see it again, besides those that name the case."""
        run, group = found.run, found.group
        case, status, configuration = run.outcome.case, run.outcome.status, run.job.configuration
        problem = case.problem
        advice = (
            ". If it is only slow, raise `timeout=`."
            if status in (Status.HUNG, Status.STALLED)
            else ""
        )
        reproduce = command_line(
            "verify",
            problem.spec.target,
            inputs=problem.given and problem.given.files,
            variant=configuration.variant != ONLY_VARIANT and configuration.variant,
            parameters=configuration.parameters,
            options=problem.options,
            scalars=case.scalars,
            sizes=problem.shown_sizes or problem.sizes,
            case=case.name,
            dtype=problem.dtype,
            **rerun,
            seed=Always(case.seed) if case.twist.is_an_order else case.seed,
            strict=status.is_mild,
        )
        place = locate(problem.spec.variant(configuration.variant), run.outcome.message)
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
            hint=found.hint,
            cases=len(group),
            configurations=len({run.job.configuration for run in group}),
            map=found.map,
            printed=run.outcome.printed,
            file=place.file if place else None,
            line=place.number if place else None,
        )

    @property
    def headline(self) -> str:
        configuration = describe_configuration(self.variant, self.parameters)
        parts = (
            self.kernel,
            "" if configuration == ONLY_VARIANT else configuration,
            assignments({**self.options, **self.sizes}),
            self.dtype,
            self.device,
        )
        return "  ".join(filter(None, parts))

    @property
    def details(self) -> list[str]:
        """What is wrong, where, and why."""
        message = "\n".join(self.message.splitlines()[:MAX_MESSAGE_LINES])
        lines = (
            f"{_KIND_WORDS.get(self.kind, self.kind.replace('_', ' '))}: {message}",
            self.map and self.map.summary,
            self.hint,
            self.saved and f"Its arrays are in {self.saved}",
        )
        return [line for line in lines if line]

    def __str__(self) -> str:
        body = "\n".join([*self.details, self.reproduce])
        return f"{self.headline}\n{textwrap.indent(body, '  ')}"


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
    # What the kernel printed, where one case was asked for.
    printed: str = ""
    # From the emulator: each line's traffic at the kernel's own sizes, and findings that are
    # harmless or allowed.
    lines: list[LineTraffic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Whether `max_time` left out some of its cases.
    partial: bool = False
    # False if its values were only compared with the default configuration's.
    independent_reference: bool = True

    @classmethod
    def of(cls, result: "JobResult", device: str, is_one_case: bool) -> "Check":
        problem, configuration = result.job.problem, result.job.configuration
        return cls(
            kernel=problem.spec.name,
            variant=configuration.variant,
            parameters=configuration.parameters,
            dtype=problem.dtype,
            options=problem.options,
            device=device,
            sanitizer=result.sanitizer,
            cases=len(result.outcomes),
            failed_cases=len(result.failures),
            seconds=round(result.seconds, 3),
            printed=result.outcomes[0].printed if is_one_case and result.outcomes else "",
            lines=result.traffic,
            notes=result.notes,
            partial=bool(result.left_out),
            independent_reference=problem.spec.has_independent_reference,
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
class Unreached:
    """A line of a kernel that no case on the emulator ran."""

    kernel: str
    variant: str
    file: str
    line: int
    text: str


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
    # The devices on which cases were emulated.
    emulated: list[str] = field(default_factory=list)
    unreached: list[Unreached] = field(default_factory=list)
    # False if that is so for any of the checks.
    independent_reference: bool = True

    @property
    def reference_caveat(self) -> str:
        """Empty if every kernel had an independent reference."""
        kernels = [check.kernel for check in self.checks if not check.independent_reference]
        return without_reference(kernels) if kernels else ""

    def add(self, other: "VerifyResult") -> None:
        self.cases += other.cases
        self.devices |= other.devices
        self.independent_reference &= other.independent_reference
        for name, items in vars(other).items():
            if isinstance(items, list):
                getattr(self, name).extend(items)
        self.passed = self.cases > 0 and not self.failures and not self.unchecked

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [f"FAIL {failure}" for failure in self.failures]
        lines += [f"UNCHECKED {lost.device}: {lost.reason}" for lost in self.unchecked]
        if self.passed:
            lines = [
                f"PASSED: {self.cases:,} cases{', emulated' if self.emulated else ''}",
                *(f"WARN {warning}" for warning in self.warnings),
            ]
        elif not lines:
            lines = ["Nothing could be checked.", *dict.fromkeys(s.reason for s in self.skipped)]
        return "\n".join(filter(None, [*lines, self.reference_caveat]))

    # It is what pytest shows of a failed assertion.
    __repr__ = __str__
