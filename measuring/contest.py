"""Times several plans against each other."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from gputool.devices.status import KernelFault
from gputool.devices.worker.arena import Region
from gputool.devices.worker.handle import Worker
from gputool.measuring.sampler import StoppingRule, sample, sample_plan
from gputool.probes.harness import Harness
from gputool.probes.judge import guards
from gputool.probes.plan.subjects import Subject, as_computed, plan_for
from gputool.probes.plan.values import Case
from gputool.probes.reference.expectation import Expectation
from gputool.spec.plan import Plan, Program

# A library's idle threads spin for about a tenth of a second, and would slow what is timed next.
SPIN_DOWN_S = 0.15
# One contender's turn in a round: long enough to warm the caches, short enough that all see the
# same state of the machine.
TURN = StoppingRule(at_least=1, at_most=20, seconds=0.03)
# A contender that is this many times slower than the first gets only so many turns.
FAR_BEHIND, TURNS_WHEN_BEHIND = 10, 2
_NO_PLAN = Plan(Program("", "", ()), (), {}, ())


def load_inputs(worker: Worker, plan: Plan, expectation: Expectation) -> list[Region]:
    arrays = tuple(array for array in plan.arrays if array.role != "scratch")
    regions = worker.arena.lay_out(arrays, guards.guard_bytes(worker.device))
    guards.stage(worker.arena.memory, regions, expectation)
    worker.upload(regions)
    return regions


@dataclass
class Contender:
    worker: Worker
    plan: Plan
    # Has the inputs.
    expectation: Expectation
    # The samples of each round.
    rounds: list[list[float]] = field(default_factory=list)
    fault: KernelFault | None = None

    @classmethod
    def of(cls, harness: Harness, case: Case, subject: Subject) -> "Contender":
        """For one that is known to be right."""
        plan = plan_for(case, subject, harness.worker.device)
        return cls(harness.worker, plan, harness.oracle.keep(as_computed(case, subject)))

    @classmethod
    def checked(cls, harness: Harness, case: Case, subject: Subject, limit_s: float) -> "Contender":
        """Runs it once. It has a `fault` unless that came out right."""
        expectation = harness.oracle.keep(as_computed(case, subject))
        outcome = harness.run(case, subject, limit_s)
        if outcome.status.is_right:
            return cls.of(harness, case, subject)
        prefix = "its result is wrong: " if outcome.status.trial_status == "wrong" else ""
        status = outcome.failed_default[1].status if outcome.failed_default else outcome.status
        fault = KernelFault(status, prefix + outcome.message)
        return cls(harness.worker, _NO_PLAN, expectation, fault=fault)

    @property
    def samples(self) -> list[float]:
        return [sample for samples in self.rounds for sample in samples]

    def is_far_behind(self, other: "Contender") -> bool:
        if len(self.rounds) < TURNS_WHEN_BEHIND or not other.rounds:
            return False
        return min(map(min, self.rounds)) > FAR_BEHIND * max(other.rounds[-1])


def time_in_turn(
    contenders: Sequence[Contender], rounds: StoppingRule, limit_s: float, turn: StoppingRule = TURN
) -> None:
    """Round after round, so that drift in the machine hits each alike."""
    loaded: dict[Worker, Expectation] = {}
    order = deque(contenders)

    def take_turn(contender: Contender) -> None:
        worker, plan, last = contender.worker, contender.plan, contender.samples[-1:]
        # A short kernel is warmed again, since the others have pushed it out of the caches.
        is_loaded = loaded.get(worker) is contender.expectation
        warm = not is_loaded or not last or last[0] < turn.seconds * 1e3
        try:
            if not is_loaded:
                load_inputs(worker, plan, contender.expectation)
                loaded[worker] = contender.expectation
            contender.rounds.append(worker.call(sample_plan, plan, turn, limit_s, warm))
        except KernelFault as fault:
            contender.fault = fault
            loaded.pop(worker, None)
        if worker.device.is_host and any(other.worker is not worker for other in contenders):
            time.sleep(SPIN_DOWN_S)

    def one_round() -> None:
        for contender in order:
            if not (contender.fault or contender.is_far_behind(contenders[0])):
                take_turn(contender)
        order.rotate(-1)

    sample(one_round, rounds)
