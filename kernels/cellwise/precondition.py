from typing import Any

import numpy as np


def well_formed(format: str, rows: int, cols: int, nnz: int, **given: Any) -> str | None:
    if format != "csr":
        return None
    indptr, indices = given["indptr"], given.get("indices", np.empty(0, np.int32))
    lengths = np.diff(indptr)
    if indptr[0] != 0 or indptr[-1] != nnz or (lengths < 0).any():
        return f"indptr must rise from 0 to the length of data, {nnz}"
    if indices.size and not 0 <= indices.min() <= indices.max() < cols:
        return (
            f"indices run from {indices.min()} to {indices.max()}, but there are {cols} columns. "
            "A row vector v needs an element for each"
        )
    cells = np.repeat(np.arange(rows) * cols, lengths) + indices
    if (np.diff(cells) <= 0).any() and not np.diff(np.sort(cells)).all():
        return "an index repeats within a row. Call sum_duplicates() on the matrix first"
    return None
