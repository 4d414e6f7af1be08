"""Runs references in a process of their own, where they can hang, crash and print harmlessly."""

import functools
import logging
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.supervisor import Supervisor
from gputool.messages.errors import MAX_SECONDS, UsageError
from gputool.probes.plan.forecast import Cost
from gputool.probes.plan.values import Case
from gputool.probes.reference import child
from gputool.probes.reference.default_results import DefaultResults
from gputool.probes.reference.default_runs import DefaultRunner
from gputool.probes.reference.expectation import Expectation
from gputool.spec.languages.python.functions import PythonFunction
from gputool.spec.problem import Problem

CACHED_ELEMENTS, CACHED_CASES = 2**17, 256
# A function's first call may import and compile a great deal.
FIRST_CALL_S = 120.0
# Time in references after which the user is told what is going on.
PATIENCE_S = 3.0
# One that passes its limit after being this many times quicker on as much data is stuck, not slow.
STUCK_FACTOR = 10
MOST_CALLS = 32
_log = logging.getLogger(__name__)


class OutOfReach(UsageError):
    """The reference needs too much time or memory for a case."""


class Oracle:
    """Any thread may ask it. The calls take turns, as a reference need not be thread-safe."""

    def __init__(
        self, device: DeviceInfo, is_started: bool = True, timeout: float | None = None
    ) -> None:
        """Unless it `is_started` on entry, its process starts at the first call.

        `timeout` is the user's limit on a launch, for `reference: default`.
        """
        self._defaults = DefaultRunner(device, timeout)
        self._is_started = is_started
        # Idle threads spin, and would take cores from a CPU device.
        pools = ("OPENBLAS", "MKL", "OMP") if device.hardware == "cpu" else ()
        self._process = Supervisor({f"{pool}_NUM_THREADS": "1" for pool in pools})
        self._turn = threading.RLock()
        self._small = functools.lru_cache(CACHED_CASES)(self._expect)
        # For each function, the least time that it has taken on each number of elements.
        self._quickest: dict[PythonFunction, dict[int, float]] = defaultdict(dict)
        self._too_slow_from: dict[PythonFunction, int] = {}
        self._unreported_s = 0.0
        self._kept: dict[Case, Expectation] = {}
        self._ahead = ThreadPoolExecutor(1)
        self._prepared: dict[object, Future[Expectation]] = {}

    def __enter__(self) -> Self:
        if self._is_started:
            self._process.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._ahead.shutdown(cancel_futures=True)
        self._defaults.close()
        self._prepared.clear()
        self._small.cache_clear()
        self._kept.clear()

    def cancel(self) -> None:
        """May be called from another thread. Calls raise Cancelled from then on."""
        self._process.close()
        self._defaults.cancel()

    def expect(self, case: Case, limit_s: float | None = None) -> Expectation:
        """Small cases are kept, since many configurations share them."""
        if case in self._kept:
            return self._kept[case]
        if case.problem.elements > CACHED_ELEMENTS:
            return self._expect(case, limit_s)
        if prepared := self._prepared.pop((case, limit_s), None):
            return prepared.result()
        return self._expect_small(case, limit_s)

    def _expect_small(self, case: Case, limit_s: float | None) -> Expectation:
        # Two workers often come to one case together, and the second should find it done.
        with self._turn:
            return self._small(case, limit_s)

    def prepare(self, case: Case, limit_s: float | None) -> None:
        """Starts on a small case. Whatever goes wrong is raised once that is expected."""
        if case.problem.elements <= CACHED_ELEMENTS and (case, limit_s) not in self._prepared:
            self._prepared[case, limit_s] = self._ahead.submit(self._expect_small, case, limit_s)

    def keep(self, case: Case) -> Expectation:
        """For a case that is run over and over, whatever its size."""
        return self._kept.setdefault(case, self.expect(case))

    def release(self) -> None:
        """Lets go of every case that it was told to keep."""
        self._kept.clear()

    def holds(self, case: Case) -> bool:
        return case in self._kept

    def _expect(self, case: Case, limit_s: float | None) -> Expectation:
        call = functools.partial(self._in_turn, case, limit_s)
        if case.problem.spec.has_independent_reference:
            return Expectation(case, call, self.expect)
        # A large case gets as long as a size that the user chose, in case the default is slow.
        is_chosen = limit_s is None or case.problem.elements > CACHED_ELEMENTS
        return DefaultResults(case, call, self.expect, self._defaults, is_chosen)

    def _in_turn(self, *arguments: Any) -> tuple[Any, Cost]:
        with self._turn:
            return self._call(*arguments)

    def _call(
        self,
        case: Case,
        limit_s: float | None,
        task: Callable[..., Any],
        function: PythonFunction,
        *arguments: Any,
    ) -> tuple[Any, Cost]:
        problem, quickest = case.problem, self._quickest[function]
        too_slow = OutOfReach(f"the reference takes over {limit_s or 0:g} s from this size on")
        if limit_s and problem.elements >= self._too_slow_from.get(function, sys.maxsize):
            raise too_slow
        seconds = max(limit_s, 0 if quickest else FIRST_CALL_S) if limit_s else MAX_SECONDS
        # A task with settings of its own calls the function many times.
        seconds *= MOST_CALLS if limit_s and isinstance(task, functools.partial) else 1
        culprit = f"{function.where}: {function.name}"
        work, start = functools.partial(task, function, *arguments), time.monotonic()
        try:
            self._process.waiting = functools.partial(self._report, function, problem, start)
            watched = problem.elements >= 2**10
            result, cost = self._process.call(seconds, child.measured, work, watched)
        except KernelFault as fault:
            result = None
            if fault.status is Status.STALLED:
                before = [taken for size, taken in quickest.items() if size >= problem.elements]
                if quickest and min(before, default=seconds) * STUCK_FACTOR > seconds:
                    self._too_slow_from[function] = problem.elements
                    raise too_slow from None
                stuck = f"did not return within {seconds:g} s for {problem}, case {case.name}"
                raise UsageError(f"{culprit} {stuck}. Look for a loop that never ends.") from None
            if fault.status is not Status.MACHINE_FAILED:
                raise self._crash(function, case, fault) from None
        except UsageError:
            self._pass_on_output()
            raise
        self._pass_on_output()
        if result is None:
            raise OutOfReach("the reference ran out of memory")
        quickest[problem.elements] = min(cost.seconds, quickest.get(problem.elements, seconds))
        self._unreported_s += cost.seconds
        return result, cost

    def _crash(self, function: PythonFunction, case: Case, fault: KernelFault) -> UsageError:
        line = re.search(rf'"{re.escape(str(function.path))}", (line \d+)', self._process.log())
        cause = fault.message.removeprefix("the worker ").partition(":")[0]
        place = f"{function.path}, {line[1]}" if line else function.path
        return UsageError(
            f"{function.where}: {function.name} crashed ({place}): its process {cause}, for "
            f"{case.problem}, case {case.name}. The fault is in that function, not in the kernel."
        )

    def _pass_on_output(self) -> None:
        if printed := self._process.log():
            sys.stderr.write(printed)

    def _report(self, function: PythonFunction, problem: Problem, start: float) -> None:
        if self._unreported_s + (taken := time.monotonic() - start) > PATIENCE_S:
            self._unreported_s = -taken
            _log.info(f"waiting for the reference {function.name}: {taken:.0f} s on {problem}")
