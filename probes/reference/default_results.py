"""The default configuration's results for a case, and how much rounding could move them."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.status import KernelFault
from gputool.probes.plan.values import Case
from gputool.probes.reference.default_runs import DefaultLaunch, DefaultRunner
from gputool.probes.reference.expectation import DEPTH_MARGIN, Call, Expectation
from gputool.probes.reference.nudging import FIRST_SHARE, SATURATED, SHARE_STEP, float_fields
from gputool.spec.dtypes import rows_of, type_of
from gputool.spec.plan import Arrays

# Far above the kernel's own rounding, which would otherwise be taken for a response to it.
NUDGE = 2.0**-10
NUDGED_RUNS = 6
# What differs between identical runs is taken off so many times, so that a race earns no bound.
IDENTICAL_RUNS, UNSTEADY_FACTOR = 2, 4
# Terms round either way if they vary by so many roundings of their sum. A sample tells that.
VARIED_ROUNDINGS, LEAST_SAMPLE, SAMPLE = 64, 64, 4096
Change = Callable[[NDArray[Any]], NDArray[Any]]


class DefaultResults(Expectation):
    """For `reference: default`. If the default did not run to its end, `fault` says why."""

    def __init__(
        self,
        case: Case,
        call: Call,
        expect: Callable[[Case], Expectation],
        runner: DefaultRunner,
        is_chosen: bool,
    ) -> None:
        super().__init__(case, call, expect)
        self._runner = runner
        self.launch: DefaultLaunch | None = None
        self.fault: KernelFault | None = None
        # The default's own checked runs of this case, by their conditions. The harness fills it.
        self.checked_runs: dict[object, Any] = {}
        try:
            self.launch = runner.launch_for(case, is_chosen)
            variant = case.problem.spec.variants[self.launch.configuration.variant]
            self.own_tolerance = variant.tolerance
            self.want, self.cost = runner.run(self.launch, self.inputs)
        except KernelFault as fault:
            self.fault = fault.with_traceback(None)

    def without_values(self) -> Expectation:
        """The inputs alone, for when the default's results are not to be trusted."""
        bare = copy.copy(self)
        bare.want = {}
        return bare

    @functools.cached_property
    def own_errors(self) -> None:
        """They cannot be known without a wider type."""

    @functools.cached_property
    def limits(self) -> None:
        """The numbers that stand in for infinities do not fit the kernel's types."""

    @functools.cached_property
    def declared_scale(self) -> Arrays | None:
        """Failing an `error_scale`, the RMS change for a unit relative change of the inputs."""
        if self.case.problem.spec.error_scale:
            return super().declared_scale
        rows = [row for array in self.case.problem.arrays for row in rows_of(array.dtype)]
        nudge = max([NUDGE, *(float(row.info.eps) for row in rows if row.is_float)])
        rng = self.case.random("nudges")

        def nudged(field: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(field * (1 + nudge * math.sqrt(3) * rng.uniform(-1, 1, field.shape)))

        if not self.float_inputs:
            return {name: np.zeros(want.size) for name, want in self.want.items()}
        moved = self._rms_change(nudged, NUDGED_RUNS)
        unsteady = self._rms_change(lambda field: field, IDENTICAL_RUNS)
        return {
            name: np.maximum(moved[name] - UNSTEADY_FACTOR * unsteady[name], 0) / nudge
            for name in moved
        }

    def may_drift(self, step: float) -> bool:
        """Inputs may be the same in every case, so a dropped term must not pass for drift."""
        fields = [field for field in self.float_inputs if field.size >= LEAST_SAMPLE]
        for field in fields:
            sample = field.flat[:: max(field.size // SAMPLE, 1)].astype(np.float64)
            is_varied = sample.std() > VARIED_ROUNDINGS * step * np.sqrt(np.mean(sample**2))
            if not is_varied or 2 * np.unique(sample).size < sample.size:
                return True
        return not fields

    def depth_at(self, name: str, places: NDArray[Any], draws: int) -> float:
        """Halves a share of the inputs, and sees what share of these outputs follows.

        NaN would show more surely, but a kernel may rightly crash or hang on it.
        """
        rng, share = self.case.random("depth"), FIRST_SHARE
        want, total = self.want[name][places], sum(field.size for field in self.float_inputs)

        def halved(field: NDArray[Any]) -> NDArray[Any]:
            return np.where(rng.random(field.shape) < share, field / 2, field)

        with contextlib.suppress(KernelFault):
            while share * total >= 8:
                runs = (self._run_on(halved)[name][places] for _ in range(draws))
                followed = sum(float(np.mean(got != want)) for got in runs) / draws
                if followed < SATURATED:
                    return DEPTH_MARGIN * -math.log1p(-followed) / share
                share /= SHARE_STEP
            return math.inf
        return 0.0

    def _rms_change(self, change: Change, runs: int) -> Arrays:
        """Of each output. Inputs that the kernel cannot take add nothing."""
        norms = {name: np.zeros(want.size) for name, want in self.want.items()}
        with contextlib.suppress(KernelFault), np.errstate(all="ignore"):
            for _ in range(runs):
                for name, got in self._run_on(change).items():
                    gap = np.subtract(got, self.want[name], dtype=np.float64)
                    norms[name] = np.hypot(norms[name], np.where(np.isfinite(gap), gap, 0))
        return {name: norm / math.sqrt(runs) for name, norm in norms.items()}

    def _run_on(self, change: Change) -> Arrays:
        """The outputs, once each finite float of the inputs is changed within its range."""
        assert self.launch
        problem, inputs = self.case.problem, {name: x.copy() for name, x in self.inputs.items()}
        for argument in (item for item in problem.array_arguments if item.name in inputs):
            for field in float_fields([inputs[argument.name]]):
                with np.errstate(all="ignore"):
                    wide = field.astype(np.float64)
                    changed = np.clip(change(wide), *type_of(field).limits).astype(field.dtype)
                    low, high = problem.domain(argument) or (-math.inf, math.inf)
                    stored = changed.astype(np.float64)
                    is_allowed = np.isfinite(wide) & (stored >= low) & (stored <= high)
                field[...] = np.where(is_allowed, changed, field)
        return self._runner.run(self.launch, inputs)[0]
