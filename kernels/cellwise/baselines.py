from typing import Any

import numpy
from scipy import sparse


@numpy.errstate(all="ignore")
def with_scipy(
    format: str, operator: str, vector: str, side: str, v: Any, y: Any, **given: Any
) -> None:
    if format == "csr":
        data, indices, indptr = (given[name] for name in ("data", "indices", "indptr"))
        skips_zeros = operator == "multiply" and numpy.isfinite(v).all()
        if skips_zeros:
            data = data * (v[indices] if vector == "row" else v.repeat(numpy.diff(indptr)))
        sparse.csr_array((data, indices, indptr), y.shape).toarray(out=y)
        if skips_zeros:
            return
    else:
        given["dictionary"].take(given["codes"], out=y, mode="clip")
    operands = (y, v[None, :] if vector == "row" else v[:, None])
    function = getattr(numpy, {"min": "minimum", "max": "maximum"}.get(operator, operator))
    function(*(operands if side == "right" else reversed(operands)), out=y)
