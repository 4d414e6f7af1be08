"""The coarser arithmetic that Triton uses unasked, which may be all that is wrong with a result."""

import re
from collections.abc import Iterator

import numpy as np

from gputool.spec.plan import Plan
from gputool.spec.schema import Tolerance

_TF32 = (
    "It is within the bound for TF32, which tl.dot uses on float32 by default. "
    'Pass it input_precision="ieee", or allow that with `tolerance: {tf32: true}`.'
)
_HALF = (
    "It is within the bound for arithmetic in {0}. Compute in float32, or allow that with "
    "`tolerance: {{accumulator: {0}}}`."
)


def coarser_arithmetic(plan: Plan, tolerance: Tolerance) -> Iterator[tuple[Tolerance, str]]:
    """Each tolerance to try, and what to say if the result is within it."""
    if plan.program.language != "triton":
        return
    inputs = {np.dtype(array.dtype).name for array in plan.arrays if array.role != "out"}
    has_dot = re.search(r"\bdot\((?!.*ieee)", plan.program.text)
    if "float32" in inputs and has_dot and not tolerance.tf32:
        yield tolerance.model_copy(update={"tf32": True}), _TF32
    for name in ("float16", "bfloat16"):
        if name in inputs and not tolerance.accumulator:
            yield tolerance.model_copy(update={"accumulator": name}), _HALF.format(name)
