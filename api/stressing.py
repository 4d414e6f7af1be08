"""`gputool.stress`."""

from collections.abc import Callable
from dataclasses import dataclass

from gputool import arguments
from gputool.diagnostics.selection import Request
from gputool.fleet.sites import Site, taking_turns
from gputool.kernels import find_kernel
from gputool.probes.report import Unchecked
from gputool.probes.stress import DeviceStress, stress_device
from gputool.profiles.choice import Chooser
from gputool.spec.errors import DeviceError, check_positive
from gputool.spec.problem import Problem

DEFAULT_STRESS_S = 60.0
# Large enough to keep each kind of device busy.
STRESS_SIZES = {"cpu": 1024, "gpu": 4096}


@dataclass(frozen=True)
class StressResult:
    passed: bool
    mismatches: int
    devices: list[DeviceStress]
    unchecked: list[Unchecked]


def stress(
    *,
    max_time: float = DEFAULT_STRESS_S,
    seed: int = 0,
    device: Request = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    progress: Callable[[DeviceStress, float], None] | None = None,
) -> StressResult:
    """Keeps each device busy with memory patterns and GEMM, and checks every result exactly."""
    check_positive(max_time=max_time, timeout=timeout)
    spec = find_kernel("gemm")
    chooser = Chooser(spec, None)

    def load_one(site: Site) -> DeviceStress | Unchecked:
        problem = Problem.create(spec, sizes=dict.fromkeys("mnk", STRESS_SIZES[site.device.kind]))
        configuration = chooser.choose(problem, site.device).configuration
        listener = progress if site.is_local else None
        try:
            return site.run(
                stress_device, site.label, problem, configuration, max_time, seed, timeout, listener
            )
        except DeviceError as error:
            return Unchecked(site.label, str(error))

    with arguments.open_fleet(scheduler, device, (), every=True) as fleet:
        outcomes = taking_turns(load_one, fleet.sites(arguments.languages_of(spec)))
    done = [outcome for outcome in outcomes if isinstance(outcome, DeviceStress)]
    unchecked = fleet.unreachable + [one for one in outcomes if isinstance(one, Unchecked)]
    mismatches = sum(outcome.mismatches for outcome in done)
    return StressResult(not mismatches and not unchecked, mismatches, done, unchecked)
