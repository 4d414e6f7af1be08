from typing import Any

import numpy as np


def cellwise(
    format: str, operator: str, vector: str, side: str, rows: int, cols: int, v: Any, **given: Any
) -> Any:
    if format == "csr":
        matrix = np.zeros((rows, cols), v.dtype)
        matrix[np.repeat(np.arange(rows), np.diff(given["indptr"])), given["indices"]] = given[
            "data"
        ]
    else:
        matrix = given["dictionary"][given["codes"]]
    operands = (matrix, v[None, :] if vector == "row" else v[:, None])
    function = getattr(np, {"min": "minimum", "max": "maximum"}.get(operator, operator))
    return function(*(operands if side == "right" else reversed(operands)))


def structure(
    format: str, rows: int, cols: int, nnz: int, rng: np.random.Generator, **_: Any
) -> dict[str, Any]:
    """Leaves about a quarter of the rows empty, and the indices of each row unsorted."""
    if format != "csr":
        return {}
    used = rng.permutation(rows)[: max(-(-nnz // cols), rows - (rows + 2) // 4)]
    cells = rng.choice(len(used) * cols, nnz, replace=False)
    row_of = used[cells // cols]
    return {
        "indptr": np.concatenate([[0], np.bincount(row_of, minlength=rows).cumsum()]),
        "indices": (cells % cols)[np.argsort(row_of, kind="stable")],
    }
