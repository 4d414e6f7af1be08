"""How a back end takes part in checking a kernel."""

from dataclasses import dataclass
from enum import Enum, auto


class Method(Enum):
    """What shows a fault. Each method gets cases of its own."""

    # Only what a run leaves in memory, so races are looked for by running again.
    RESULTS = auto()
    # A tool that watches a few small runs.
    SANITIZER = auto()
    # The back end checks every access, and reports an `Observation` of each run.
    OBSERVATION = auto()


@dataclass(frozen=True)
class Checking:
    method: Method = Method.RESULTS
    # Whether a kernel's faults cannot reach its process, which then needs no replacing.
    contains_faults: bool = False
    # The host's memory that it takes for each element that a kernel may write.
    shadow_bytes: int = 0
    # A launch may take this many times as long as on a slow device, and this much more for each
    # thread. The work of a problem does not count the threads that only pad a tile.
    slowdown: float = 1.0
    seconds_per_thread: float = 0.0
