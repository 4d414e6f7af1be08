"""Compares what two configurations of a kernel have left in a tensor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gputool.emulator.engine.abi import Layout
from gputool.emulator.memory import Bytes
from gputool.hosting.python.views import View

# Another order of a sum moves its result by so many ulps of the tensor's typical element. The
# operands of a product may be narrower than its result, so float32 gets more.
ULPS = {"float64": 2**16, "float32": 2**11}
ULPS_OF_SMALL_FLOATS, TF32_EPSILON = 8, 2**-10


class Difference(NamedTuple):
    text: str
    has_same_total: bool


def dtype_of(view: View) -> np.dtype[Any]:
    name = str(view.tensor.dtype).removeprefix("torch.")
    return np.dtype(getattr(ml_dtypes, name, name))


def elements_of(view: View, storage: Bytes) -> NDArray[Any]:
    """The view, over these bytes in place of its storage's."""
    tensor, dtype = view.tensor, dtype_of(view)
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    return np.ndarray(
        tuple(tensor.shape), dtype, storage, view.address - view.buffer.address, strides
    )


def _as_numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    """What nothing has written adds nothing to a total."""
    size = values.dtype.itemsize
    unwritten = np.full(2, Layout.UNWRITTEN_WORD, np.uint32).view(f"u{size}")[0]
    return np.where(values.view(f"u{size}") == unwritten, np.nan, values.astype(np.float64))


def _typical(numbers: NDArray[np.float64]) -> float:
    finite = numbers[np.isfinite(numbers)]
    return float(np.sqrt(np.mean(finite**2))) if finite.size else 0.0


def noise_of(inputs: Sequence[View]) -> float:
    """Where terms cancel, their rounding in float32 is all that is left of them."""
    floats = (view for view in inputs if "float" in dtype_of(view).name)
    with np.errstate(all="ignore"):
        sizes = [
            _typical(_as_numbers(elements_of(view, view.buffer.allocation.data)))
            for view in floats
            if view.buffer.allocation
        ]
    return ULPS_OF_SMALL_FLOATS * float(np.finfo(np.float32).eps) * max(sizes, default=0)


def difference(
    view: View, others_storage: Bytes, uses_tf32: bool, noise: float
) -> Difference | None:
    assert view.buffer.allocation
    own, other = (elements_of(view, data) for data in (view.buffer.allocation.data, others_storage))
    with np.errstate(all="ignore"):
        if "float" not in own.dtype.name:
            first, second, share = own, other, 0.0
            differs = own != other
        else:
            epsilon = float(ml_dtypes.finfo(own.dtype).eps)  # type: ignore[no-untyped-call]
            share = epsilon * ULPS.get(own.dtype.name, ULPS_OF_SMALL_FLOATS)
            share = max(share, ULPS_OF_SMALL_FLOATS * TF32_EPSILON * uses_tf32)
            first, second = _as_numbers(own), _as_numbers(other)
            typical = _typical(second)
            differs = ~np.isclose(first, second, share, share * typical + noise, equal_nan=True)
        if not differs.any():
            return None
        gap = abs(np.nansum(first, dtype=float) - np.nansum(second, dtype=float))
        has_same_total = gap <= share * np.sqrt(np.nansum(second.astype(float) ** 2))
    index = np.unravel_index(differs.argmax(), differs.shape)
    place = f"{view.name}[{', '.join(map(str, index))}]"
    text = (
        f"{differs.sum():,} of {differs.size:,} elements differ. {place} is {first[index]:.6g}, "
        f"and {second[index]:.6g}"
    )
    return Difference(text, bool(has_same_total))
