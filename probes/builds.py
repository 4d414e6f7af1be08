"""Checks that configurations build for GPUs, and notes what each would take of one."""

import dataclasses
import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gputool.devices.machine import allowed_cores
from gputool.devices.protocol import DeviceInfo
from gputool.devices.resources import Resources
from gputool.devices.status import KernelFault, Status
from gputool.devices.suitability import default_of
from gputool.devices.targets import OWN_COMPILERS, build_plan, vendors_compiler
from gputool.devices.worker.child import announce
from gputool.devices.worker.concurrency import side_by_side
from gputool.devices.worker.supervisor import Supervisor, call_in_child
from gputool.messages.errors import DeviceError, UsageError
from gputool.probes.plan.subjects import plan_for
from gputool.probes.plan.suiting import first_suited
from gputool.probes.plan.values import Case
from gputool.probes.report import Skip
from gputool.spec.model import Configuration
from gputool.spec.plan import Plan, Value
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.space import EmptySpace, Space

BUILD_LIMIT_S = 600.0
MAX_COMPILERS = 16


@dataclass(frozen=True)
class Build:
    kernel: str
    arch: str
    variant: str
    parameters: Mapping[str, Value]
    dtype: str
    options: Mapping[str, Value]
    # ok, build_failed, or invalid where it needs more than the architecture has.
    status: str
    registers: int | None = None
    spill_bytes: int | None = None
    shared_bytes: int | None = None
    occupancy: float | None = None
    blocks_per_sm: int | None = None
    reason: str | None = None
    notes: Sequence[str] = ()


@dataclass
class BuildResult:
    results: list[Build] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    # For each architecture that a compiler other than Triton's built for.
    compilers: dict[str, str] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return bool(self.results) and all(result.status == "ok" for result in self.results)

    def __bool__(self) -> bool:
        return self.passed


Order = tuple[Problem, Configuration, DeviceInfo]
# Builds done, and builds in all.
Progress = Callable[[int, int], None]


def _orders(request: Request, target: DeviceInfo, skipped: list[Skip]) -> Iterator[Order]:
    variants = [v for v in request.variants if set(request.held) <= set(v.parameters)]
    if not variants:
        raise UsageError(
            f"{request.spec.name}: no variant has all of {', '.join(request.parameters)}."
        )
    # Those for other kinds of device are only worth a word if there is nothing else.
    for variant in [
        variant for variant in variants if target.runs(variant.language.name)
    ] or variants:
        try:
            if isinstance(found := first_suited(request, variant, target), Problem):
                space = Space(found, variant, target.facts, request.parameters)
                yield found, default_of(space, found, target), target
                continue
        except EmptySpace as error:
            found = str(error)
        skipped.append(Skip(request.spec.name, f"variant {variant.name} for {target.id}", found))


def _in_child(plan: Plan, target: DeviceInfo) -> tuple[Resources | None, Sequence[str]]:
    announce(BUILD_LIMIT_S, "build")
    return build_plan(plan, target)


def _build(compiler: Supervisor, order: Order) -> Build:
    problem, chosen, target = order
    named = (problem.spec.name, target.id, chosen.variant, chosen.parameters)
    blank = Build(*named, problem.dtype, problem.options, "ok")
    try:
        plan = plan_for(Case(problem), chosen, target)
        resources, notes = compiler.call(BUILD_LIMIT_S, _in_child, plan, target)
    except KernelFault as fault:
        if fault.status is Status.MACHINE_FAILED:
            raise DeviceError(f"{problem.spec.name} could not be built: {fault}.") from None
        if fault.status is Status.MISMATCHED:
            raise UsageError(f"{problem.spec.variants[chosen.variant].where}{fault}") from None
        status = "invalid" if fault.status.trial_status == "invalid" else "build_failed"
        return dataclasses.replace(blank, status=status, reason=fault.message)
    return dataclasses.replace(blank, notes=notes, **(vars(resources) if resources else {}))


def build_orders(orders: Sequence[Order], progress: Progress | None = None) -> list[Build]:
    """In child processes, as a compiler can crash."""
    waiting: queue.SimpleQueue[tuple[int, Order] | None] = queue.SimpleQueue()
    count, done = min(len(orders), allowed_cores(), MAX_COMPILERS), dict[int, Build]()
    for item in (*enumerate(orders), *[None] * count):
        waiting.put(item)

    def work(_: int) -> None:
        with Supervisor() as compiler:
            for i, order in iter(waiting.get, None):
                done[i] = _build(compiler, order)
                if progress:
                    progress(len(done), len(orders))

    side_by_side(work, range(count))
    return [done[i] for i in range(len(orders))]


def build_all(
    requests: Sequence[Request], targets: Sequence[DeviceInfo], progress: Progress | None
) -> BuildResult:
    result, orders = BuildResult(), list[Order]()
    for request in requests:
        skipped = list[Skip]()
        if (
            not (
                orders_of_request := [
                    order for t in targets for order in _orders(request, t, skipped)
                ]
            )
            and len(requests) == 1
        ):
            reasons = "; ".join(dict.fromkeys(skip.reason.rstrip(".") for skip in skipped))
            raise UsageError(f"{request.spec.name} has nothing to build: {reasons}.")
        orders += orders_of_request
        result.skipped += skipped
    for problem, chosen, target in orders:
        language = problem.spec.variants[chosen.variant].language
        if language.name not in OWN_COMPILERS and target.id not in result.compilers:
            result.compilers[target.id] = call_in_child(BUILD_LIMIT_S, vendors_compiler, target)
    result.results = build_orders(orders, progress)
    return result
