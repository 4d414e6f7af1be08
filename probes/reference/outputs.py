"""Puts an output in the form in which it is compared: a flat, real array for each field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.spec.dtypes import fields_of, type_of
from gputool.spec.plan import Array, Arrays


def flattened(array: Array, fields: Arrays) -> Arrays:
    """An `unordered` array is sorted too, with NaN last."""
    if array.unordered:
        length = array.shape[-1]
        rows = {
            name: field.reshape(array.size // length, length, -1) for name, field in fields.items()
        }
        if len(rows) == 1 and all(
            row.dtype.kind in "iu" and row.shape[-1] == 1 for row in rows.values()
        ):
            # Ten times as fast. It would not keep the payload of a NaN, which marks poison.
            return {name: np.sort(row[..., 0]).reshape(-1) for name, row in rows.items()}
        # NumPy cannot sort the small floats.
        wide = (row.astype(type_of(row).widened.numpy, copy=False) for row in rows.values())
        keys = [field[..., lane] for field in wide for lane in range(field.shape[-1])]
        order = np.lexsort(keys[::-1]) if len(keys) > 1 else np.argsort(keys[0])
        fields = {
            name: np.take_along_axis(field, order[..., None], 1) for name, field in rows.items()
        }
    return {name: field.reshape(-1) for name, field in fields.items()}


def as_left(array: Array, body: NDArray[Any], want: Arrays) -> Arrays:
    """What a kernel left in `body`."""
    fields = fields_of(body, array.name)
    # A bool that holds neither 0 nor 1 is wrong, and its poison is such a byte.
    got = {
        name: field.view(np.uint8) if field.dtype == bool else field
        for name, field in fields.items()
    }
    got = flattened(array, got)
    if want:
        for real, imag in complex_pairs(got):
            if (is_lost := np.isnan(want[real])).any():
                is_lost &= ~(np.isfinite(got[real]) & np.isfinite(got[imag]))
                got |= {part: np.where(is_lost, np.nan, got[part]) for part in (real, imag)}
    return got


def complex_pairs(fields: Arrays) -> list[tuple[str, str]]:
    """Which of the parts an infinity spoils depends on the formula, so both count as NaN."""
    stems = [name.removesuffix("real") for name in fields if name.endswith(".real")]
    pairs = [(f"{stem}real", f"{stem}imag") for stem in stems if f"{stem}imag" in fields]
    return [pair for pair in pairs if all(fields[part].dtype.kind == "f" for part in pair)]


def with_lost_pairs(fields: Arrays) -> Arrays:
    """Both parts of a complex number are NaN where either is not finite."""
    fields = dict(fields)
    for pair in complex_pairs(fields):
        if (is_lost := ~(np.isfinite(fields[pair[0]]) & np.isfinite(fields[pair[1]]))).any():
            fields |= {part: np.where(is_lost, np.nan, fields[part]) for part in pair}
    return fields


def assembled(array: Array, flat: Arrays) -> NDArray[Any]:
    """The whole output again, in the types that its fields have here."""
    if array.name in flat:
        return flat[array.name].reshape(array.shape)

    def retyped(dtype: np.dtype[Any], name: str) -> Any:
        if dtype.base.kind == "c":
            return np.result_type(flat[f"{name}.real"], 1j), dtype.shape
        if not (names := dtype.base.names):
            return flat[name].dtype, dtype.shape
        return [(n, *retyped(dtype.base[n], f"{name}.{n}")) for n in names], dtype.shape

    whole = np.zeros(array.shape, retyped(np.dtype(array.dtype), array.name)[0])
    for name, view in fields_of(whole, array.name).items():
        view[...] = flat[name].reshape(view.shape)
    return whole
