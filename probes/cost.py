"""Says from the cost of smaller cases whether a larger one is within reach."""

import math
from collections.abc import Sequence

from gputool.probes.evaluation import Cost
from gputool.probes.shapes import RUNG


def forecast(history: Sequence[Cost]) -> Cost:
    """The next rung's cost, if it grows as it did over the last rungs."""
    *_, earlier, _, last = [Cost(), Cost(), Cost(), *history]
    growth = max(
        RUNG,
        math.sqrt(last.seconds / earlier.seconds) if earlier.seconds else 0,
    )
    # Small rungs take too little memory to measure, so it is taken to grow as the time does.
    return Cost(last.seconds * growth, last.peak_bytes * growth)
