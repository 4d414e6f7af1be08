"""`gputool.stress`."""

from collections.abc import Callable

from gputool.fleet.cluster import open_fleet
from gputool.fleet.selection import DeviceNames
from gputool.measuring.endurance import StressResult, stress_on
from gputool.measuring.stress import DeviceStress
from gputool.messages.errors import check_positive

DEFAULT_STRESS_S = 60.0


def stress(
    *,
    max_time: float = DEFAULT_STRESS_S,
    seed: int = 0,
    device: DeviceNames = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    progress: Callable[[DeviceStress, float], None] | None = None,
) -> StressResult:
    """Keeps each device busy with memory patterns and GEMM, and checks every result exactly."""
    check_positive(max_time=max_time, timeout=timeout)
    with open_fleet(scheduler, device, (), every=True, timed=True) as fleet:
        return stress_on(fleet, max_time, seed, timeout, progress)
