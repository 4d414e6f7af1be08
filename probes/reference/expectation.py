"""The right answer for a case, and how much rounding could move it."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.status import Status
from gputool.messages.errors import UsageError
from gputool.probes.plan.forecast import Cost
from gputool.probes.plan.values import Case, make_inputs
from gputool.probes.reference import nudging
from gputool.probes.reference.child import Invocation, complaint_of, inputs_from, outputs_of
from gputool.spec.dtypes import type_of
from gputool.spec.plan import Arrays
from gputool.spec.problem import Problem
from gputool.spec.schema import Tolerance

# Runs a task in the reference's process, on a user's function and further arguments.
Call = Callable[..., tuple[Any, Cost]]
# Up to this size, what is learnt of the whole output is kept for other configurations.
KEPT_ELEMENTS = 2**17
ORDINARY_ELEMENTS = 2**12
# With fewer outputs than this, the share that follows a NaN says little.
MEASURABLE_OUTPUTS = 64
# A measured depth is a mean over the elements, and rough.
DEPTH_MARGIN = 4


class Expectation:
    """A case's inputs, and each field of the reference's outputs, flat. A `check` has none."""

    def __init__(self, case: Case, call: Call, expect: Callable[[Case], "Expectation"]) -> None:
        self.case, self._call, self._expect = case, call, expect
        problem = case.problem
        self.inputs = make_inputs(case)
        if generator := problem.spec.inputs:
            keywords = {**problem.names, "rng": case.random("inputs"), "case": case.pattern}
            self.inputs, _ = call(inputs_from, generator, keywords, self.inputs)
            self.inputs |= problem.given.arrays if problem.given else {}
        views = {a.name: a.view(self.inputs[a.name]) for a in problem.arrays if a.role != "out"}
        self._invocation = Invocation.of(problem, case.scalars, views)
        self.want: Arrays = {}
        self.cost = Cost()
        # Set where `want` comes from a kernel, which rounds as much as the one that is judged.
        self.own_tolerance: Tolerance | None = None
        if problem.spec.reference:
            self.want, self.cost = call(outputs_of, problem.spec.reference, self._invocation)
        self._spreads: dict[object, NDArray[Any]] = {}
        # By the outputs that were judged, and how.
        self.verdicts: dict[object, tuple[Status, str]] = {}
        self._depths: dict[str, float] = {}

    def complaint(self, outputs: Arrays) -> str:
        check = self.case.problem.spec.check
        said, self.cost = self._call(complaint_of, check, self._invocation, outputs)
        return str(said)

    @functools.cached_property
    def float_inputs(self) -> list[NDArray[Any]]:
        return nudging.float_fields(self.inputs.values())

    @functools.cached_property
    def largest_input(self) -> float:
        return max(map(largest_finite, self.float_inputs), default=0.0)

    def usual_magnitude(self, name: str) -> float:
        """How large this output is on ordinary values, scaled up if these inputs are larger."""
        largest = largest_finite(self.want[name])
        with contextlib.suppress(UsageError):
            problem = _ordinary(self.case.problem).under(self.case.problem.parameters)
            usual = self._expect(Case(problem, scalars=self.case.scalars))
            factor = max(1, self.largest_input / usual.largest_input if usual.largest_input else 1)
            if name in usual.want:
                return max(largest, factor * largest_finite(usual.want[name]))
        return largest

    @functools.cached_property
    def own_errors(self) -> Arrays | None:
        """The error of the reference itself when it computes as narrowly as a kernel."""
        if all(row.computed_in is row.widened for row in map(type_of, self.float_inputs)):
            return None
        try:
            got, _ = self._call(
                outputs_of, self.case.problem.spec.reference, self._invocation, False
            )
        except UsageError:
            # It was promised float64, and may insist.
            return None
        with np.errstate(invalid="ignore"):
            return {
                k: np.abs(np.subtract(got[k], v, dtype=np.float64)) for k, v in self.want.items()
            }

    @functools.cached_property
    def limits(self) -> Arrays | None:
        """What the outputs tend to as inputs approach their infinities. None if there are none."""
        if any(np.isinf(field).any() for field in self.float_inputs):
            reference, rng = self.case.problem.spec.reference, self.case.random("limits")
            with contextlib.suppress(UsageError):
                found: Arrays = self._call(nudging.limits, reference, self._invocation, rng)[0]
                return found
        return None

    def may_drift(self, step: float) -> bool:
        """Whether a sum that rounds by this share of a term may always round the same way."""
        return True

    def measured_depth(self, name: str) -> float:
        """How many inputs feed one element of an output. Infinite where that cannot be told."""
        if name not in self._depths:
            finite = np.isfinite(self.want[name])
            is_measurable = np.count_nonzero(finite) >= MEASURABLE_OUTPUTS
            self._depths[name] = (is_measurable and self.depth_at(name, finite, 1)) or math.inf
        return self._depths[name]

    def depth_at(self, name: str, places: NDArray[Any], draws: int) -> float:
        """The same for some of its elements. 0 if no NaN reaches them."""
        task = (self._invocation, name, places, draws, self.case.random("depth"))
        with contextlib.suppress(UsageError):
            found, _ = self._call(
                nudging.inputs_per_output, self.case.problem.spec.reference, *task
            )
            return DEPTH_MARGIN * float(found)
        return 0.0

    @functools.cached_property
    def declared_scale(self) -> Arrays | None:
        function = self.case.problem.spec.error_scale
        return self._call(outputs_of, function, self._invocation)[0] if function else None

    def sensitivity(
        self, name: str, places: NDArray[np.intp], enough: NDArray[Any], **how: Any
    ) -> NDArray[Any]:
        """See `nudging.spread`, whose remaining keywords are `how`."""
        problem, want = self.case.problem, self.want[name]
        is_kept, key = problem.elements <= KEPT_ELEMENTS, (name, *how.values())
        if not (is_kept and key in self._spreads):
            where = slice(None) if is_kept else places
            task = functools.partial(
                nudging.spread,
                domains={
                    argument.name: problem.domain(argument) for argument in problem.array_arguments
                },
                enough=None if is_kept else enough,
                rng=self.case.random("nudges"),
                **how,
            )
            reference = problem.spec.reference
            self._spreads[key], _ = self._call(
                task, reference, self._invocation, name, where, want[where]
            )
        return self._spreads[key][places] if is_kept else self._spreads.pop(key)


def _ordinary(problem: Problem) -> Problem:
    """The same problem with some thousands of elements, or as near to that as is known to work."""
    rules, defaults = (
        problem.spec.sizes,
        Problem.create(problem.spec, problem.dtype, problem.options),
    )
    free = [name for name, rule in rules.items() if rule.verify_up_to is None]
    side = 2 ** round(math.log2(ORDINARY_ELEMENTS) / max(len(free), 1))
    extents = {name: max(rules[name].min, min(side, rules[name].max or side)) for name in free}
    for candidate in (defaults.resized(extents), defaults):
        with contextlib.suppress(UsageError):
            candidate.check()
            if candidate.elements <= KEPT_ELEMENTS:
                return candidate
    return problem


def largest_finite(array: NDArray[Any]) -> float:
    array = array.astype(np.float32) if array.dtype.isbuiltin != 1 else array
    finite = np.isfinite(array)
    return max(
        float(array.max(where=finite, initial=0)), -float(array.min(where=finite, initial=0))
    )
