"""Stresses every device of a fleet."""

from collections.abc import Callable
from dataclasses import dataclass

from gputool.fleet.handles import DeviceHandle, Fleet, Unchecked, taking_turns
from gputool.kernels import find_kernel
from gputool.measuring.stress import DeviceStress, stress_device
from gputool.messages.errors import DeviceError
from gputool.profiles.choice import Chooser
from gputool.spec.problem import Problem

# Large enough to keep each kind of device busy.
STRESS_SIZES = {"cpu": 1024, "gpu": 4096}


@dataclass(frozen=True)
class StressResult:
    passed: bool
    mismatches: int
    devices: list[DeviceStress]
    unchecked: list[Unchecked]

    def __bool__(self) -> bool:
        return self.passed


def stress_on(
    fleet: Fleet,
    seconds: float,
    seed: int,
    timeout: float | None,
    progress: Callable[[DeviceStress, float], None] | None,
) -> StressResult:
    spec = find_kernel("gemm")
    chooser = Chooser(spec, None)

    def load_one(handle: DeviceHandle) -> DeviceStress | Unchecked:
        problem = Problem.create(spec, sizes=dict.fromkeys("mnk", STRESS_SIZES[handle.device.kind]))
        configuration = chooser.choose(problem, handle.device).configuration
        listener = progress if handle.is_local else None
        try:
            return handle.run(
                stress_device,
                handle.label,
                problem,
                configuration,
                seconds,
                seed,
                timeout,
                listener,
            )
        except DeviceError as error:
            return Unchecked(handle.label, str(error))

    outcomes = taking_turns(
        load_one, fleet.handles({variant.language.name for variant in spec.variants.values()})
    )
    done = [outcome for outcome in outcomes if isinstance(outcome, DeviceStress)]
    unchecked = fleet.unreachable + [
        outcome for outcome in outcomes if isinstance(outcome, Unchecked)
    ]
    mismatches = sum(outcome.mismatches for outcome in done)
    return StressResult(not mismatches and not unchecked, mismatches, done, unchecked)
