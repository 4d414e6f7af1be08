"""Checks a configuration at the largest sizes that its kernel declares, where no case can go."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from gputool.devices.capacity import check_block, check_grid
from gputool.devices.checking import Method
from gputool.devices.observations import Observation
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.session import Session
from gputool.messages.errors import UsageError
from gputool.probes.harness import Harness
from gputool.probes.outcome import Outcome
from gputool.probes.plan.cases import Job, Settings, Sizing
from gputool.probes.plan.sizes import SizeChooser
from gputool.probes.plan.values import Case
from gputool.source.line_marks import quote_lines
from gputool.spec.conditions import Conditions, Twist
from gputool.spec.plan import Plan, assignments
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem

# A signed offset of 32 bits can overflow from the first of these on, and an unsigned one from the
# second. The last is more than any card holds.
SIGNED_BYTES, UNSIGNED_COUNT, MOST_BYTES = 2**31, 2**32, 2**38
# The most elements of an integer array that are really filled.
MOST_FILLED = 2**24
_WIDEN = "Compute offsets in 64 bits, or lower `max`."


class NotChecked(Exception):
    """Why the largest sizes could not be run."""


class LargestSizes:
    def __init__(self, harness: Harness, job: Job, settings: Settings) -> None:
        self._harness, self._job, self._settings = harness, job, settings
        self._device = harness.worker.device
        rules = job.problem.spec.sizes
        self._limits = {name: rule.max for name, rule in rules.items() if rule.max is not None}

    @functools.cached_property
    def _shapes(self) -> SizeChooser:
        return self._job.shapes(self._device.facts, self._settings.seed)

    def _case(self, problem: Problem) -> Case:
        scalars = {**problem.scalar_choices()[0], **self._settings.scalars}
        return Case(problem, "normal", scalars, self._settings.seed)

    def _plan(self, problem: Problem) -> Plan | None:
        """None where the kernel is not defined for these sizes."""
        try:
            scalars = self._case(problem).scalars
            return make_plan(problem, self._job.configuration, self._device.facts, scalars)
        except UsageError:
            return None

    def _problems(self) -> Iterator[Problem]:
        """Each size at its `max`, and then all of them."""
        if not self._limits:
            return
        if self._job.sizing is Sizing.GIVEN:
            yield self._job.problem
            return
        for name, limit in self._limits.items():
            yield self._shapes.nearest({name: limit})
        yield self._shapes.nearest(self._limits)

    def check_geometry(self) -> Outcome | None:
        for problem in self._problems():
            refusal = self._refusal(problem)
            if refusal and not any(map(self._refusal, self._shapes.smallest())):
                message = (
                    f"a card cannot launch it at {assignments(problem.shown_sizes)}: {refusal}. "
                    "Change the launch, or lower `max`."
                )
                return Outcome(self._case(problem), Status.PAST_LIMIT, message, is_final=True)
        return None

    def _refusal(self, problem: Problem) -> str | None:
        """A block that is too large only rules out one configuration, if there are others."""
        if (plan := self._plan(problem)) is None:
            return None
        is_alone = all(len(values) == 1 for values in self._job.variant.parameters.values())
        try:
            for launch in plan.launches:
                check_grid(launch, self._device)
                if is_alone and self._device.kind == "gpu":
                    check_block(launch, self._device)
        except KernelFault as refusal:
            return refusal.message
        return None

    def check_offsets(self) -> Outcome | None:
        """Raises NotChecked. A run at the usual sizes shows whether zeros suit the kernel."""
        if self._harness.method is not Method.OBSERVATION or not (largest := self._largest()):
            return None
        problem, plan = largest
        if problem.spec.inputs or problem.spec.precondition or problem.given:
            raise NotChecked("its inputs cannot be made up")
        usual = self._usual()
        if not (usual_plan := self._plan(usual)):
            raise NotChecked("it is not defined for smaller sizes")
        try:
            usual_reach = self._run(usual, usual_plan).reach
        except KernelFault as fault:
            raise NotChecked(f"its outermost blocks cannot run alone ({fault})") from None
        case = dataclasses.replace(self._case(problem), twist=Twist.FAR_BLOCKS)
        try:
            reach = self._run(problem, plan).reach
        except KernelFault as fault:
            if fault.status is not Status.BAD_ACCESS:
                raise NotChecked(fault.message) from None
            advice = f"The same blocks stay in bounds at smaller sizes. {_WIDEN}"
            message = quote_lines(f"{fault.message}\n{advice}", plan.program.text)
            return Outcome(case, fault.status, message, is_final=True)
        pairs = zip(plan.arrays, usual_plan.arrays, strict=True)
        for array, smaller in sorted(pairs, key=lambda pair: pair[0].role != "out"):
            reached, wraps_at = reach[array.name], UNSIGNED_COUNT * np.dtype(array.dtype).itemsize
            falls_short = array.nbytes > SIGNED_BYTES and reached <= min(
                wraps_at, 0.9 * array.nbytes
            )
            if falls_short and usual_reach[array.name] == smaller.nbytes:
                message = (
                    f"the outermost blocks reach only byte {reached:,} of the {array.nbytes:,} of "
                    f"{array.name}, and reach its end at smaller sizes. A 32-bit offset or count "
                    f"seems to overflow. {_WIDEN}"
                )
                status = Status.TOO_FRAGILE if self._settings.strict else Status.FRAGILE
                if array.role == "out" and 2 * reached <= array.nbytes:
                    status = Status.NEVER_WRITTEN
                return Outcome(case, status, message, is_final=True)
        return None

    def _usual(self) -> Problem:
        rules = self._job.problem.spec.sizes
        return self._shapes.nearest({name: rule.default for name, rule in rules.items()})

    def _largest(self) -> tuple[Problem, Plan] | None:
        """Of those that a card could hold, if an offset into it can overflow."""
        problems = list(self._problems())
        if not problems:
            return None
        problem, sizes = problems[-1], dict(problems[-1].sizes)
        for _ in range(64 * len(self._limits)):
            plan = self._plan(problem)
            if plan and sum(array.nbytes for array in plan.arrays) <= MOST_BYTES:
                is_long = max(array.nbytes for array in plan.arrays) > SIGNED_BYTES
                return (problem, plan) if is_long else None
            longest = max(self._limits, key=sizes.__getitem__)
            sizes[longest] = max(sizes[longest] // 2, 1)
            problem = self._shapes.nearest(sizes)
        return None

    def _run(self, problem: Problem, plan: Plan) -> Observation:
        plan = dataclasses.replace(plan, conditions=Conditions(Twist.FAR_BLOCKS))
        worker, limit_s = self._harness.worker, self._settings.effort.far_blocks_s
        try:
            worker.call(Session.run_sparsely, plan, _fills(problem, plan), limit_s)
        finally:
            observation = worker.observation(keeps_variables=False)
        assert observation
        return observation


def _fills(problem: Problem, plan: Plan) -> dict[str, int]:
    """An integer may be an index, so it gets the top of its range. All else is zero."""
    fills, arrays = {}, {array.name: array for array in plan.arrays}
    for argument in problem.array_arguments:
        array, domain = arrays.get(argument.name), problem.domain(argument)
        if not (array and domain) or array.role == "out" or np.dtype(array.dtype).kind not in "iu":
            continue
        if array.span <= MOST_FILLED:
            fills[array.name] = math.floor(min(domain[1], np.iinfo(array.dtype).max))
        elif not domain[0] <= 0 <= domain[1]:
            raise NotChecked(f"{array.name} is too large to fill")
    return fills
