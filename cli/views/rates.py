"""Chooses the unit in which a speed says the most."""

from gputool.profiles.bench_file import Measurement
from gputool.profiles.profile import Entry
from gputool.tuning.results import Leader

# With fewer operations than this for each byte, memory sets the pace on any device.
MEMORY_BOUND_BELOW = 2


def rate_of(timed: Measurement | Leader | Entry) -> tuple[float | None, str]:
    """The figure and its unit, which is empty for a kernel that counts neither."""
    if timed.gflops and timed.gflops >= MEMORY_BOUND_BELOW * (timed.gbps or 0):
        return timed.gflops, "GFLOP/s"
    return timed.gbps, "GB/s" if timed.gbps else ""
