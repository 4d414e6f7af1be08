"""What the next rung of a ladder will cost, to judge by those below it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# Each rung of a ladder has this many times the elements of the last.
RUNG = 8
# A reference that takes more than this for each element has an array of all pairs.
LINEAR_BYTES = 4096


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    peak_bytes: float = 0.0


def _growth(amounts: Sequence[float]) -> float:
    """From one rung to the next, as it was over the last two."""
    if len(amounts) < 3 or not amounts[-3]:
        return RUNG
    return max(RUNG, math.sqrt(amounts[-1] / amounts[-3]))


def next_amount(amounts: Sequence[float]) -> float:
    return amounts[-1] * _growth(amounts) if amounts else 0.0


def next_cost(costs: Sequence[Cost], elements: int) -> Cost:
    """The last of them was for so many `elements`."""
    if not costs:
        return Cost()
    seconds = [cost.seconds for cost in costs]
    # Small rungs take too little memory to measure, so it is taken to grow as the time does.
    growth, peak_bytes = _growth(seconds), costs[-1].peak_bytes
    if peak_bytes > LINEAR_BYTES * elements:
        growth = max(growth, RUNG**2)
    return Cost(next_amount(seconds), peak_bytes * growth)
