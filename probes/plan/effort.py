"""How much a verification may spend. Every planner draws on one `Effort`.

Work is a problem's count of operations. A step is an instruction that one warp runs. Unlike
seconds, both are the same on every machine, and so is what they leave out.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    # ---- Jobs. A space of up to this many configurations is checked whole, and else sampled.
    configurations: int = 24
    # Up to this many jobs, every configuration meets every dtype and option. Past it they are
    # paired off, so that each is still checked at least once.
    crossed_jobs: float = 24
    # The configurations of a variant that get more than the small sizes.
    fuller_configurations: int = 12
    # Otherwise only the first job of a variant leads it, and gets the largest sizes.
    every_job_leads: bool = False

    # ---- Sizes. The most cases at the edges of tiles, and the work in one.
    edge_cases: float = 100
    small_work: int = 2**22
    # Whether every size and array goes past 2**24 elements, and one array past 2**31.
    has_longest_ladders: bool = False
    # A rung that is forecast to take longer is skipped, and a reference that does is stopped.
    rung_s: float = 20.0

    # ---- Under a sanitizer, which is about a thousand times slower than a device. For one job.
    sanitized_cases: int = 12
    sanitized_work: int = 2**14
    sanitized_s: float = 10.0

    # ---- Where every access is observed. For all of a job's cases but its ladders; the work is
    # also that of a ladder's top.
    observed_work: int = 2**26
    observed_steps: int = 2**28
    # For one rung of a leading job's ladders to 2**16 and 2**24, and for one of any other ladder.
    rung_steps: int = 2**25
    minor_rung_steps: int = 2**22
    # For a leading job's ladder whose top is the first size past a cap on the grid.
    capped_rung_steps: int = 2**28
    # For the outermost blocks at the largest sizes that a kernel declares.
    far_blocks_s: float = 3.0
    # For a job in a language whose builds depend on the arguments.
    builds: float = 3
    # A job that leads gets this many times the work and the builds.
    leading_share: int = 2

    # ---- For each failure: to shrink it, and to test its causes.
    shrinking_s: float = 3.0
    hints_s: float = 4.0

    @property
    def most_sanitized_work(self) -> int:
        """For a case whose size is not the planner's to choose."""
        return 64 * self.sanitized_work


USUAL = Effort()
# Its variants have about a thousand configurations in the usual sample, and each needs a build.
WHOLE_CATALOGUE = Effort(configurations=10, crossed_jobs=10, fuller_configurations=3)
THOROUGH = Effort(
    configurations=96,
    crossed_jobs=math.inf,
    every_job_leads=True,
    edge_cases=math.inf,
    small_work=16 * USUAL.small_work,
    has_longest_ladders=True,
    rung_s=600.0,
    sanitized_s=math.inf,
    observed_work=64 * USUAL.observed_work,
    observed_steps=64 * USUAL.observed_steps,
    rung_steps=64 * USUAL.rung_steps,
    minor_rung_steps=64 * USUAL.rung_steps,
    capped_rung_steps=64 * USUAL.capped_rung_steps,
    far_blocks_s=30.0,
    builds=math.inf,
    leading_share=1,
)
